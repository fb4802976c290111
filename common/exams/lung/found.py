"""What the search of a lung exam turned up, one place at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from common.errors import InputError
from common.exams.lung.detector import Detection
from common.exams.lung.finding import Nodule
from common.exams.lung.growth import Size
from common.exams.lung.reading import NoNoduleError

MOST_FINDINGS = 30
# These were chosen on training and validation scans. From the second on, the outliner does not overrule the detector.
LIKELY_SCORE, SURE_SCORE = 0.55, 0.7
_FAINT_MM = 6
_MATTERS_MM = 8  # as the detector guesses sizes, which is the long axis and a little more
MASS_MM, _LARGE_MM = 12, 30


@dataclass(frozen=True)
class Found:
    """A place, with its outlined and scored nodule or the `reason` why it has none."""

    detection: Detection
    nodule: Nodule | None = None
    reason: str = ""

    @property
    def point_lps_mm(self) -> np.ndarray:
        return self.nodule.point_lps_mm if self.nodule else self.detection.point_lps_mm

    @property
    def long_mm(self) -> float:
        measured = self.nodule and self.nodule.measurements
        return measured.axes.long_mm if measured else self.detection.diameter_mm

    @property
    def is_unmeasured_mass(self) -> bool:
        """It has no category, but is too sure and too large for anything but a referral."""
        return not self.nodule and _is_sure(self.detection) and self.long_mm >= MASS_MM

    def holds(self, point_lps_mm: np.ndarray) -> bool:
        gap_mm = np.linalg.norm(point_lps_mm - self.point_lps_mm)
        return bool(
            gap_mm < max(3, self.long_mm / (4 if self.nodule else 2))
            or (self.nodule and self.nodule.holds(point_lps_mm))
        )


def _is_sure(detection: Detection) -> bool:
    return detection.is_bulge or detection.score >= (LIKELY_SCORE if detection.diameter_mm > _LARGE_MM else SURE_SCORE)


def examine(detections: Sequence[Detection], nodule_at: Callable[[np.ndarray], Nodule]) -> list[Found]:
    """Outline and score each detection, and keep each nodule once. Of many, the surest and the largest are taken."""
    found: list[Found] = []
    for detection in sorted(detections, key=lambda own: (own.diameter_mm < MASS_MM, -own.score))[:MOST_FINDINGS]:
        if not any(other.holds(detection.point_lps_mm) for other in found) and (own := _examined(detection, nodule_at)):
            found = with_found(found, own)
    return found


def with_found(found: Sequence[Found], new: Found) -> list[Found]:
    """Of two outlines that hold each other's centres, the larger stays. A rough size counts for half."""
    same = [own for own in found if own.holds(new.point_lps_mm) or new.holds(own.point_lps_mm)]
    if any(own.long_mm / (1 if own.nodule else 2) >= new.long_mm / (1 if new.nodule else 2) for own in same):
        return list(found)
    return [*(own for own in found if not any(own is other for other in same)), new]


def _examined(detection: Detection, nodule_at: Callable[[np.ndarray], Nodule]) -> Found | None:
    matters = _is_sure(detection) and detection.diameter_mm >= _MATTERS_MM
    try:
        found = Found(detection, nodule_at(detection.point_lps_mm))
    except NoNoduleError:
        return Found(detection, reason="It shows clearly, but cannot be outlined.") if matters else None
    except InputError as error:
        return Found(detection, reason=str(error)) if matters or detection.score >= LIKELY_SCORE else None
    assert found.nodule is not None
    if detection.diameter_mm > 20 and found.long_mm < 0.4 * detection.diameter_mm:
        return Found(detection, reason="Only a small part of it can be outlined.") if matters else None
    size = Size.of(found.nodule)
    if size.nodule_type == "ground-glass" and size.mean_mm < _FAINT_MM and detection.score < LIKELY_SCORE:
        return None  # most false findings are such, and a true one changes no follow-up
    return found
