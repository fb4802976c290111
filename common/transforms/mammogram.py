"""Mammograms: keep the breast alone, facing right."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from scipy.ndimage import binary_fill_holes

from common.errors import InputError
from common.io.image import read_image
from common.transforms.outline import Placement, bounding_box, largest_region, resize

_PROJECTION_MODALITIES = ("", "MG", "RG", "CR", "DX", "OT", "SC")  # scanned films carry any of these
_NOT_A_BREAST = "expected a mammogram of one upright breast, light on a dark background. Check the file and the bundle."


class LoadMammogramd(Transform):
    """`image`: a path, to the breast's bounding box stretched to uint8 `size` (rows, columns).

    The chest wall is turned to the left, all that is not joined to the breast (labels, markers) is blacked out,
    and the grey values are stretched over the breast's own range.
    """

    def __init__(self, size: tuple[int, int] = (512, 320)) -> None:
        self.size = tuple(size)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        path = Path(data["image"])
        picture = read_image(path, longest_side=max(512, self.size[0]))
        if picture.modality not in _PROJECTION_MODALITIES:
            raise InputError(f"{path}: its modality is {picture.modality}; {_NOT_A_BREAST}")
        if picture.modality != "MG" and picture.body_part.upper() not in ("", "BREAST"):
            raise InputError(f"{path}: its body part is {picture.body_part}; {_NOT_A_BREAST}")
        if picture.presentation_intent == "FOR PROCESSING":
            raise InputError(f"{path}: holds raw detector values (FOR PROCESSING). Export the FOR PRESENTATION image.")
        if picture.colourfulness() > 0.05:
            raise InputError(f"{path}: the image is in colour; {_NOT_A_BREAST}")
        grey = picture.pixels.mean(axis=2)
        black, white = np.percentile(grey, [2, 99])
        bright, opening_px = grey > black + 0.08 * (white - black), max(grey.shape) // 34
        tissue = largest_region(bright, opening_px)
        if largest_region(bright & ~tissue, opening_px).sum() > 0.6 * tissue.sum():
            raise InputError(f"{path}: it shows two large shapes; {_NOT_A_BREAST}")
        box = bounding_box(tissue)
        if min(tissue[box].shape) < 32:
            raise InputError(f"{path}: nothing in it is 32 pixels across; {_NOT_A_BREAST}")
        breast = binary_fill_holes(tissue)
        shown = (grey * breast)[..., None]
        grey, tissue, breast = grey[box], tissue[box], breast[box]
        left, right = _edge_cover(tissue), _edge_cover(tissue[:, ::-1])
        if max(left, right) < 0.72 or abs(left - right) < 0.06 or tissue.sum() < 0.93 * breast.sum():
            raise InputError(f"{path}: it shows no solid shape with a chest wall on one side; {_NOT_A_BREAST}")
        low, high = np.percentile(grey[breast], [1, 99.9])
        grey = (((grey - low) / max(high - low, 1e-6)).clip(0, 1) * breast).astype(np.float32)
        grey = resize(grey if left > right else grey[:, ::-1], self.size[0], self.size[1])
        return {**data, "image": np.rint(grey * 255).astype(np.uint8), "placement": Placement(shown, box, left < right)}


def _edge_cover(mask: np.ndarray) -> float:
    """The share of rows in which the mask reaches its box's left edge: near 1 along a chest wall."""
    return float(mask[:, : max(1, mask.shape[1] // 12)].any(axis=1).mean())


class RandMammogramd(Randomizable, Transform):
    """Flip top to bottom, tilt, zoom, shift and change the contrast of a uint8 (rows, columns) breast."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        random, image = self.R, data["image"]
        rows, columns = image.shape
        if random.rand() < 0.5:
            image = cv2.flip(image, 0)
        matrix = cv2.getRotationMatrix2D((0, rows / 2), random.uniform(-8, 8), random.uniform(0.88, 1.05))
        matrix[:, 2] += random.uniform(-0.03, 0.03, 2) * (columns, rows)
        image = cv2.warpAffine(image, matrix, (columns, rows), flags=cv2.INTER_CUBIC)
        curve = (np.arange(256) / 255) ** random.uniform(0.75, 1.33) * random.uniform(0.85, 1.05)
        return {**data, "image": np.rint(curve.clip(0, 1) * 255).astype(np.uint8)[image]}


class ScaleMammogramd(Transform):
    """uint8 (rows, columns) to float32 (channels, rows, columns), centred and scaled about as ImageNet's inputs are."""

    def __init__(self, channels: int = 1) -> None:
        self.channels = channels

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = (torch.from_numpy(data["image"]).float() / 255 - 0.45) / 0.225
        return {**data, "image": image.repeat(self.channels, 1, 1)}
