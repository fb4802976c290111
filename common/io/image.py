"""Photographs and projection radiographs, as a viewer would show them."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from pydicom.dataset import Dataset

from common.errors import InputError
from common.io.dicom_pixels import decode, has_pixels, is_dicom, read_header

try:
    from pydicom.pixels import apply_voi_lut
except ImportError:  # MONAI Label's environment has pydicom 2
    from pydicom.pixel_data_handlers import apply_voi_lut  # type: ignore[no-redef]

MAX_PIXELS = 150_000_000
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".dcm", ".dicom"})


@dataclass(frozen=True)
class Picture:
    """`pixels` is float32 (rows, columns, 1 or 3) from 0 (black) to 1. The rest is DICOM's, or empty."""

    pixels: np.ndarray
    modality: str = ""
    body_part: str = ""
    presentation_intent: str = ""

    def colourfulness(self) -> float:
        """The mean gap between a pixel's largest and smallest channel, relative to the mean brightness."""
        channels = np.ascontiguousarray(self.pixels[::4, ::4].transpose(2, 0, 1))
        return float(np.ptp(channels, axis=0).mean() / max(channels.max(axis=0).mean(), 1e-6))


def read_image(path: Path, longest_side: int) -> Picture:
    """Read a JPEG, PNG, TIFF or DICOM file upright, shrunk if it is longer than `longest_side`."""
    if not path.is_file():
        found = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {found}; expected a JPEG, PNG, TIFF or DICOM file.")
    dicom = is_dicom(path)
    header = read_header(path) if dicom else Dataset()
    pixels, white = _read_dicom(path, header) if dicom else _read_raster(path, longest_side)
    if not np.isfinite(pixels).all():
        raise InputError(f"{path}: some pixels are NaN or infinite. Export the image again.")
    shrink = longest_side / max(pixels.shape[:2])
    if shrink < 1:
        size = [max(1, round(n * shrink)) for n in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    pixels = np.atleast_3d(pixels).astype(np.float32) / white
    if cv2.meanStdDev(pixels)[1].max() < 0.01:
        raise InputError(f"{path}: the image is blank. Export it again.")
    return Picture(
        pixels, *(str(header.get(tag) or "") for tag in ("Modality", "BodyPartExamined", "PresentationIntentType"))
    )


def _check_size(path: Path, columns: int, rows: int, frames: int) -> None:
    if columns * rows > MAX_PIXELS:
        raise InputError(f"{path}: {columns}x{rows} pixels is above the limit of {MAX_PIXELS:,}. Shrink the image.")
    if frames > 1:
        raise InputError(f"{path}: holds {frames} frames; expected one 2D image. Export the frame to be scored.")


def _white_level(pixels: np.ndarray) -> float:
    """16-bit files often hold 10, 12 or 14 bits, so white is the top of the bits in use."""
    top = float(pixels.max())
    if pixels.dtype.kind == "f":
        return max(top, 1e-6)
    return float(2 ** max(8, int(top).bit_length()) - 1)


def _read_raster(path: Path, longest_side: int) -> tuple[np.ndarray, float]:
    try:
        with Image.open(path, formats=["JPEG", "PNG", "TIFF"]) as image:
            _check_size(path, *image.size, getattr(image, "n_frames", 1) if image.format == "TIFF" else 1)
            shrink = longest_side / max(image.size)
            image.draft(None, (max(1, int(image.width * shrink)), max(1, int(image.height * shrink))))
            if image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args):
                pixels = _read_deep_colour(path)
            else:
                pixels = _to_array(ImageOps.exif_transpose(image))
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: the image is above the limit of {MAX_PIXELS:,} pixels. Shrink it.") from error
    except (OSError, SyntaxError, cv2.error) as error:
        raise InputError(
            f"{path}: not a whole JPEG, PNG, TIFF or DICOM image. Export it again, as one of those."
        ) from error
    return pixels, _white_level(pixels)


def _read_deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour."""
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if bgr is None:
        raise OSError("OpenCV cannot decode the file")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def _to_array(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        return np.asarray(image).astype(np.float32)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "L" else image.convert("RGB"))


def _read_dicom(path: Path, header: Dataset) -> tuple[np.ndarray, float]:
    if not has_pixels(header) or "Rows" not in header:
        raise InputError(
            f"{path}: this DICOM file is truncated, or holds no image. Choose an image file, or export it again."
        )
    _check_size(path, header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
    pixels = decode(path)[0]
    if pixels.ndim == 3:
        return pixels, _white_level(pixels)
    return _present_grey(pixels.astype(np.float32), header), 1.0


def _present_grey(values: np.ndarray, header: Dataset) -> np.ndarray:
    """DICOM's display order: the VOI LUT or window acts on the values as stored, and inversion comes last."""
    inverted = header.get("PhotometricInterpretation") == "MONOCHROME1"
    if inverted:  # undo the decoder's inversion, which mirrors the stored range
        slope, intercept = float(header.get("RescaleSlope") or 1), float(header.get("RescaleIntercept") or 0)
        mirror = -1 if header.PixelRepresentation else 2**header.BitsStored - 1
        values = mirror * slope + 2 * intercept - values
    if header.get("VOILUTSequence"):
        values = apply_voi_lut(np.rint(values).astype(np.int32), header)
    elif header.get("WindowWidth") and header.get("WindowCenter") is not None:
        values = apply_voi_lut(values, header)
    values = values.astype(np.float32)
    values = (values - values.min()) / max(float(np.ptp(values)), 1e-6)
    return 1 - values if inverted else values
