"""A job that reads every exam of an export into a folder. It can be killed, and no exam stops the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from tqdm import tqdm

from common import __version__
from common.data.visits import Visit
from common.errors import InputError, UngradableError, find_input_error
from common.io.files import short_hash
from common.io.output_folder import EXAM_PATTERN, JOB_RESULTS, READ_JOURNAL, OutputFolder
from common.io.table import read_table
from common.outputs.worklist import WORKLIST_FILES, Layout, by_urgency, write_worklist
from common.scoring.journal import Journal
from common.weights.record import ModelInfo

Past = Sequence[tuple[Visit, dict[str, Any]]]  # a patient's exams so far, each with what the journal holds of it
_MOST_TRIES = 3
_CRASHED = f"The program was stopped {_MOST_TRIES} times while reading this exam, perhaps for lack of memory."


class ExamReader(Protocol):
    """What is particular to one kind of exam.

    Attributes:
        UNREAD: the cells of an exam that could not be read.
    """

    UNREAD: ClassVar[Mapping[str, Any]]
    infos: list[ModelInfo]
    layout: Layout

    def visits(self, source: Path) -> list[Visit]: ...

    def read(self, visit: Visit, past: Past) -> Any:
        """Return a result whose `rows()` are the exam's cells and each finding's, or raise an InputError."""

    def write(
        self,
        output: OutputFolder,
        exam: Mapping[str, Any],
        findings: Sequence[Mapping[str, Any]],
        result: Any,
        notes: Sequence[str],
    ) -> dict[str, str]:
        """Write the exam's files, and return their paths by column. `result` is None if it could not be read."""


@dataclass
class Worklist:
    """The outcome of `read`.

    Attributes:
        exams, findings, marks: the rows of exams.csv, findings.csv and, for breasts, marks.csv.
    """

    folder: Path
    layout: Layout
    exams: list[dict[str, Any]] = field(default_factory=list)
    findings: list[dict[str, Any]] = field(default_factory=list)
    marks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def failed(self) -> list[dict[str, Any]]:
        return [exam for exam in self.exams if exam["status"] == "error"]

    @property
    def by_urgency(self) -> dict[str, list[dict[str, Any]]]:
        return by_urgency(self.layout, self.exams)


def reason_for(error: Exception) -> str:
    """Say why some files could not be read."""
    if known := find_input_error(error):
        return str(known)
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"{error.filename}: cannot be read ({error.strerror})."
    return f"Reading it failed unexpectedly ({type(error).__name__}: {str(error)[:200]}). Check its files."


@dataclass
class ReadJob:
    """Reads exams in the order given, in which a patient's earlier exam comes first.

    Attributes:
        resume: keep the exams that an earlier job read here with the same weights and unchanged files.
        notes: sentences for the top of each page.
    """

    reader: ExamReader
    output: OutputFolder
    resume: bool = True
    notes: Sequence[str] = ()

    def run(self, source: Path) -> Worklist:
        self._check_folder()
        layout, visits = self.reader.layout, self.reader.visits(source)
        worklist = Worklist(self.output.path, layout)
        with self.output.claim():
            self._journal = Journal(self.output.path / READ_JOURNAL)
            self._journal.start(keep=self.resume)
            self._finished, self._tries = self._progress()
            past: list[tuple[Visit, dict[str, Any]]] = []
            for visit in tqdm(visits, desc="Reading", unit="exam", mininterval=1, disable=None):
                if not visit.patient or (past and past[0][0].patient != visit.patient):
                    past = []
                past.append((visit, record := self._record(visit, past)))
                worklist.exams.append(_public(record["exam"]))
                worklist.findings += map(_public, record["findings"])
                identity = {name: record["exam"][name] for name in ("exam", "patient_id", "study_date")}
                worklist.marks += [identity | mark for mark in record["exam"].get("_marks", ())]
            self.output.check(layout.worklist_files)
            write_worklist(
                self.output, layout, worklist.exams, worklist.findings, worklist.marks, self.reader.infos, self.notes
            )
            self._remove_others({exam.get(name) for exam in worklist.exams for name in layout.all_files})
        return worklist

    def _check_folder(self) -> None:
        self.output.refuse_others(name for name in JOB_RESULTS if name not in WORKLIST_FILES)
        self.output.check([*self.reader.layout.worklist_files, *self._exam_files()])
        table = self.output.path / "exams.csv"
        if table.is_file() and self.reader.layout.exam_columns[0] not in read_table(table, "exam").columns:
            raise InputError(f"{self.output.path}: holds the worklist of another kind of exam. Choose another folder.")

    def _exam_files(self) -> list[str]:
        names, folder = self.reader.layout.all_files.values(), self.output.path
        return [path.relative_to(folder).as_posix() for name in names for path in folder.glob(f"{EXAM_PATTERN}/{name}")]

    def _progress(self) -> tuple[dict[str, dict[str, Any]], Counter[str]]:
        """What each exam's files were last written for, and how often each was begun since it last ended."""
        last, tries = {}, Counter[str]()
        for entry in self._journal:
            last[entry["name"]] = entry
            tries[entry["key"]] = 0 if "exam" in entry else tries[entry["key"]] + 1
        return {own["key"]: own for own in last.values() if "exam" in own and own["exam"]["status"] != "error"}, tries

    def _record(self, visit: Visit, past: Past) -> dict[str, Any]:
        weights = [info.hashes for info in self.reader.infos]
        before = [(record["key"], record["exam"]["status"]) for _, record in past]
        key = short_hash(
            __version__, weights, visit.name, visit.stamp(), visit.problem, visit.remark, before, self.notes
        )
        if record := self._finished.get(key):
            files = (record["exam"].get(name) for name in self.reader.layout.all_files)
            if all((self.output.path / name).is_file() for name in files if name):
                return record
        self._journal.append({"key": key, "name": visit.name})
        problem = visit.problem or _CRASHED * (self._tries[key] >= _MOST_TRIES)
        self._journal.append(record := {"key": key, "name": visit.name, **self._read(visit, past, problem)})
        return record

    def _read(self, visit: Visit, past: Past, problem: str) -> dict[str, Any]:
        identity = {"exam": visit.name, "patient_id": visit.patient_id, "study_date": str(visit.date or "")}
        known = identity | {"study_uid": visit.study_uid, "source": str(visit.source)}
        try:
            if problem:
                raise InputError(problem)
            result = self.reader.read(visit, past)
            exam, findings = result.rows()
            exam, findings = known | exam, [identity | row for row in findings]
            exam |= self.reader.write(self.output, exam, findings, result, self.notes)
            return {"exam": exam, "findings": findings}
        except Exception as error:
            if self._is_the_outputs(error):
                raise
            status = "ungradable" if isinstance(error, UngradableError) and not visit.remark else "error"
            message = f"{reason_for(error)} {visit.remark}".strip()
        exam = known | {"status": status, "message": message, "decision": "ungradable", **self.reader.UNREAD}
        return {"exam": exam | self.reader.write(self.output, exam, (), None, self.notes), "findings": []}

    def _is_the_outputs(self, error: Exception) -> bool:
        """A fault of the output folder, such as a full disk, is no exam's."""
        if not isinstance(error, OSError) or error.errno is None:
            return False
        return not error.filename or Path(error.filename).absolute().is_relative_to(
            self.output.path.absolute() / "exams"
        )

    def _remove_others(self, current: set[Any]) -> None:
        """Delete an earlier job's pages of exams that this one does not have. Edited ones are the user's."""
        others = set(self._exam_files()) - current
        for name in others.difference(self.output.not_ours(others)):
            (path := self.output.path / name).unlink()
            with suppress(OSError):
                path.parent.rmdir()


def _public(row: dict[str, Any]) -> dict[str, Any]:
    """Cells whose names start with an underscore are for the pages and the next exam."""
    return {name: cell for name, cell in row.items() if not name.startswith("_")}
