"""A synthetic mammogram. It shows that the software runs, and nothing more."""

import cv2
import numpy as np
from scipy import ndimage

MASS_ROW_COLUMN = (270, 190)


def synthetic_mammogram(mass: bool = True, seed: int = 0) -> np.ndarray:
    """uint8 (640, 512): a breast with its chest wall on the left, a burned-in label and, if asked, a dense mass."""
    rows, columns = np.ogrid[:640, :512]
    random = np.random.default_rng(seed)
    thickness = np.clip(1 - ((rows - 320) / 290) ** 2 - (columns / 370) ** 2, 0, 1) ** 0.25
    texture = sum(
        sigma**1.3 * ndimage.gaussian_filter(random.normal(size=(640, 512)), (sigma, 2 * sigma))
        for sigma in (1, 2, 4, 8)
    )
    image = thickness * (0.45 + 0.045 * texture / np.std(texture))
    if mass:
        down, right = rows - MASS_ROW_COLUMN[0], columns - MASS_ROW_COLUMN[1]
        angle = np.arctan2(down, right)
        reach = 24 + 4 * np.sin(3 * angle) + 16 * np.cos(6.5 * angle) ** 8
        image += 0.35 / (1 + np.exp(np.minimum((np.hypot(down, right) - reach) / 4, 50)))
    pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
    cv2.putText(pixels, "SYNTHETIC", (345, 40), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)
    return pixels
