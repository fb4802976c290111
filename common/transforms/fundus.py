"""Fundus photographs: find the retina, augment it, and enhance it as the paper does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from monai.transforms import Randomizable, Transform

from common.errors import InputError
from common.io.image import read_image
from common.transforms.outline import Placement, bounding_box, largest_region, resize

_PHOTOGRAPHIC_MODALITIES = ("", "OP", "XC", "OT", "SC")
_NOT_A_RETINA = "expected a colour photograph of the retina. Check the file and the bundle."


class LoadFundusd(Transform):
    """`image`: a path, to the retina's bounding box stretched to uint8 (size, size, 3).

    A retina that is clipped, or squashed by an earlier resize, gives the same square as the original.
    With `crop=False` the picture's central square is taken, as in the paper.
    """

    def __init__(self, size: int = 224, crop: bool = True) -> None:
        self.size = size
        self.crop = crop

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        path = Path(data["image"])
        picture = read_image(path, longest_side=4 * self.size)
        if picture.modality not in _PHOTOGRAPHIC_MODALITIES:
            raise InputError(f"{path}: its modality is {picture.modality}; {_NOT_A_RETINA}")
        if picture.colourfulness() < 0.03:
            raise InputError(f"{path}: the image is grey; {_NOT_A_RETINA}")
        retina = _find_retina(path, picture.pixels)
        box = bounding_box(retina) if self.crop else _central_square(picture.pixels)
        square = resize(picture.pixels[box], self.size, self.size)
        _check_looks_like_retina(path, square)
        placement = Placement(picture.pixels * retina[..., None], box)
        return {**data, "image": np.rint(square * 255).astype(np.uint8), "placement": placement}


def _find_retina(path: Path, pixels: np.ndarray) -> np.ndarray:
    corner = max(1, min(pixels.shape[:2]) // 50)
    ends = np.r_[:corner, -corner:0]
    surround = np.median(pixels[np.ix_(ends, ends)], axis=(0, 1))
    if np.ptp(surround) > 0.08:  # coloured corners: the retina fills the frame
        surround = np.zeros_like(surround)
    difference = np.maximum.reduce([np.abs(pixels[..., c] - surround[c]) for c in range(3)])
    retina = largest_region(difference > 0.12 * np.percentile(difference[::4, ::4], 90), max(pixels.shape) // 60)
    if min(retina[bounding_box(retina)].shape) < 48:
        raise InputError(f"{path}: nothing in it is 48 pixels across; {_NOT_A_RETINA}")
    hull = cv2.convexHull(
        np.vstack(cv2.findContours(retina.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    )
    return cv2.fillConvexPoly(np.zeros(retina.shape, np.uint8), hull, 1).astype(bool)


def _central_square(pixels: np.ndarray) -> tuple[slice, slice]:
    side = min(pixels.shape[:2])
    top, left = ((n - side) // 2 for n in pixels.shape[:2])
    return slice(top, top + side), slice(left, left + side)


def _disc(size: int, radius: float) -> np.ndarray:
    offsets = (np.arange(size) - (size - 1) / 2) / (size / 2)
    return offsets[:, None] ** 2 + offsets**2 <= radius**2


def _check_looks_like_retina(path: Path, square: np.ndarray) -> None:
    """A retina is warm in colour and evenly lit; everyday scenes are full of strong edges."""
    small = resize(square, 64, 64)
    inside = _disc(64, 0.8)
    red, _, blue = small[inside].mean(axis=0)
    grey = small.mean(axis=2)
    roughness = np.median(np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 3))[inside]) / max(grey[inside].mean(), 1e-6)
    if blue > 1.5 * red or roughness > 0.085:
        raise InputError(f"{path}: its colours and texture are not a retina's; {_NOT_A_RETINA}")


class RandFundusd(Randomizable, Transform):
    """Mirror, rotate, shift and brighten a uint8 square; with `camera`, also imitate other cameras."""

    def __init__(self, camera: bool = True) -> None:
        self.camera = camera

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        random, image = self.R, data["image"]
        size = len(image)
        if random.rand() < 0.5:
            image = cv2.flip(image, 1)
        matrix = cv2.getRotationMatrix2D((size / 2 - 0.5,) * 2, random.uniform(-180, 180), random.uniform(1, 1.15))
        matrix[:, 2] = matrix[:, 2] + random.uniform(-0.02, 0.02, 2) * size
        image = cv2.warpAffine(image, matrix, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        values = image.astype(np.float32) * np.float32(random.uniform(0.8, 1.2) / 255)
        if self.camera:
            grey = values.mean(axis=2, keepdims=True)
            values = (grey + (values - grey) * np.float32(random.uniform(0.7, 1.4))).clip(0, 1)
            gains, gamma = random.uniform(0.8, 1.2, 3).astype(np.float32), random.uniform(0.8, 1.25)
            values = cv2.pow(values, gamma) * gains
            softer = cv2.GaussianBlur(values, (0, 0), 1.0)
            values += (values - softer) * np.float32(random.uniform(-0.6, 0.5))
        image = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
        if self.camera and random.rand() < 0.3:
            _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, random.randint(75, 96)])
            image = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return {**data, "image": image}


class EnhanceFundusd(Transform):
    """uint8 (size, size, 3) to float32 (3, size, size): CLAHE, then 4 I - 4 blur(I) + 128, inside a circle.

    CLAHE acts on CIELAB lightness, in 8x8 tiles. `clip_limit=0` or `sigma=0` leaves that step out. The blur averages
    only pixels inside the circle, and all outside is 0, so the outline of the camera's mask says nothing.
    """

    def __init__(self, clip_limit: float = 8.0, sigma: float = 10.0, radius: float = 0.96) -> None:
        self.clip_limit = clip_limit
        self.sigma = sigma
        self.radius = radius

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image = data["image"].copy()
        inside = _disc(len(image), self.radius)
        image[~inside] = np.rint(cv2.mean(image, inside.astype(np.uint8))[:3])
        if self.clip_limit:
            lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
            lab[..., 0] = cv2.createCLAHE(self.clip_limit, (8, 8)).apply(lab[..., 0])
            image = cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
        weight = inside[..., None].astype(np.float32)
        values = image.astype(np.float32)
        if self.sigma:
            blurred = cv2.GaussianBlur(np.dstack([values * weight, weight]), (0, 0), self.sigma)
            values = (4 * (values - blurred[..., :3] / np.maximum(blurred[..., 3:], 1e-3)) + 128).clip(0, 255)
        return {**data, "image": torch.from_numpy((values - 128) / 64 * weight).permute(2, 0, 1).contiguous()}
