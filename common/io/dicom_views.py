"""Which side and which view a 2D DICOM image says that it shows."""

import re

from pydicom.dataset import Dataset

from common.io.dicom_file import quiet_pydicom, text_of

KEYWORDS = (
    *("SpecificCharacterSet", "ImageLaterality", "Laterality", "SeriesDescription"),
    *("ViewPosition", "ViewCodeSequence", "RelativeImagePositionCodeSequence"),
)
_VIEW_CODES = {  # SNOMED CT's, and the older form that most scanners still write
    "cc": ("399162004", "R-10242"),
    "mlo": ("399368009", "R-10226"),
    "ml": ("399260004", "R-10224"),
    "lm": ("399352003", "R-10228"),
    "lmo": ("399099002", "R-10230"),
    "xccl": ("399192008", "R-1024A"),
    "xccm": ("399101009", "R-1024B"),
}


def sides_of(header: Dataset) -> set[str]:
    """L or R; or neither; or both, if its two attributes differ."""
    with quiet_pydicom():
        return {text_of(header, keyword).upper() for keyword in ("ImageLaterality", "Laterality")} & {"L", "R"}


def view_of(header: Dataset) -> str:
    """A mammogram's view or a photograph's field in lower case, or "". A code counts before free text."""
    with quiet_pydicom():
        view, field = ((header.get(keyword) or [Dataset()])[0] for keyword in KEYWORDS[-2:])
        coded = next((name for name, codes in _VIEW_CODES.items() if text_of(view, "CodeValue") in codes), "")
        worded = text_of(field, "CodeMeaning") or text_of(header, "ViewPosition") or text_of(view, "CodeMeaning")
        described = re.fullmatch(r"(?:[LR][ _-]?)?(CC|MLO)", text_of(header, "SeriesDescription").upper())
    return coded or (worded or (described[1] if described else "")).casefold()
