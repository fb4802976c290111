"""From a fundus photograph to a square that holds the retina."""

from typing import Any

import cv2
import numpy as np

from common.io.image import Picture
from common.io.opening import as_picture
from common.transforms.arguments import number, switch
from common.transforms.eye.checks import check_looks_like_retina, check_photograph, not_a_retina
from common.transforms.outline import Placement, bounding_box, largest_region, resize
from common.transforms.pipeline import Data, Reader


class LoadFundusd(Reader):
    """Find the retina in `image`, and stretch its bounding box to uint8 (size, size, 3).

    A retina that is clipped, or squashed by an earlier resize, gives the same square as the original.
    With `crop=False` the picture's central square is taken, as in the paper.

    Example:
        >>> LoadFundusd(size=224)({"image": "retina.png"})["image"].shape
        (224, 224, 3)
    """

    def __init__(self, size: int = 224, crop: bool = True) -> None:
        self.size = number("size", size, low=16, whole=True)
        self.crop = switch("crop", crop)

    def open(self, data: Data) -> Picture:
        return as_picture(data["image"], longest_side=4 * self.size)

    def cut(self, source: Picture, data: Data) -> dict[str, Any]:
        check_photograph(source)
        retina = _find_retina(source)
        box = bounding_box(retina) if self.crop else _central_square(source.pixels)
        square = resize(source.pixels[box], self.size, self.size)
        check_looks_like_retina(source, square)
        placement = Placement(source.pixels * retina[..., None], box)
        return {"image": np.rint(square * 255).astype(np.uint8), "placement": placement}


def _find_retina(picture: Picture) -> np.ndarray:
    pixels = picture.pixels
    corner = max(1, min(pixels.shape[:2]) // 50)
    ends = np.r_[:corner, -corner:0]
    surround = np.median(pixels[np.ix_(ends, ends)], axis=(0, 1))
    if np.ptp(surround) > 0.08:  # coloured corners: the retina fills the frame
        surround = np.zeros_like(surround)
    difference = np.maximum.reduce([np.abs(pixels[..., c] - surround[c]) for c in range(3)])
    retina = largest_region(difference > 0.12 * np.percentile(difference[::4, ::4], 90), max(pixels.shape) // 60)
    if min(retina[bounding_box(retina)].shape) < 48:
        raise not_a_retina(picture, "nothing in it is 48 pixels across")
    hull = cv2.convexHull(
        np.vstack(cv2.findContours(retina.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    )
    return cv2.fillConvexPoly(np.zeros(retina.shape, np.uint8), hull, 1).astype(bool)


def _central_square(pixels: np.ndarray) -> tuple[slice, slice]:
    side = min(pixels.shape[:2])
    top, left = ((n - side) // 2 for n in pixels.shape[:2])
    return slice(top, top + side), slice(left, left + side)
