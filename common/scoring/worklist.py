"""A job that reads every exam of an export into a folder. It can be killed, and no exam stops the others."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from common import __version__
from common.data.visits import Visit
from common.errors import InputError, UngradableError, find_input_error
from common.exams.lung.decision import FOLLOW_UP
from common.exams.lung.result import PRIVATE_CELLS
from common.io.files import short_hash
from common.io.output_folder import EXAM_PATTERN, JOB_RESULTS, READ_JOURNAL, OutputFolder
from common.outputs.lung_exam import LABELS, PAGE, POINTS, write_exam
from common.outputs.predictions import joint_threshold, result_columns
from common.outputs.worklist import WORKLIST_FILES, write_worklist
from common.scoring.journal import Journal
from common.scoring.lung_exam import LungReader, Past

_MOST_TRIES = 3
_CRASHED = f"The program was stopped {_MOST_TRIES} times while reading this exam, perhaps for lack of memory."


@dataclass
class Worklist:
    """The outcome of `read`.

    Attributes:
        exams, findings: the rows of exams.csv and findings.csv.
    """

    folder: Path
    exams: list[dict[str, Any]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [exam for exam in self.exams if exam["status"] == "error"]


def check_folder(output: OutputFolder) -> None:
    output.refuse_others(name for name in JOB_RESULTS if name not in WORKLIST_FILES)
    output.check([*WORKLIST_FILES, *_exam_files(output)])


def _exam_files(output: OutputFolder) -> list[str]:
    paths = (path for name in (PAGE, POINTS, LABELS) for path in output.path.glob(f"{EXAM_PATTERN}/{name}"))
    return [path.relative_to(output.path).as_posix() for path in paths]


@dataclass
class ReadJob:
    """Reads exams in the order given, in which a patient's earlier exam comes first.

    Attributes:
        resume: keep the exams that an earlier job read here with the same weights and unchanged files.
        notes: sentences for the top of each page.
    """

    reader: LungReader
    output: OutputFolder
    resume: bool = True
    notes: Sequence[str] = ()

    def run(self, visits: Sequence[Visit]) -> Worklist:
        reader, worklist = self.reader, Worklist(self.output.path)
        with self.output.claim():
            self._journal = Journal(self.output.path / READ_JOURNAL)
            self._journal.start(keep=self.resume)
            self._finished, self._tries = self._progress()
            past: list[tuple[Visit, dict[str, Any]]] = []
            for visit in tqdm(visits, desc="Reading", unit="exam", mininterval=1, disable=None):
                if not visit.patient or (past and past[0][0].patient != visit.patient):
                    past = []
                past.append((visit, record := self._record(visit, past)))
                worklist.exams.append(record["exam"])
                worklist.findings += [
                    {k: v for k, v in row.items() if k not in PRIVATE_CELLS} for row in record["findings"]
                ]
            self.output.check(WORKLIST_FILES)
            wanted = (reader.task.score_column, "disagree")
            scores = [name for name in result_columns(reader.task, reader.infos) if name.startswith(wanted)]
            models = [reader.detector.info, *reader.infos]
            write_worklist(self.output, worklist.exams, worklist.findings, models, scores, self.notes)
            self._remove_others({exam.get(name) for exam in worklist.exams for name in ("page", "points", "labels")})
        return worklist

    def _progress(self) -> tuple[dict[str, dict[str, Any]], Counter[str]]:
        """What each exam's files were last written for, and how often each was begun since it last ended."""
        last, tries = {}, Counter[str]()
        for entry in self._journal:
            last[entry["name"]] = entry
            tries[entry["key"]] = 0 if "exam" in entry else tries[entry["key"]] + 1
        return {own["key"]: own for own in last.values() if "exam" in own and own["exam"]["status"] != "error"}, tries

    def _record(self, visit: Visit, past: Past) -> dict[str, Any]:
        weights = [
            (info.record["weights_hash"], info.outliner) for info in (self.reader.detector.info, *self.reader.infos)
        ]
        before = [(record["key"], record["exam"]["status"]) for _, record in past]
        key = short_hash(
            __version__, weights, visit.name, visit.stamp(), visit.problem, visit.remark, before, self.notes
        )
        if record := self._finished.get(key):
            files = (record["exam"].get(name) for name in ("page", "points", "labels"))
            if all((self.output.path / name).is_file() for name in files if name):
                return record
        self._journal.append({"key": key, "name": visit.name})
        problem = visit.problem or _CRASHED * (self._tries[key] >= _MOST_TRIES)
        self._journal.append(record := {"key": key, "name": visit.name, **self._read(visit, past, problem)})
        return record

    def _read(self, visit: Visit, past: Past, problem: str) -> dict[str, Any]:
        identity = {"exam": visit.name, "patient_id": visit.patient_id, "study_date": str(visit.date or "")}
        known = identity | {"study_uid": visit.study_uid, "source": str(visit.source)}
        page: dict[str, Any] = {
            "notes": self.notes,
            "score_column": self.reader.task.score_column,
            "threshold": joint_threshold(self.reader.infos),
        }
        try:
            if problem:
                raise InputError(problem)
            result = self.reader.read(visit, past)
            result.remarks += [visit.remark] * bool(visit.remark)
            exam, findings = result.rows()
            exam, findings = known | exam, [identity | row for row in findings]
            exam |= write_exam(self.output, exam, findings, result, **page)
            return {"exam": exam, "findings": findings, "is_complete": not result.choice.limits}
        except Exception as error:
            status = "ungradable" if isinstance(error, UngradableError) and not visit.remark else "error"
            message = f"{self._reason(error)} {visit.remark}".strip()
        exam = known | {
            "status": status,
            "message": message,
            "decision": "ungradable",
            "lung_rads": "0",
            "follow_up": FOLLOW_UP["0"],
        }
        return {"exam": exam | write_exam(self.output, exam, **page), "findings": [], "is_complete": False}

    def _reason(self, error: Exception) -> str:
        """A fault of the output folder, such as a full disk, is no exam's, and is raised again."""
        if known := find_input_error(error):
            return str(known)
        if not isinstance(error, OSError) or error.errno is None:
            return f"Reading it failed unexpectedly ({type(error).__name__}: {str(error)[:200]}). Check its files."
        if error.filename and not Path(error.filename).absolute().is_relative_to(self.output.path.absolute() / "exams"):
            return f"{error.filename}: cannot be read ({error.strerror})."
        raise error

    def _remove_others(self, current: set[Any]) -> None:
        """Delete an earlier job's pages of exams that this one does not have. Edited ones are the user's."""
        others = set(_exam_files(self.output)) - current
        for name in others.difference(self.output.not_ours(others)):
            (path := self.output.path / name).unlink()
            with suppress(OSError):
                path.parent.rmdir()
