"""Finding, fingerprinting and safely writing files."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def files_under(folder: Path) -> list[Path]:
    """Every file at any depth, sorted, leaving out hidden files and folders."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.is_file())


def files_of(image: Path) -> list[Path]:
    """The files that make up one image: a folder's contents, or a file and the data file that its header names."""
    if image.is_dir():
        return files_under(image)
    files = [image]
    if image.suffix.lower() in (".mhd", ".nhdr") and image.is_file():
        named = re.search(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", image.read_bytes(), re.MULTILINE)
        files += [image.parent / os.fsdecode(named[1])] if named else []
    return [file for file in files if file.is_file()]


def short_hash(*parts: Any) -> str:
    """64 bits of SHA-256, over bytes or over anything JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else json.dumps(part, sort_keys=True, default=str).encode())
    return digest.hexdigest()[:16]


def content_hash(image: Path) -> str:
    """A hash of an image's bytes, whatever its files are called."""
    digests = []
    for path in files_of(image):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return short_hash(*sorted(digests))


def change_stamp(image: Path) -> str:
    """A cheap value that changes whenever one of the image's files does."""
    stats = ((path, path.stat()) for path in files_of(image))
    return short_hash([(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats])


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which replaces `path` only once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with written_aside(path) as temporary:
        temporary.write_text(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
