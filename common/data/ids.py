"""When two spellings are the same patient."""

import re
import unicodedata
from decimal import Decimal

_WHOLE_NUMBER = re.compile(r"\+?\d{1,40}([.,]0*)?|\d([.,]\d{1,40})?e\+\d\d?")


def canonical_id(text: str) -> str:
    """Reduce an id to what survives a spreadsheet, another keyboard or another operating system.

    Example:
        >>> {canonical_id(text) for text in ("7", "007", "7.0", " 7,00")}
        {'7'}
        >>> canonical_id("Zoe\\u0308  A") == canonical_id("ZO\\u00cb a")
        True
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    visible = "".join(c for c in folded if unicodedata.category(c) != "Cf")
    plain = " ".join(visible.split()).removeprefix("'")
    if _WHOLE_NUMBER.fullmatch(plain) and (number := Decimal(plain.replace(",", "."))) == int(number):
        return str(int(number))
    return plain
