"""Reading the studies that have gone quiet, as `screening read` would, with the weights kept loaded."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from common import api
from common.catalog import BREAST_JUDGE, DETECTOR, JUDGE, OUTLINER
from common.data.visits import Visit
from common.errors import InputError
from common.integrations.pacs.other_exams import OtherReader
from common.integrations.pacs.spool import Spool, Study
from common.io.output_folder import OutputFolder
from common.scoring.exam_record import CRASHED, MOST_TRIES, ExamReader, Past, Record, Recorder
from common.weights.record import read_record

_MOST_EARLIER = 3
_PARTIAL = (
    "Other images of this study came earlier, and have been deleted. This result covers only the later ones, and does "
    "not replace the first. Send the whole study again."
)


def load_readers(weights: Sequence[Path]) -> list[ExamReader]:
    """The shipped weights, but for the bundles whose own are given."""
    own = {read_record(path)["bundle"]: path for path in weights}
    if len(own) < len(weights):
        raise InputError("Two of the weights are for the same bundle. Give one for each at most.")

    def taken(*names: str) -> list[Path]:
        return [own.pop(name) for name in names if name in own]

    readers = [
        api.load_reader("lung", taken(*api.NODULE_BUNDLES), own.pop(DETECTOR, None), own.pop(OUTLINER, None)),
        api.load_reader("eye", taken("retinopathy"), judge=own.pop(JUDGE, None)),
        api.load_reader("breast", taken("mammogram"), judge=own.pop(BREAST_JUDGE, None)),
    ]
    for path in own.values():
        raise InputError(f"{path}: the node has no use for these weights. Leave them out.")
    return [*readers, OtherReader()]


class Answerer:
    """Each kind of exam has a folder in `output`, laid out as `read` lays it out."""

    def __init__(self, readers: Sequence[ExamReader], output: Path, spool: Spool, sends: bool) -> None:
        self.spool = spool
        self.sends = sends
        self.recorders = {
            own.layout.kind: Recorder(own, OutputFolder(output / own.layout.kind), dicom=True) for own in readers
        }

    def answer(self, study: Study) -> Record:
        """Read a study, and return its record. That is {} if nothing has changed since its last one."""
        files = len(list(self.spool.folder_of(study).glob("*")))
        record = self._read(study, is_partial=study.deleted and files < study.images) if files else {}
        self.spool.ask(
            "UPDATE studies SET answered = ?1, crashes = 0, images = MAX(images, ?2), deleted = ?2 < images "
            "WHERE key = ?3",
            *(study.changes, files, study.key),
        )
        return record

    def _read(self, study: Study, is_partial: bool) -> Record:
        recorder, (visit, studies) = self.recorders[study.kind], self._visit_of(study)
        visit = replace(visit, name=f"E{studies[0].key[:10]}")
        before = [record for own in studies if (record := self.spool.record(own.exam))]
        filed = {uid: own for record in before for uid, own in record["filed"].items()}
        if is_partial:
            visit = replace(visit, name=f"{visit.name}-late", remark=f"{visit.remark} {_PARTIAL}".strip())
        if is_partial and study.exam != visit.name:  # it goes on with the versions, but supersedes nothing
            before, filed = [], {uid: {"version": own["version"]} for uid, own in filed.items()}
        past, last = self._past(study), {**(before[0] if before else {}), "filed": filed}
        if recorder.key(visit, past) == last.get("key"):
            return {}
        record = recorder.record(visit, past, last, CRASHED * (study.crashes >= MOST_TRIES))
        self._keep(record, studies, [own["name"] for own in before])
        return record

    def _visit_of(self, study: Study) -> tuple[Visit, list[Study]]:
        """The exam that it is a part of, and all that exam's studies. Some cameras open a study for each side."""
        studies, folder = [study], self.spool.folder_of(study)
        if study.kind in ("eye", "breast") and study.patient and study.day:
            same_day = "patient = ? AND kind = ? AND day = ? AND (key = ? OR NOT deleted) ORDER BY rowid"
            studies = self.spool.studies(same_day, study.patient, study.kind, study.day, study.key)
        folders = {own: path for own in studies if (path := self.spool.folder_of(own)).is_dir()}
        for visit in self.recorders[study.kind].reader.visits(*folders.values()):
            if str(folder) in (held := {name for series in visit.series for name in series.names}):
                return visit, [own for own, path in folders.items() if str(path) in held]
        return Visit(folder, problem="None of its files can be read. Send it again."), [study]

    def _past(self, study: Study) -> Past:
        """The patient's latest earlier chest CTs that are still held."""
        if not (study.kind == "lung" and study.patient and study.day):
            return []
        earlier = "patient = ? AND kind = 'lung' AND day != '' AND day < ? AND NOT deleted ORDER BY day DESC"
        records = ((own, self.spool.record(own.exam)) for own in self.spool.studies(earlier, study.patient, study.day))
        read = [(own, record) for own, record in records if record and record["exam"].get("image")][:_MOST_EARLIER]
        return [(replace(self._visit_of(own)[0], name=record["name"]), record) for own, record in reversed(read)]

    def _keep(self, record: Record, studies: Sequence[Study], superseded: Sequence[str]) -> None:
        """In one step, the record takes the place of those that it supersedes, and its objects enter the outbox.

        A chest CT that comes after a later one of its patient has that one read again, to compare the two.
        """
        name, study = record["name"], studies[0]
        files = [self.recorders[study.kind].output.path / own for own in record.get("dicom", ()) if self.sends]
        with self.spool.changing() as database:
            database.execute("REPLACE INTO exams VALUES (?, ?, ?)", (name, study.kind, json.dumps(record)))
            database.executemany("UPDATE studies SET exam = ? WHERE key = ?", [(name, own.key) for own in studies])
            unused = "name = ?1 AND NOT EXISTS (SELECT 1 FROM studies WHERE exam = ?1)"
            database.executemany(f"DELETE FROM exams WHERE {unused}", [(own,) for own in superseded])
            database.executemany(
                "INSERT INTO outbox (exam, content) VALUES (?, ?)", [(name, f.read_bytes()) for f in files]
            )
            if study.kind == "lung" and study.patient and study.day and record["exam"].get("image"):
                later = "patient = ? AND kind = 'lung' AND day > ? AND NOT deleted"
                database.execute(f"UPDATE studies SET changes = changes + 1 WHERE {later}", (study.patient, study.day))
