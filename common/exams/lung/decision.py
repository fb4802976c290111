"""Lung-RADS v2022 (American College of Radiology), as far as size, type, calcification and growth decide it.

Sizes are the mean of the long and the short axis, in millimetres.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from common.exams.lung.growth import GROWTH_MM, Size, change_of, solid_part_grew

CATEGORIES = ("1", "2", "0", "3", "4A", "4B")  # in order of urgency
MEANING = {
    "0": "incomplete",
    "1": "negative",
    "2": "benign",
    "3": "probably benign",
    "4A": "suspicious",
    "4B": "very suspicious",
}
FOLLOW_UP = {
    "0": "A radiologist's reading, or further CT",
    "1": "Low-dose CT in 12 months",
    "2": "Low-dose CT in 12 months",
    "3": "Low-dose CT in 6 months",
    "4A": "Low-dose CT in 3 months; PET/CT may be considered for a solid part of 8 mm or more",
    "4B": "Diagnostic CT, PET/CT, tissue sampling or referral, without waiting",
}
MONTHS = {"1": 12, "2": 12, "3": 6, "4A": 3, "4B": 0}
NOT_ASSESSED = (
    "category 4X and the modifier S",
    "airway nodules",
    "atypical cysts",
    "infection or inflammation",
    "fat in a nodule",
    "the benign shape of a nodule on the pleura or a fissure, which is graded by its size",
)
_STEP_DOWN = {"3": ("2", 150), "4A": ("3", 75)}  # to what, and after how many days: a little short of 6 and 3 months


@dataclass(frozen=True)
class History:
    """What earlier scans show of a nodule. With no `before`, it is new.

    Attributes:
        category: the one that it was given last time, if it was reported then.
        first: its size in the earliest scan since which it has been stable from each scan to the next.
    """

    days: int
    before: Size | None = None
    category: str = ""
    first: Size | None = None


def nodule_category(size: Size, benign_calcium: bool = False, history: History | None = None) -> tuple[str, str]:
    """Return a nodule's category, and the table's reason in words."""
    before = history.before if history else None
    change = change_of(before, size) if before else ""
    if benign_calcium and change != "growing":
        return "1", "calcified in a benign pattern"
    if history is None:
        return _at_baseline(size)
    if before is None:
        return _new(size)
    if change == "growing" and (round(size.mean_mm - before.mean_mm, 1) > GROWTH_MM or solid_part_grew(before, size)):
        return _growing(size)
    first = history.first or before
    if change_of(first, size) == "growing" and round(size.mean_mm - first.mean_mm, 1) > GROWTH_MM:
        return (
            "2" if size.nodule_type == "ground-glass" else "4B"
        ), f"{size.nodule_type}, growing slowly over several scans"
    by_size, reason = _at_baseline(size)
    # The type is today's, since one near the border between two types can be given either.
    earlier = _at_baseline(
        replace(size, mean_mm=before.mean_mm, solid_mm=min(size.solid_mm, before.solid_mm or size.solid_mm))
    )[0]
    if change == "growing" or round(size.mean_mm - before.mean_mm, 1) > GROWTH_MM:
        return by_size, f"{reason}, and perhaps growing" if change != "growing" else f"{reason}, and growing a little"
    if _rank(by_size) > _rank(earlier):
        return by_size, f"{reason}, which it did not reach before"
    last = history.category if history.category in MONTHS and history.category != "1" else earlier
    lower, days = _STEP_DOWN.get(last, (last, 0))
    if history.days < days:
        return last, f"category {last} before, and too soon to step down"
    return lower, f"category {last} before, and {change} after {round(history.days / 30.44)} months"


def _at_baseline(size: Size) -> tuple[str, str]:
    if size.nodule_type == "solid":
        return _by_size("solid", size.mean_mm, {6: "3", 8: "4A", 15: "4B"}, "2")
    if size.nodule_type == "ground-glass":
        return _by_size("ground-glass", size.mean_mm, {30: "3"}, "2")
    if size.mean_mm < 6:
        return "2", "part-solid, under 6 mm"
    return _by_size("part-solid, with a solid part", size.solid_mm, {6: "4A", 8: "4B"}, "3")


def _new(size: Size) -> tuple[str, str]:
    if size.nodule_type == "solid":
        return _by_size("new and solid", size.mean_mm, {4: "3", 6: "4A", 8: "4B"}, "2")
    if size.nodule_type == "ground-glass":
        return _by_size("new and ground-glass", size.mean_mm, {30: "3"}, "2")
    if size.mean_mm < 6:
        return "3", "new and part-solid, under 6 mm"
    return _by_size("new and part-solid, with a solid part", size.solid_mm, {4: "4B"}, "4A")


def _growing(size: Size) -> tuple[str, str]:
    if size.nodule_type == "solid":
        return _by_size("growing and solid", size.mean_mm, {8: "4B"}, "4A")
    if size.nodule_type == "ground-glass":
        return _by_size("growing and ground-glass", size.mean_mm, {30: "3"}, "2")
    return _by_size("growing and part-solid, with a solid part", size.solid_mm, {4: "4B"}, "4A")


def _by_size(what: str, size_mm: float, from_mm: dict[int, str], smallest: str) -> tuple[str, str]:
    low = max((limit for limit in from_mm if size_mm >= limit), default=0)
    high = min((limit for limit in from_mm if size_mm < limit), default=0)
    span = f"{low} to under {high} mm" if low and high else f"{low} mm or more" if low else f"under {high} mm"
    return from_mm.get(low, smallest), f"{what}{' of' if what.endswith('part') else ','} {span}"


def _rank(category: str) -> int:
    return CATEGORIES.index(category)


def exam_category(nodules: Sequence[str], is_complete: bool) -> str:
    """The most urgent nodule's. An incomplete exam is 0, unless a nodule of 3 or above shows in it all the same."""
    return max(["1" if is_complete else "0", *nodules], key=_rank)


def decide(category: str, has_unmeasured_mass: bool = False) -> str:
    """Return "refer", "routine" or "ungradable" for an exam of this category."""
    if _rank(category) >= _rank("3") or has_unmeasured_mass:
        return "refer"
    return "ungradable" if category == "0" else "routine"
