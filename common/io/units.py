"""Units of length, as image and point files spell them."""

from pathlib import Path

from common.errors import InputError

_SPELLINGS = {
    1.0: ("", "mm", "millimeter", "millimetre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1000.0: ("m", "meter", "metre"),
    0.001: ("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"),
}


def millimetres_in(unit: str, path: Path) -> float:
    """The length of one `unit` in millimetres. No unit means millimetres."""
    for size, spellings in _SPELLINGS.items():
        if unit.casefold() in spellings or (len(unit) > 3 and unit.casefold().removesuffix("s") in spellings):
            return size
    raise InputError(f"{path}: its positions are in '{unit}'; expected mm, cm, m or um. Save it in millimetres.")
