"""How blurred a CT is, from its edges between air and tissue."""

import numpy as np

from common.io.volume import Volume
from common.transforms.lung.checks import is_chest_wide, slice_at

MOST_BLUR_MM = 1.6
_STEP_HU = 900


def blur_mm(scan: Volume, point_lps_mm: np.ndarray) -> float:
    """The standard deviation of the blur that would make a clean edge look like the sharpest in the point's slice.

    It is 0 for a crop, which may have no clean edge to tell by.
    """
    if not is_chest_wide(scan):
        return 0.0
    plane = np.nan_to_num(slice_at(scan, point_lps_mm), nan=-1000).clip(-1000, 100)
    slopes = []
    for axis, spacing in enumerate(scan.spacing_mm[sorted(scan.axes()[1:])]):
        one, other = np.delete(plane, 0, axis), np.delete(plane, -1, axis)
        crossing = ((one > -450) != (other > -450)) & (np.minimum(one, other) > -1000)  # padding ends sharply
        slopes.append(np.abs(one - other)[crossing] / spacing)
    if min(map(len, slopes)) < 100:
        return 0.0
    return float(_STEP_HU / np.sqrt(2 * np.pi) / min(np.percentile(own, 80) for own in slopes))
