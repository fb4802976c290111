"""What a photograph must pass before it is graded."""

import cv2
import numpy as np

from common.errors import InputError
from common.io.image import Picture
from common.transforms.outline import disc, resize

_PHOTOGRAPHIC_MODALITIES = ("", "OP", "XC", "OT", "SC")


def not_a_retina(picture: Picture, reason: str) -> InputError:
    return InputError(
        f"{picture.name}: {reason}; expected a colour photograph of the retina. Check the file and the bundle."
    )


def check_photograph(picture: Picture) -> None:
    if (modality := picture.says("Modality")) not in _PHOTOGRAPHIC_MODALITIES:
        raise not_a_retina(picture, f"its modality is {modality}")
    if picture.colourfulness() < 0.03:
        raise not_a_retina(picture, "the image is grey")


def check_looks_like_retina(picture: Picture, square: np.ndarray) -> None:
    """A retina is warm in colour and evenly lit; everyday scenes are full of strong edges."""
    small = resize(square, 64, 64)
    inside = disc(64, 0.8)
    red, _, blue = small[inside].mean(axis=0)
    grey = small.mean(axis=2)
    roughness = np.median(np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 3))[inside]) / max(grey[inside].mean(), 1e-6)
    if blue > 1.5 * red or roughness > 0.085:
        raise not_a_retina(picture, "its colours and texture are not a retina's")
