"""Reading one exam into its folder, whatever goes wrong with it. What is left is a record that JSON can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from common import __version__
from common.data.visits import Visit
from common.errors import InputError, UngradableError, find_input_error
from common.io.files import short_hash
from common.io.output_folder import OutputFolder
from common.io.table import Rows
from common.outputs.worklist import Layout
from common.weights.record import ModelInfo

# Its `key`, the exam's `name`, the `exam`'s cells and its `findings`. With DICOM results, also their paths as `dicom`,
# what is `filed` in each study, or else why it is `unfiled`.
Record = dict[str, Any]
Past = Sequence[tuple[Visit, Record]]  # a patient's exams so far
MOST_TRIES = 3
CRASHED = f"The program was stopped {MOST_TRIES} times while reading this exam, perhaps for lack of memory."


class ExamReader(Protocol):
    """What is particular to one kind of exam.

    Attributes:
        UNREAD: the cells of an exam that could not be read.
        USES_EVERY_CORE: one exam does, and takes much memory, so exams are read in turn.
    """

    UNREAD: ClassVar[Mapping[str, Any]]
    USES_EVERY_CORE: ClassVar[bool]
    infos: list[ModelInfo]
    layout: Layout

    def visits(self, *sources: Path) -> list[Visit]: ...

    def read(self, visit: Visit, past: Past, replaced: Rows) -> Any:
        """Return a result whose `rows()` are the exam's cells and each finding's, or raise an InputError.

        `replaced` are the findings of an earlier reading of this very exam.
        """

    def write(
        self, output: OutputFolder, exam: Mapping[str, Any], findings: Rows, result: Any, notes: Sequence[str]
    ) -> dict[str, str]:
        """Write the exam's files, and return their paths by column. `result` is None if it could not be read."""


def reason_for(error: Exception) -> str:
    """Say why some files could not be read."""
    if known := find_input_error(error):
        return str(known)
    if isinstance(error, OSError) and error.errno and error.filename:
        return f"{error.filename}: cannot be read ({error.strerror})."
    return f"Reading it failed unexpectedly ({type(error).__name__}: {str(error)[:200]}). Check its files."


@dataclass
class Recorder:
    """Reads exams of one kind into one folder.

    Attributes:
        notes: sentences for the top of each page.
        dicom: also write each exam's DICOM results.
    """

    reader: ExamReader
    output: OutputFolder
    notes: Sequence[str] = ()
    dicom: bool = False

    def key(self, visit: Visit, past: Past) -> str:
        """Hash all that decides an exam's record."""
        weights = [info.hashes for info in self.reader.infos]
        before = [(record["key"], record["exam"]["status"]) for _, record in past]
        own = visit.name, visit.stamp(), visit.problem, visit.remark
        return short_hash(__version__, weights, own, before, self.notes, self.dicom)

    def record(self, visit: Visit, past: Past, replaced: Record, problem: str = "", key: str = "") -> Record:
        """Read an exam, unless a `problem` forbids it. `replaced` is its last record, or {}. `key` may be known."""
        record: Record = {"key": key or self.key(visit, past), "name": visit.name, "filed": replaced.get("filed", {})}
        identity = {"exam": visit.name, "patient_id": visit.patient_id, "study_date": str(visit.date or "")}
        known = identity | {"study_uid": visit.study_uid, "source": str(visit.source)}
        try:
            if problem := visit.problem or problem:
                raise InputError(problem)
            result = self.reader.read(visit, past, replaced.get("findings", ()))
            exam, findings = result.rows()
            cells = {"exam": known | exam, "findings": [identity | row for row in findings]}
            return self._written(record | cells, replaced, visit, result)
        except Exception as error:
            if self._is_the_outputs(error):
                raise
            status = "ungradable" if isinstance(error, UngradableError) and not visit.remark else "error"
            message = f"{reason_for(error)} {visit.remark}".strip()
        exam = known | {"status": status, "message": message, "decision": "ungradable", **self.reader.UNREAD}
        return self._written(record | {"exam": exam, "findings": []}, replaced, visit, None)

    def files_of(self, record: Record) -> list[str]:
        return [*filter(None, map(record["exam"].get, self.reader.layout.all_files)), *record.get("dicom", ())]

    def _written(self, record: Record, replaced: Record, visit: Visit, result: Any) -> Record:
        if self.dicom:
            record |= self._filed(record, replaced, visit, result)
        record["exam"] |= self.reader.write(self.output, record["exam"], record["findings"], result, self.notes)
        return record

    def _filed(self, record: Record, replaced: Record, visit: Visit, result: Any) -> Record:
        """DICOM results that cannot be made do not cost the exam its decision."""
        from common.outputs.dicom.exam_results import ExamResults  # highdicom is an extra

        exam, folder = record["exam"], f"exams/{visit.name}"
        if self._says_the_same(record, replaced):
            exam["dicom_sr"] = replaced["exam"]["dicom_sr"]
            return {"dicom": replaced["dicom"]}
        results = ExamResults(self.reader.layout.kind, visit, exam, record["findings"], result, self.reader.infos)
        try:
            files, filed = results.files(record["filed"])
        except InputError as error:
            exam["message"] = f"{exam['message']} It has no DICOM results: {error}".strip()
            return {"unfiled": str(error)}
        for name, content in files.items():
            with self.output.writing(f"{folder}/{name}") as path:
                path.write_bytes(content)
        exam["dicom_sr"] = f"{folder}/report.dcm"
        return {"dicom": [f"{folder}/{name}" for name in files], "filed": record["filed"] | filed}

    def _says_the_same(self, record: Record, last: Record) -> bool:
        """An exam with an error is read again at each run, which must not add a result to its study each time."""
        is_same = last.get("is_whole") and last["key"] == record["key"] and "dicom" in last
        if not is_same or any(last["exam"].get(name) != cell for name, cell in record["exam"].items()):
            return False
        return all((self.output.path / name).is_file() for name in last["dicom"])

    def _is_the_outputs(self, error: Exception) -> bool:
        """A fault of the output folder, such as a full disk, is no exam's."""
        if not isinstance(error, OSError) or error.errno is None:
            return False
        exams = self.output.path.absolute() / "exams"
        return not error.filename or Path(error.filename).absolute().is_relative_to(exams)
