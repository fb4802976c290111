"""Which kind of exam a study is, from its images' headers."""

import re

from pydicom.dataset import Dataset
from pydicom.uid import UID

from common.io.dicom_file import sop_class, text_of

KINDS = ("other", "eye", "lung", "breast")  # of images whose kinds are as sure, the one that comes last here decides
KEYWORDS = ("SOPClassUID", "Modality", "BodyPartExamined", "StudyDescription", "SeriesDescription", "ViewPosition")
_MODALITIES = {"CT": "lung", "MG": "breast", "OP": "eye"}
_FILMS, _CAPTURES = ("CR", "DX", "RG"), ("OT", "SC", "")


def kind_of(header: Dataset) -> tuple[str, bool]:
    """The kind, and whether the modality says so. A dose sheet of a CT "after breast cancer" makes no mammogram of it.

    Each reader checks for itself that it is given what it expects, and says so if not.
    """
    modality, stored_as = text_of(header, "Modality").upper(), UID(sop_class(header)).name
    part, *described = (text_of(header, keyword).upper() for keyword in KEYWORDS[2:])
    said = part if part not in ("", "HEAD") else " ".join(described)
    if modality in _MODALITIES:
        return _MODALITIES[modality], True
    if modality in _FILMS + _CAPTURES and re.search(r"BREAST|MAMMO|\bMLO\b", said):
        return "breast", False
    is_of_an_eye = "Ophthalmic Photography" in stored_as or re.search(r"\bEYES?\b|RETIN|FUND", said)
    return "eye" if modality == "XC" or (modality in _CAPTURES and is_of_an_eye) else "other", False
