"""Random changes to a breast, for training."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from monai.transforms import Randomizable, Transform


class RandMammogramd(Randomizable, Transform):
    """Flip top to bottom, tilt, zoom, shift and change the contrast of a uint8 (rows, columns) breast.

    Example:
        >>> RandMammogramd()({"image": np.full((512, 320), 100, np.uint8)})["image"].shape
        (512, 320)
    """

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
