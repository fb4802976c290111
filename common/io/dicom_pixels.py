"""DICOM headers through pydicom, and pixels through SimpleITK, which decodes every common compression unaided."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset

from common.errors import InputError

logging.getLogger("pydicom").setLevel(logging.ERROR)  # its warnings quote header values, which may name the patient
_PIXEL_DATA = 0x7FE00010
_UNDEFINED_LENGTH = 0xFFFFFFFF


def is_dicom(path: Path) -> bool:
    """Whether the file has the DICOM marker, or starts with group 0008 as files without a preamble do."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start[:2] == b"\x08\x00"


def read_header(path: Path, tags: Sequence[Any] | None = None) -> Dataset:
    """The header, or just `tags` of it, leaving the pixels on disk. A file that was cut short is refused."""
    wanted = None if tags is None else [*tags, _PIXEL_DATA]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = pydicom.dcmread(path, defer_size=4096, force=True, specific_tags=wanted)
    except Exception as error:  # a damaged file can fail anywhere in the parser
        raise InputError(f"{path}: the DICOM header is damaged. Export the file again.") from error
    pixels: Any = next((element for element in header.values() if element.tag == _PIXEL_DATA), None)  # left unread
    syntax = header.file_meta.get("TransferSyntaxUID")
    if (
        pixels is not None
        and pixels.length != _UNDEFINED_LENGTH
        and syntax != pydicom.uid.DeflatedExplicitVRLittleEndian
    ):
        missing = pixels.value_tell + pixels.length - path.stat().st_size
        if missing > 0:
            raise InputError(f"{path}: the file is truncated, {missing} bytes short. Export it again.")
    return header


def has_pixels(header: Dataset) -> bool:
    return _PIXEL_DATA in header


def decode(path: Path) -> np.ndarray:
    """(frames, rows, columns[, 3]), rescaled by slope and intercept, colour as RGB, MONOCHROME1 inverted."""
    try:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except RuntimeError as error:
        raise InputError(f"{path}: its pixels cannot be decoded. Export the file again, uncompressed.") from error
