"""A case as the report shows it."""

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from common.transforms.nodule_sampling import centred_grid, resample
from common.transforms.outline import resize

_PLANE_PX, _PLANE_MM = 160, 42
_PICTURE_PX = 384
_LUNG_WINDOW_HU = (-1250, 250)
# Down and right in each view, along (superior, posterior, left): the radiological convention.
_VIEWS = {"axial": ((0, 1, 0), (0, 0, 1)), "coronal": ((-1, 0, 0), (0, 0, 1)), "sagittal": ((-1, 0, 0), (0, 1, 0))}


def case_picture(loaded: Mapping[str, Any]) -> str:
    """A JPEG data URI of a reader's output: a nodule in three planes, or the user's own image; with any `heat`."""
    rgb = _photograph(loaded) if "placement" in loaded else _three_planes(loaded)
    _, encoded = cv2.imencode(".jpg", np.rint(rgb[..., ::-1].clip(0, 1) * 255).astype(np.uint8))
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


def _as_rgb(pixels: np.ndarray) -> np.ndarray:
    return np.ones(3, np.float32) * np.atleast_3d(pixels)


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """RGB from 0 to 1: blue, through green and yellow, to red at the peak, and clear where the heat is low."""
    colours = cv2.applyColorMap(np.rint(heat.clip(0, 1) * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1] / 255
    opacity = (0.9 * (heat - 0.15)).clip(0, 0.5)[..., None]
    return (_as_rgb(pixels) * (1 - opacity) + colours * opacity).astype(np.float32)


def _photograph(loaded: Mapping[str, Any]) -> np.ndarray:
    pixels = loaded["placement"].pixels
    rows, columns = (max(1, round(n * _PICTURE_PX / max(pixels.shape))) for n in pixels.shape[:2])
    views = [pixels, overlay(pixels, loaded["heat"])] if "heat" in loaded else [pixels]
    return np.hstack([_as_rgb(resize(view, rows, columns)) for view in views])


def _three_planes(loaded: Mapping[str, Any]) -> np.ndarray:
    shape, (low, high), middle = (1, _PLANE_PX, _PLANE_PX), _LUNG_WINDOW_HU, _PLANE_PX // 2
    planes = []
    for down, right in _VIEWS.values():
        grid = centred_grid(shape, np.column_stack([np.cross(down, right), down, right]) * _PLANE_MM / _PLANE_PX)
        hu, inside = (part[0] for part in resample(loaded["image"], loaded["index_to_offset_mm"], grid, shape))
        plane = _as_rgb((hu - low) / (high - low))
        plane[~inside] = (0.1, 0.13, 0.2)
        if "heat" in loaded:
            heat = resample(loaded["heat"], loaded["index_to_offset_mm"], grid, shape)[0][0]
            plane = np.vstack([plane, overlay(plane.clip(0, 1), heat * inside)])
        for ticks in (slice(0, 10), slice(_PLANE_PX - 10, _PLANE_PX)):
            plane[ticks, middle - 1 : middle + 1] = plane[middle - 1 : middle + 1, ticks] = (1, 0.8, 0)
        planes += [plane, np.ones((len(plane), 4, 3))]
    return np.hstack(planes[:-1])
