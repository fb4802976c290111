"""All that the node must not lose: received images, what it has answered, and what it has yet to send.

Images are files, named by hashes and never by their UIDs. The rest is in SQLite, so that a result and its place in the
outbox come into being together.
"""

import json
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.io.dicom_routing import KINDS
from common.io.files import content_hash, short_hash
from common.io.own_reports import OwnReport

FOLDER, _VERSION = ".node", 1
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS studies (
    key TEXT PRIMARY KEY, uid TEXT, patient TEXT, day TEXT, kind TEXT, is_sure INTEGER, arrived REAL,
    changes INTEGER DEFAULT 0, answered INTEGER DEFAULT 0, crashes INTEGER DEFAULT 0, exam TEXT DEFAULT '',
    deleted INTEGER DEFAULT 0, held INTEGER DEFAULT 1
);
CREATE INDEX IF NOT EXISTS of_patient ON studies (patient, kind, day);
CREATE INDEX IF NOT EXISTS of_uid ON studies (uid);
CREATE INDEX IF NOT EXISTS of_exam ON studies (exam);
CREATE INDEX IF NOT EXISTS waiting ON studies (arrived) WHERE changes > answered;
CREATE INDEX IF NOT EXISTS kept ON studies (arrived) WHERE held;
CREATE TABLE IF NOT EXISTS images (uids TEXT PRIMARY KEY, study TEXT, name TEXT, content TEXT);
CREATE INDEX IF NOT EXISTS of_study ON images (study);
CREATE TABLE IF NOT EXISTS exams (name TEXT PRIMARY KEY, kind TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS reports (uid TEXT, report TEXT, PRIMARY KEY (uid, report));
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, exam TEXT, tries INTEGER DEFAULT 0, due REAL DEFAULT 0,
    problem TEXT DEFAULT '', content BLOB
);
PRAGMA user_version = {_VERSION};
"""


@dataclass(frozen=True)
class Study:
    """A row of `studies`.

    Attributes:
        uid: a hash of its UID, which it shares with any copy that came under another patient id or date.
        patient, day: a hash and YYYY-MM-DD, or "" where the headers give none.
        is_sure: an image's modality, and not only a description, tells of its kind.
        arrived: when its last image did.
        changes, answered: how often it has changed, and how many of those changes its result covers.
        exam: the name of that result.
        deleted: some of its images are no longer held.
    """

    key: str
    uid: str
    patient: str
    day: str
    kind: str
    is_sure: bool
    arrived: float = 0
    changes: int = 0
    answered: int = 0
    crashes: int = 0
    exam: str = ""
    deleted: bool = False


class Spool:
    """Any thread or process may open one on the same folder. Only one process may `receive` and `expire`."""

    def __init__(self, output: Path) -> None:
        self.folder = output.absolute() / FOLDER
        self.incoming = self.folder / "incoming"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._lock = threading.RLock()
        self._database = sqlite3.connect(self.folder / "state.sqlite", timeout=600, check_same_thread=False)
        if (version := self.ask("PRAGMA user_version")[0][0]) > _VERSION:
            raise InputError(f"{self.folder}: has format {version}, and this release reads up to {_VERSION}. Upgrade.")
        self._database.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;" + _SCHEMA * (not version))
        self._image_bytes = 0

    def recover(self) -> None:
        """Drop what a kill left half received, and count what is held."""
        shutil.rmtree(self.incoming, ignore_errors=True)
        self.incoming.mkdir()
        (self.folder / "images").mkdir(exist_ok=True)
        self._image_bytes = sum(path.stat().st_size for path in self.folder.glob("images/*/*"))

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database

    def ask(self, query: str, *values: Any) -> list[Any]:
        with self.changing() as database:
            return database.execute(query, values).fetchall()

    def studies(self, condition: str, *values: Any) -> list[Study]:
        columns = ", ".join(field.name for field in fields(Study))
        return [Study(*row) for row in self.ask(f"SELECT {columns} FROM studies WHERE {condition}", *values)]

    def folder_of(self, study: Study) -> Path:
        return self.folder / "images" / study.key

    def used_bytes(self) -> int:
        """By the images, and by results that wait to be sent."""
        return self._image_bytes + self.ask("SELECT TOTAL(LENGTH(content)) FROM outbox")[0][0]

    def receive(self, study: Study, uids: str, name: str, file: Path) -> None:
        """Move a file from `incoming` into its study. Once this returns, not even a power cut loses it.

        It takes the place of any image with the same hash of `uids`, also in another study: that is a correction.
        Studies are marked as changed first. A change without its file does no harm, but the other way round would.
        """
        _flush(file)
        path, image = self.folder_of(study) / name, (study.key, name, content_hash(file))
        with self._lock:
            known = self.ask("SELECT study, name, content FROM images WHERE uids = ?", uids)
            if known == [image] and path.is_file():
                self.ask("UPDATE studies SET arrived = ? WHERE key = ?", time.time(), study.key)
                return
            self._mark([study, *(own for key, *_ in known for own in self.studies("key = ?", key))])
            for old in {path, *(self.folder / "images" / key / own for key, own, _ in known)}:
                if old.is_file():
                    self._image_bytes -= old.stat().st_size
                    old.unlink()
                    _flush(old.parent)
            self._image_bytes += file.stat().st_size
            path.parent.mkdir(exist_ok=True)
            file.replace(path)
            _flush(path.parent)
            _flush(path.parents[1])
            self.ask("REPLACE INTO images VALUES (?, ?, ?, ?)", uids, *image)

    def is_late(self, study: Study, uids: str) -> bool:
        """Whether this image is a new one in a study that has been answered."""
        is_known = self.ask("SELECT 1 FROM images WHERE uids = ?", uids)
        return not is_known and bool(self.studies("key = ? AND exam != ''", study.key))

    def note(self, report: OwnReport) -> None:
        """Remember a result that a study holds already, so that the next one can supersede it."""
        self.ask("REPLACE INTO reports VALUES (?, ?)", short_hash(report.study_uid), json.dumps(astuple(report)))

    def reports(self, study: Study) -> list[OwnReport]:
        return [
            OwnReport(*json.loads(own)) for (own,) in self.ask("SELECT report FROM reports WHERE uid = ?", study.uid)
        ]

    def _mark(self, studies: Sequence[Study]) -> None:
        for study in studies:
            told = (study, *self.studies("key = ?", study.key))
            best = max(told, key=lambda own: (own.is_sure, KINDS.index(own.kind)))
            self.ask(
                "INSERT INTO studies (key, uid, patient, day, kind, is_sure, arrived, changes) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, 1) ON CONFLICT DO UPDATE SET kind = ?5, is_sure = ?6, arrived = ?7, "
                "changes = changes + 1, crashes = 0, held = 1",
                *(study.key, study.uid, study.patient, study.day, best.kind, best.is_sure, time.time()),
            )

    def contents(self, study: Study) -> list[str]:
        """A hash of each image that it has ever had and not lost to a correction, held or not."""
        return [own for (own,) in self.ask("SELECT content FROM images WHERE study = ? ORDER BY uids", study.key)]

    def holds(self, study: Study) -> int:
        return len(list(self.folder_of(study).glob("*")))

    def is_whole(self, study: Study) -> bool:
        """Whether any images that were deleted have come again."""
        return not study.deleted or self.holds(study) >= len(self.contents(study))

    def next_due(self, quiet_since: float) -> Study | None:
        """The study that has waited the longest, or first an earlier one of its patient to compare it with."""
        due = "changes > answered AND arrived <= ?"
        for study in self.studies(f"{due} ORDER BY arrived LIMIT 1", quiet_since):
            own = f"{due} AND patient = ? AND patient != '' AND day != '' AND day < ? ORDER BY day LIMIT 1"
            return [*self.studies(own, quiet_since, study.patient, study.day), study][0]
        return None

    def expire(self, before: float) -> int:
        """Delete the images of the answered studies to which nothing has come since then, and count those studies."""
        with self._lock:
            old = self.studies("held AND changes = answered AND arrived < ?", before)
            for study in old:
                self.ask("UPDATE studies SET deleted = 1 WHERE key = ?", study.key)
                self._image_bytes -= sum(path.stat().st_size for path in self.folder_of(study).glob("*"))
                shutil.rmtree(self.folder_of(study), ignore_errors=True)
                self.ask("UPDATE studies SET held = 0 WHERE key = ?", study.key)
        return len(old)

    def record(self, name: str) -> dict[str, Any]:
        return next((json.loads(own) for (own,) in self.ask("SELECT record FROM exams WHERE name = ?", name)), {})

    def records(self, kind: str) -> Sequence[dict[str, Any]]:
        return [json.loads(own) for (own,) in self.ask("SELECT record FROM exams WHERE kind = ? ORDER BY rowid", kind)]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
