"""From a map over a network's input to one over the user's own image, and its files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import nibabel as nib
import numpy as np
from PIL import Image

from common.io.files import written_aside
from common.io.scan import open_scan
from common.outputs.pictures import overlay
from common.transforms.nodule_sampling import resample


def on_source(heat: np.ndarray, loaded: Mapping[str, Any], to_input: Any) -> np.ndarray:
    """The map on the grid of a nodule's patch, or of the image as it was read. It is 0 where the network is blind."""
    if "placement" in loaded:
        placement = loaded["placement"]
        placed = np.zeros(placement.pixels.shape[:2], np.float32)
        upright = heat[:, ::-1] if placement.mirrored else heat
        placed[placement.box] = cv2.resize(upright, placed[placement.box].shape[::-1])
        return placed * placement.pixels.any(axis=2)
    geometry = loaded["index_to_offset_mm"]
    values, inside = resample(heat.reshape(to_input.shape), to_input.grid(geometry), geometry, loaded["image"].shape)
    return values * inside


def write_heatmap(path: Path, loaded: Mapping[str, Any], request: Mapping[str, Any]) -> None:
    """`loaded["heat"]` as a NIfTI volume on the scan's own grid, or drawn on a 2D image as a PNG."""
    with written_aside(path) as temporary:
        if "placement" in loaded:
            Image.fromarray(np.rint(255 * overlay(loaded["placement"].pixels, loaded["heat"])).astype(np.uint8)).save(
                temporary
            )
            return
        volume = open_scan(Path(request["image"]), request["series_uid"])
        offset_to_lps = np.eye(4)[[2, 1, 0, 3]]
        offset_to_lps[:3, 3] = loaded["point_lps_mm"]
        to_scan = np.linalg.solve(volume.index_to_lps, offset_to_lps @ loaded["index_to_offset_mm"])
        hot = np.nonzero(loaded["heat"])
        percent = np.zeros(volume.shape, np.uint8, order="F")
        percent[tuple(np.rint(to_scan[:3, :3] @ hot + to_scan[:3, 3:]).astype(int))] = np.rint(
            100 * loaded["heat"][hot]
        )
        image = nib.Nifti1Image(percent, np.diag([-1, -1, 1, 1]) @ volume.index_to_lps)
        image.header.set_xyzt_units("mm")
        image.set_sform(image.affine, "scanner")
        nib.save(image, temporary)
