"""Checks on a transform's arguments. Each returns the value, or raises an error that names and echoes it."""

import math
from numbers import Integral, Real
from typing import Any

from common.errors import InputError


def _fits(value: Any, low: float, high: float, whole: bool) -> bool:
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    return is_number and math.isfinite(value) and low <= value <= high


def _span(low: float, high: float) -> str:
    return "" if low == -math.inf else f" from {low:g}" + (f" to {high:g}" if high < math.inf else "")


def number(name: str, value: Any, low: float = 0, high: float = math.inf, whole: bool = False) -> Any:
    if not _fits(value, low, high, whole):
        raise InputError(f"{name} must be a {'whole ' * whole}number{_span(low, high)}, got {value!r}.")
    return value


def numbers(
    name: str, values: Any, *lengths: int, low: float = 0, high: float = math.inf, whole: bool = False
) -> tuple[Any, ...]:
    if not (hasattr(values, "__len__") and len(values) in lengths and all(_fits(v, low, high, whole) for v in values)):
        count = " or ".join(map(str, lengths))
        raise InputError(f"{name} must be {count} {'whole ' * whole}numbers{_span(low, high)}, got {values!r}.")
    return tuple(values)


def switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}.")
    return bool(value)
