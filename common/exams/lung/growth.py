"""Whether a nodule has changed by more than measuring it twice would give."""

import math
from dataclasses import dataclass

from common.exams.lung.finding import Nodule

# The error of the diameter of a ball of the same volume, between two scans of an unchanged nodule.
# The share is a quarter of the volume, which is the usual limit of volumetry.
_LEAST_MM, _SHARE = 0.8, 0.08
GROWTH_MM = 1.5  # Lung-RADS's, of the mean diameter
_DENSER_HU = 75


@dataclass(frozen=True)
class Size:
    """What is compared of a nodule. `volume_mm3` is None if the scan cuts it off."""

    mean_mm: float
    volume_mm3: float | None = None
    nodule_type: str = "solid"
    solid_mm: float = 0.0
    mean_hu: float = 0.0

    @classmethod
    def of(cls, nodule: Nodule) -> "Size":
        """The mean diameter is that of the axes as they are reported, to one decimal."""
        assert nodule.measurements is not None
        cells = nodule.measurements.cells()
        mean_mm = math.floor(round(5 * (cells["long_axis_mm"] + cells["short_axis_mm"]), 6) + 0.5) / 10
        hu = float(nodule.pixels[nodule.measurements.mask].mean())
        return cls(mean_mm, cells["volume_mm3"], cells["nodule_type"], cells["solid_part_mm"], round(hu))


def change_of(before: Size, now: Size) -> str:
    """Return "growing", "stable" or "shrinking".

    Volume decides. Where the diameter has clearly changed, half as much change in volume is enough.
    """
    error_mm = max(_LEAST_MM, _SHARE * before.mean_mm)
    by_diameter = round(now.mean_mm - before.mean_mm, 1)
    by_volume = _ball_mm(now.volume_mm3) - _ball_mm(before.volume_mm3) if before.volume_mm3 and now.volume_mm3 else None
    if solid_part_grew(before, now):
        return "growing"
    for sign, change in ((1, "growing"), (-1, "shrinking")):
        is_clear = sign * by_diameter > max(GROWTH_MM, 1.5 * error_mm)
        if (
            is_clear
            if by_volume is None
            else sign * by_volume > error_mm / (2 if is_clear else 1) and sign * by_diameter > 0
        ):
            return change
    return "stable"


def solid_part_grew(before: Size, now: Size) -> bool:
    """A nodule near the border between two types can be given either, so its density must have risen too."""
    is_denser = now.mean_hu - before.mean_hu > _DENSER_HU
    return before.nodule_type != "solid" and now.solid_mm - before.solid_mm > GROWTH_MM and is_denser


def doubling_days(before: Size, now: Size, days: int) -> int | None:
    """The volume doubling time, which is negative for a nodule that shrinks."""
    if not before.volume_mm3 or not now.volume_mm3 or before.volume_mm3 == now.volume_mm3:
        return None
    return round(days / math.log2(now.volume_mm3 / before.volume_mm3))


def _ball_mm(volume_mm3: float) -> float:
    return math.cbrt(6 * volume_mm3 / math.pi)
