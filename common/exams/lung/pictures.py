"""A nodule's pictures: three planes for the report, and its heatmap as a volume."""

from pathlib import Path

import nibabel as nib
import numpy as np

from common.exams.drawing import as_rgb, overlay
from common.io.volume import Volume
from common.transforms.lung.sampling import centred_grid, resample

_PLANE_PX, _PLANE_MM = 160, 42
_LUNG_WINDOW_HU = (-1250, 250)
# Down and right in each view, along (superior, posterior, left): the radiological convention.
_VIEWS = {"axial": ((0, 1, 0), (0, 0, 1)), "coronal": ((-1, 0, 0), (0, 0, 1)), "sagittal": ((-1, 0, 0), (0, 1, 0))}
CAPTION = (
    f"Axial, coronal and sagittal planes, {_PLANE_MM} mm across; the ticks line up on the point, and blue is outside "
    "the scan."
)


def three_planes(patch_hu: np.ndarray, index_to_offset_mm: np.ndarray, heat: np.ndarray | None) -> np.ndarray:
    """Draw the planes through the point side by side and, with `heat`, again below with its colours."""
    shape, (low, high), middle = (1, _PLANE_PX, _PLANE_PX), _LUNG_WINDOW_HU, _PLANE_PX // 2
    planes = []
    for down, right in _VIEWS.values():
        grid = centred_grid(shape, np.column_stack([np.cross(down, right), down, right]) * _PLANE_MM / _PLANE_PX)
        hu, inside = (part[0] for part in resample(patch_hu, index_to_offset_mm, grid, shape))
        plane = as_rgb((hu - low) / (high - low))
        plane[~inside] = (0.1, 0.13, 0.2)
        if heat is not None:
            colours = resample(heat, index_to_offset_mm, grid, shape)[0][0]
            plane = np.vstack([plane, overlay(plane.clip(0, 1), colours * inside)])
        for ticks in (slice(0, 10), slice(_PLANE_PX - 10, _PLANE_PX)):
            plane[ticks, middle - 1 : middle + 1] = plane[middle - 1 : middle + 1, ticks] = (1, 0.8, 0)
        planes += [plane, np.ones((len(plane), 4, 3))]
    return np.hstack(planes[:-1])


def write_heat_volume(path: Path, scan: Volume, heat: np.ndarray, heat_to_lps: np.ndarray) -> None:
    """Write a map over some of the scan's voxels as a NIfTI volume of them all, from 0 to 100."""
    to_scan, hot = np.linalg.solve(scan.index_to_lps, heat_to_lps), np.nonzero(heat)
    percent = np.zeros(scan.shape, np.uint8, order="F")
    percent[tuple(np.rint(to_scan[:3, :3] @ hot + to_scan[:3, 3:]).astype(int))] = np.rint(100 * heat[hot])
    image = nib.Nifti1Image(percent, np.diag([-1, -1, 1, 1]) @ scan.index_to_lps)
    image.header.set_xyzt_units("mm")
    image.set_sform(image.affine, "scanner")
    nib.save(image, path)
