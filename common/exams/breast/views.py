"""The views of a mammogram, however they are written."""

import re

STANDARD = ("CC", "MLO")
_SPELT = {
    "CRANIOCAUDAL": "CC",
    "MEDIOLATERALOBLIQUE": "MLO",
    "MEDIOLATERAL": "ML",
    "LATEROMEDIAL": "LM",
    "OBLIQUE": "MLO",
}
_FROM_THE_SIDE = ("ML", "LM", "LMO")
_KNOWN = (*STANDARD, *_FROM_THE_SIDE, "XCCL", "XCCM")


def view_name(text: str) -> str:
    """Its usual letters, as in CC for "cranio-caudal" or "L CC". Any other name stays as it is, in capitals."""
    letters = re.sub(r"[^A-Z]|LEFT|RIGHT|VIEW", "", text.upper())
    names = (letters, letters[1:] if letters[:1] in ("L", "R") else "")
    return next((_SPELT.get(name, name) for name in names if name in (*_KNOWN, *_SPELT)), text.upper())


def standard_view(text: str) -> str:
    """The standard view that it is or stands in for, or else its own name."""
    return "MLO" if (name := view_name(text)) in _FROM_THE_SIDE else name
