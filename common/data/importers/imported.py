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
        rows = [row | {"image": Path(os.path.relpath(row["image"].resolve(), folder)).as_posix()} for row in self.rows]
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


def the_file(folder: Path, *names: str) -> Path:
    """The one file under `folder` with the first of `names` that occurs, in any letter case."""
    files = files_under(folder)
    for name in names:
        found = [path for path in files if path.name.casefold() == name.casefold()]
        if len(found) > 1:
            raise InputError(f"{folder}: holds both {found[0]} and {found[1]}. Give the folder of one copy.")
        if found:
            return found[0]
    raise InputError(f"{folder}: holds no {' or '.join(names)}. Give the folder of the whole download.")
