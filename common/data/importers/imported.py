"""What every importer gives."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from common.errors import InputError
from common.io.files import files_under
from common.io.table import write_table


@dataclass
class Imported:
    """`rows` hold `image` as a Path. `left_out` pairs each thing that was left out with the reason."""

    rows: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        """Write the manifest, with image paths relative to it."""
        if not self.rows:
            raise InputError("\n  ".join(["No case could be imported.", *(f"{a}: {b}" for a, b in self.left_out[:20])]))
        folder = path.absolute().parent.resolve()
        rows = [row | {"image": _seen_from(folder, row["image"].resolve())} for row in self.rows]
        write_table(path, list(rows[0]), rows)

    def describe(self) -> list[str]:
        classes = Counter(str(row["label"]) or "blank" for row in self.rows)
        groups = {row.get("patient_id") or row.get("group_id") for row in self.rows}
        return [
            f"Cases: {len(self.rows)}. Patients or groups: {len(groups)}.",
            *(f"  label {label}: {count}" for label, count in sorted(classes.items())),
            *self.notes,
            "Left out:" if self.left_out else "Nothing was left out.",
            *(f"  {what}: {why}" for what, why in self.left_out),
        ]


def _seen_from(folder: Path, image: Path) -> str:
    try:
        return Path(os.path.relpath(image, folder)).as_posix()
    except ValueError:  # Windows has no relative path to another drive
        return image.as_posix()


def the_file(folder: Path, *names: str) -> Path:
    """Find the file under `folder` with the first of `names` that occurs, in any letter case.

    Of several, the least deep is the download's own: LUNA16's evaluation script carries a second annotations.csv.
    """
    files = files_under(folder)
    for name in names:
        found = [path for path in files if path.name.casefold() == name.casefold()]
        highest = [path for path in found if len(path.parts) == min(len(other.parts) for other in found)]
        if len({path.read_bytes() for path in highest}) > 1:
            raise InputError(f"{folder}: holds both {highest[0]} and {highest[1]}. Give the folder of one copy.")
        if highest:
            return highest[0]
    raise InputError(f"{folder}: holds no {' or '.join(names)}. Give the folder of the whole download.")
