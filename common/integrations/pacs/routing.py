"""Which kind of exam a study is, from its images' headers."""

import re

from pydicom.dataset import Dataset
from pydicom.uid import UID

from common.io.dicom_file import sop_class, text_of

KINDS = ("other", "eye", "lung", "breast")  # of a study's images, the one that comes last here decides
KEYWORDS = ("SOPClassUID", "Modality", "BodyPartExamined", "StudyDescription", "SeriesDescription", "ViewPosition")
_FILMS, _CAPTURES = ("CR", "DX", "RG"), ("OT", "SC", "")


def kind_of(header: Dataset) -> str:
    """Each reader checks for itself that it is given what it expects, and says so if not."""
    modality, stored_as = text_of(header, "Modality").upper(), UID(sop_class(header)).name
    part, *described = (text_of(header, keyword).upper() for keyword in KEYWORDS[2:])
    said = part if part not in ("", "HEAD") else " ".join(described)
    if modality == "CT":
        return "lung"
    if modality == "MG" or (modality in _FILMS + _CAPTURES and re.search(r"BREAST|MAMMO|\bMLO\b", said)):
        return "breast"
    is_of_an_eye = "Ophthalmic Photography" in stored_as or re.search(r"\bEYES?\b|RETIN|FUND", said)
    return "eye" if modality in ("OP", "XC") or (modality in _CAPTURES and is_of_an_eye) else "other"
