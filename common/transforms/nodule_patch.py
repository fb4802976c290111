"""From a CT and a point to the scan's own voxels around that point."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform

from common.errors import InputError
from common.io.scan import open_scan
from common.io.volume import Volume
from common.transforms.lung_check import lung_is_near

_FRAME_NAMES = {"lps": "LPS millimetres", "ras": "RAS millimetres", "voxel": "voxel indices"}


class LoadNoduled(Transform):
    """Reads `image` (a path) at `point`, which is in `frame` ("lps" unless given), from series `series_uid`.

    Gives `image` as float32 Hounsfield units, not resampled, and `index_to_offset_mm`: the 4x4 matrix from an index
    in it to millimetres from the point, along (superior, posterior, left). Whatever the file's order, the axes are
    (slices, rows, columns), each running towards superior, posterior or left.

    Args:
        reach_mm, reach_voxels: the patch reaches at least this far from the point along each axis, where the scan does.
    """

    def __init__(self, reach_mm: Sequence[float] = (20, 32, 32), reach_voxels: Sequence[int] = (6, 24, 24)) -> None:
        self.reach_mm = tuple(reach_mm)
        self.reach_voxels = tuple(reach_voxels)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        volume = open_scan(Path(data["image"]), data.get("series_uid", ""))
        given, frame = np.asarray(data["point"], float), data.get("frame", "lps")
        point = _to_lps(volume, given, frame)
        if not volume.holds(point):
            outside = f"{_describe(volume, given, frame)} is outside the scan, {_extent(volume)}."
            raise InputError(f"{outside} {_advice(volume, given, frame)}")
        patch, index_to_offset_mm = self._cut(volume, point)
        if not np.isfinite(patch).all():
            raise InputError(f"{volume.path}: voxels near the point are NaN or infinite. Export the scan again.")
        if not lung_is_near(volume, point):
            _check_hounsfield(volume, point)
            raise InputError(f"{_describe(volume, given, frame)} has no lung near it. {_advice(volume, given, frame)}")
        return {
            **data,
            "image": patch.clip(-1024, 3071),
            "index_to_offset_mm": index_to_offset_mm,
            "point_lps_mm": point,
        }

    def _cut(self, volume: Volume, point_lps_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        axes = list(volume.axes())
        centre = volume.to_index(point_lps_mm)
        reach = np.empty(3)
        reach[axes] = np.maximum(np.divide(self.reach_mm, volume.spacing_mm[axes]), self.reach_voxels) + 1.001
        low = np.maximum(np.ceil(centre - reach), 0).astype(int)
        high = np.minimum(np.floor(centre + reach) + 1, volume.shape).astype(int)
        patch = volume.read_hu(tuple(map(slice, low, high))).transpose(axes)

        steps = volume.index_to_lps[2::-1, axes].copy()
        corner = (volume.to_lps(low) - point_lps_mm)[::-1]
        for axis in range(3):
            if steps[np.abs(steps[:, axis]).argmax(), axis] < 0:
                patch = np.flip(patch, axis)
                corner = corner + steps[:, axis] * (patch.shape[axis] - 1)
                steps[:, axis] *= -1
        return np.ascontiguousarray(patch), np.vstack([np.column_stack([steps, corner]), [0, 0, 0, 1]])


def _to_lps(volume: Volume, point: np.ndarray, frame: str) -> np.ndarray:
    if frame not in _FRAME_NAMES:
        raise InputError(f"The frame '{frame}' is not one of {', '.join(_FRAME_NAMES)}.")
    return volume.to_lps(point) if frame == "voxel" else point * (-1, -1, 1) if frame == "ras" else point


def _describe(volume: Volume, given: np.ndarray, frame: str) -> str:
    return f"{volume.path}: the point ({', '.join(f'{v:g}' for v in given)}), read as {_FRAME_NAMES[frame]},"


def _extent(volume: Volume) -> str:
    corners = np.array([volume.to_lps(np.array(c)) for c in itertools.product(*((0, n - 1) for n in volume.shape))])
    spans = (
        f"{name} {low:.0f} to {high:.0f}" for name, low, high in zip("xyz", corners.min(0), corners.max(0), strict=True)
    )
    return f"which spans {', '.join(spans)} mm (LPS)"


def _advice(volume: Volume, given: np.ndarray, frame: str) -> str:
    points = {other: _to_lps(volume, given, other) for other in _FRAME_NAMES if other != frame}
    fits = [
        f"As {_FRAME_NAMES[other]} it is near lung; if that is meant, pass --frame {other}."
        for other, point in points.items()
        if volume.holds(point) and lung_is_near(volume, point)
    ]
    return " ".join(fits) or "It is near lung in no other frame either. Check that it belongs to this scan."


def _check_hounsfield(volume: Volume, point_lps_mm: np.ndarray) -> None:
    """A slice of the chest in Hounsfield units has air in it."""
    across = volume.axes()[0]
    level = int(np.clip(np.rint(volume.to_index(point_lps_mm)[across]), 0, volume.shape[across] - 1))
    values = volume.read_hu(tuple(slice(level, level + 1) if a == across else slice(None) for a in range(3)))
    if not np.any((values < -300) & (values > -1200)):
        raise InputError(
            f"{volume.path}: the values in the point's slice run from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            "with no air or lung; expected Hounsfield units (air is -1000). Use the CT as it was before any scaling."
        )
