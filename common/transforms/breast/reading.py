"""From a mammogram to the breast alone, facing right."""

from typing import Any

import numpy as np
from scipy.ndimage import binary_fill_holes

from common.io.image import Picture
from common.io.opening import as_picture
from common.transforms.arguments import numbers
from common.transforms.breast.checks import check_mammogram, check_not_flat, not_a_breast
from common.transforms.outline import Placement, bounding_box, largest_region, resize
from common.transforms.pipeline import Data, Reader


class LoadMammogramd(Reader):
    """Find the breast in `image`, and stretch its bounding box to uint8 `size` (rows, columns).

    The chest wall is turned to the left, all that is not joined to the breast (labels, markers) is blacked out,
    and the grey values are stretched over the breast's own range.

    Example:
        >>> LoadMammogramd(size=(512, 320))({"image": "breast.png"})["image"].shape
        (512, 320)
    """

    def __init__(self, size: tuple[int, int] = (512, 320)) -> None:
        self.size = numbers("size", size, 2, low=16, whole=True)

    def open(self, data: Data) -> Picture:
        return as_picture(data["image"], longest_side=max(512, self.size[0]))

    def cut(self, source: Picture, data: Data) -> dict[str, Any]:
        check_mammogram(source)
        grey = source.pixels.mean(axis=2)
        black, white = np.percentile(grey, [2, 99])
        bright, opening_px = grey > black + 0.08 * (white - black), max(grey.shape) // 34
        tissue = largest_region(bright, opening_px)
        if largest_region(bright & ~tissue, opening_px).sum() > 0.6 * tissue.sum():
            raise not_a_breast(source, "it shows two large shapes")
        box = bounding_box(tissue)
        if min(tissue[box].shape) < 32:
            raise not_a_breast(source, "nothing in it is 32 pixels across")
        check_not_flat(source, grey, tissue, white - black)
        breast = binary_fill_holes(tissue)
        shown = (grey * breast)[..., None]
        grey, tissue, breast = grey[box], tissue[box], breast[box]
        left, right = _edge_cover(tissue), _edge_cover(tissue[:, ::-1])
        if max(left, right) < 0.72 or abs(left - right) < 0.06 or tissue.sum() < 0.93 * breast.sum():
            raise not_a_breast(source, "it shows no solid shape with a chest wall on one side")
        low, high = np.percentile(grey[breast], [1, 99.9])
        grey = (((grey - low) / max(high - low, 1e-6)).clip(0, 1) * breast).astype(np.float32)
        grey = resize(grey if left > right else grey[:, ::-1], self.size[0], self.size[1])
        return {"image": np.rint(grey * 255).astype(np.uint8), "placement": Placement(shown, box, left < right)}


def _edge_cover(mask: np.ndarray) -> float:
    """The share of rows in which the mask reaches its box's left edge: near 1 along a chest wall."""
    return float(mask[:, : max(1, mask.shape[1] // 12)].any(axis=1).mean())
