"""What an image must pass before it is scored as a mammogram."""

import numpy as np

from common.errors import InputError
from common.io.dicom_file import quiet_pydicom
from common.io.dicom_kinds import unusual_radiograph
from common.io.image import Picture

_PROJECTION_MODALITIES = ("", "MG", "RG", "CR", "DX", "OT", "SC")  # scanned films carry any of these
_MOST_WHITE, _MOST_BLACK = 0.15, 0.5  # lesions are among the brightest tissue, and fat is rightly dark
_MOST_FLAT, _MOST_FLAT_WITH_IMPLANT = 0.3, 0.7


def not_a_breast(picture: Picture, reason: str) -> InputError:
    return InputError(
        f"{picture.name}: {reason}; expected a mammogram of one upright breast, light on a dark background. "
        "Check the file and the bundle."
    )


def check_mammogram(picture: Picture) -> None:
    """Refuse by the header, the colours and the window. The breast's shape is checked as it is found."""
    modality, body_part = picture.says("Modality"), picture.says("BodyPartExamined")
    if modality not in _PROJECTION_MODALITIES:
        raise not_a_breast(picture, f"its modality is {modality}")
    if modality != "MG" and body_part not in ("", "BREAST"):
        raise not_a_breast(picture, f"its body part is {body_part}")
    with quiet_pydicom():
        unusual = "" if picture.header is None else unusual_radiograph(picture.header)
    if unusual:
        raise InputError(f"{picture.name}: holds {unusual}. Export the ordinary 2D mammogram, FOR PRESENTATION.")
    if picture.colourfulness() > 0.05:
        raise not_a_breast(picture, "the image is in colour")
    white, black = picture.clipping.white, picture.clipping.black
    if white > _MOST_WHITE or black > _MOST_BLACK:
        lost = f"{white:.0%} of the breast flat white" if white > _MOST_WHITE else f"{black:.0%} of the breast black"
        raise InputError(
            f"{picture.name}: its window turns {lost}, which would hide a lesion. Export it with its default window."
        )


def check_not_flat(picture: Picture, grey: np.ndarray, bright: np.ndarray, grey_range: float) -> None:
    """In a negative, the large `bright` shape is the background, and it is flat where a breast has texture.

    An implant is flat too, but lies along only one edge.
    """
    flat = bright & (grey > np.percentile(grey[bright], 98) - 0.03 * grey_range)
    share, inset = flat.sum() / bright.sum(), min(grey.shape) // 20
    round_the_edge = np.r_[flat[[inset, -1 - inset]].ravel(), flat[:, [inset, -1 - inset]].ravel()].mean()
    if share > (_MOST_FLAT if round_the_edge > 0.25 else _MOST_FLAT_WITH_IMPLANT):
        raise not_a_breast(picture, f"{share:.0%} of its bright part is flat white, so it is inverted or overexposed")
