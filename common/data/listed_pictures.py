"""A 2D image that has not been opened yet, with the side and the view that it shows."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from common.data.manifest import Case, Manifest, special_in
from common.errors import InputError
from common.io.dicom_file import File, is_dicom, read_some
from common.io.dicom_views import KEYWORDS, sides_of, view_of

_SIDES = {
    **dict.fromkeys(("l", "left", "left eye", "left breast", "le", "os"), "L"),
    **dict.fromkeys(("r", "right", "right eye", "right breast", "re", "od"), "R"),
}


@dataclass(frozen=True)
class ListedPicture:
    """One file.

    Attributes:
        member: its name in the zip archive `path`, if it lies in one.
        side, view, special: as a manifest gives them.
        problem: why it cannot be read.
    """

    path: Path
    member: str = ""
    side: str = ""
    view: str = ""
    problem: str = ""
    special: str = ""

    @property
    def name(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    def file(self) -> File:
        return zipfile.Path(self.path, self.member) if self.member else self.path

    def side_and_view(self) -> tuple[str, str]:
        """The manifest's, or else DICOM's. Each is "" if neither gives it."""
        if self.problem or not is_dicom(file := self.file()):
            return self.side, self.view
        sides, view = sides_of(header := read_some(file, KEYWORDS)), view_of(header)
        if len(sides) > 1 and not self.side:
            raise InputError(f"{file}: its ImageLaterality and its Laterality differ. Give its side in a manifest.")
        return self.side or "".join(sides), self.view or view


def listed_in(case: Case) -> ListedPicture:
    """A manifest row's picture. Raises InputError if its side is neither left nor right."""
    side, view = (case.cell(name).casefold() for name in ("laterality", "view"))
    if side and side not in _SIDES:
        raise InputError(f"laterality: '{case.cell('laterality')}' is not a side. Write L or R, or leave it blank.")
    named = re.fullmatch(r"(l|r|left|right)[ _-]*(cc|mlo)", view)
    if side and named and _SIDES[named[1]] != _SIDES[side]:
        raise InputError(f"view: '{case.cell('view')}' is of the other side than its laterality. Correct one.")
    return ListedPicture(case.image, side=_SIDES.get(side, ""), view=view, special=special_in(case))


def check_sides(manifest: Manifest) -> None:
    """Refuse, before any work is done, sides that figures by eye or by breast could not use."""
    problems = {}
    for case in manifest.cases:
        try:
            listed_in(case)
        except InputError as error:
            problems[case.line] = str(error)
    manifest.refuse_rows(problems)
