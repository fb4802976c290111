"""A CT series out of a folder as a PACS exports it. Every header is checked; pixels are decoded on demand."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from common.errors import InputError, refuse_all
from common.io.dicom_pixels import decode, has_pixels, is_dicom, read_header
from common.io.files import files_of
from common.io.volume import Box, Volume, check_voxel_count

_TAGS = [
    Tag(keyword)
    for keyword in [
        "ImageType",
        "SOPClassUID",
        "Modality",
        "SeriesInstanceUID",
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "Rows",
        "Columns",
        "NumberOfFrames",
        "RescaleSlope",
        "RescaleIntercept",
        "PixelPaddingValue",
        "SharedFunctionalGroupsSequence",
        "PerFrameFunctionalGroupsSequence",
    ]
]
_REPEATED = {tag for tag in _TAGS if dictionary_VR(tag) != "SQ"} - {Tag("ImagePositionPatient")}
_CT_IMAGE_CLASSES = ("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.5.1.4.1.1.2.1", "1.2.840.10008.5.1.4.1.1.2.2")
_SAME_POSITION_MM = 0.01
_ABOVE_BONE_HU = 2000


@dataclass(frozen=True)
class _Slice:
    """`plane` is the two direction cosines, the row and column spacing, and the numbers of rows and columns."""

    file: Path
    frame: int
    position_lps_mm: np.ndarray
    plane: np.ndarray
    rescale: tuple[float, float]
    padding_hu: float


def read_dicom_series(path: Path, series_uid: str = "") -> Volume:
    """The one CT series in a folder (or a multi-frame file), or the one with `series_uid`.

    Scouts, dose reports, DICOMDIR and files that are not DICOM are passed over. Slices are ordered by position.
    """
    slices = _choose_series(path, _find_series(path), series_uid)
    plane = slices[0].plane
    alike = np.isclose([s.plane for s in slices], plane, atol=1e-3).all(1)
    if not alike.all():
        raise InputError(
            f"{path}: {slices[alike.argmin()].file.name} and {slices[0].file.name} differ in orientation, "
            "pixel spacing or size; expected one stack of slices. Export a single reconstruction."
        )
    normal = np.cross(plane[:3], plane[3:6])
    check_voxel_count(path, (int(plane[9]), int(plane[8]), len(slices)))
    pixels = _slice_reader()
    slices = _without_duplicates(path, sorted(slices, key=lambda s: s.position_lps_mm @ normal), pixels)
    if len(slices) < 2:
        raise InputError(f"{path}: holds a single slice; expected a whole CT series. Give the series' folder.")

    affine = np.eye(4)
    affine[:3, 0], affine[:3, 1] = plane[:3] * plane[7], plane[3:6] * plane[6]
    affine[:3, 2], affine[:3, 3] = _even_step(path, slices, normal), slices[0].position_lps_mm

    def read_hu(box: Box) -> np.ndarray:
        return np.stack([_unpadded(pixels(s)[box[1], box[0]], s) for s in slices[box[2]]], dtype=np.float32).T

    shape = (int(plane[9]), int(plane[8]), len(slices))
    return Volume(path, shape, affine, read_hu, tuple((s.file, s.frame) for s in slices))


def _find_series(path: Path) -> dict[str, list[_Slice]]:
    series: dict[str, list[_Slice]] = defaultdict(list)
    others = set()
    parsed: dict[tuple[Any, ...], Any] = {}
    for file in filter(is_dicom, files_of(path)):
        header = read_header(file, _TAGS)
        _reuse_parsed(header, parsed)
        modality = header.get("Modality")
        is_ct_image = (
            header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        ) in _CT_IMAGE_CLASSES
        if is_ct_image and not has_pixels(header):
            raise InputError(f"{file}: a CT slice without pixels; the file is truncated. Export it again.")
        placed = "ImagePositionPatient" in header or "PerFrameFunctionalGroupsSequence" in header
        if modality == "CT" and has_pixels(header) and placed and "LOCALIZER" not in header.get("ImageType", ""):
            series[str(header.get("SeriesInstanceUID", ""))] += _slices_of(file, header)
        elif modality:
            others.add("CT scouts or reports" if modality == "CT" else f"modality {modality}")
    if not series:
        found = ", ".join(sorted(others)) or "no DICOM image"
        raise InputError(f"{path}: found {found}; expected a CT as DICOM, NIfTI, MetaImage or NRRD. Check the path.")
    return series


def _reuse_parsed(header: Dataset, parsed: dict[tuple[Any, ...], Any]) -> None:
    """Nearly all of a slice's elements are byte for byte its neighbour's, and parsing them is most of the work."""
    for raw in list(header.values()):
        if isinstance(raw, RawDataElement) and raw.tag in _REPEATED:
            key = (int(raw.tag), raw.value, raw.is_little_endian)
            if key in parsed:
                header[raw.tag] = parsed[key]
            else:
                with suppress(ValueError):  # raised again, with the file's name, if the value is needed
                    parsed[key] = header[raw.tag]


def _slices_of(file: Path, header: Dataset) -> list[_Slice]:
    shared = list(header.get("SharedFunctionalGroupsSequence", []))
    frames = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]

    def lookup(frame: Dataset, sequence: str) -> Any:
        return next((group.get(sequence)[0] for group in (frame, *shared) if group.get(sequence)), header)

    slices = []
    try:
        for number, frame in enumerate(frames):
            position = np.array(lookup(frame, "PlanePositionSequence").ImagePositionPatient, float).reshape(3)
            cosines = lookup(frame, "PlaneOrientationSequence").ImageOrientationPatient
            spacing = lookup(frame, "PixelMeasuresSequence").PixelSpacing
            plane = _plane(*map(float, (*cosines, *spacing, header.Rows, header.Columns)))
            scale = lookup(frame, "PixelValueTransformationSequence")
            rescale = float(scale.get("RescaleSlope") or 1), float(scale.get("RescaleIntercept") or 0)
            padding_hu = (header.get("PixelPaddingValue") or 0) * rescale[0] + rescale[1]
            slices.append(_Slice(file, number, position, plane, rescale, padding_hu))
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file}: its position, orientation or pixel spacing is missing or invalid. Export the series again."
        ) from error
    return slices


@lru_cache
def _plane(*numbers: float) -> np.ndarray:
    plane = np.array(numbers).reshape(10)
    if min(plane[6:]) <= 0 or not np.isclose(np.linalg.norm(np.cross(plane[:3], plane[3:6])), 1, atol=0.01):
        raise ValueError("a degenerate plane")
    return plane


def _choose_series(path: Path, series: dict[str, list[_Slice]], series_uid: str) -> list[_Slice]:
    if series_uid in series:
        return series[series_uid]
    stacks = {uid: slices for uid, slices in series.items() if len(slices) > 1} or series
    if series_uid or len(stacks) > 1:
        problem = f"has no CT series {series_uid}" if series_uid else f"holds {len(stacks)} CT series"
        refuse_all(
            f"{path}: {problem}. Choose one with --series UID, or a series_uid column:",
            [f"{uid} ({len(slices)} slices, in {slices[0].file.parent.name})" for uid, slices in stacks.items()],
        )
    return next(iter(stacks.values()))


def _slice_reader() -> Callable[[_Slice], np.ndarray]:
    """Decodes slices, and remembers the last ones for the scan's other nodules."""
    decode_file = lru_cache(maxsize=128)(decode)

    def pixels(wanted: _Slice) -> np.ndarray:
        frames = decode_file(wanted.file)
        if frames.ndim != 3 or wanted.frame >= len(frames):
            raise InputError(f"{wanted.file}: its pixels are not the grey slices that its header describes.")
        if len(frames) == 1:
            return frames[0]
        slope, intercept = first_rescale(wanted.file)  # the decoder applies frame 0's rescale to every frame
        return (frames[wanted.frame] - np.float32(intercept)) / slope * wanted.rescale[0] + wanted.rescale[1]

    @lru_cache
    def first_rescale(file: Path) -> tuple[float, float]:
        return _slices_of(file, read_header(file, _TAGS))[0].rescale

    return pixels


def _unpadded(hu: np.ndarray, source: _Slice) -> np.ndarray:
    """Padding below air is clipped later, and one that tissue could have (often 0) is a header's mistake."""
    return (
        np.where(np.abs(hu - source.padding_hu) < 0.5, np.float32(-1024), hu)
        if source.padding_hu > _ABOVE_BONE_HU
        else hu
    )


def _without_duplicates(path: Path, ordered: list[_Slice], pixels: Callable[[_Slice], np.ndarray]) -> list[_Slice]:
    kept = ordered[:1]
    for following in ordered[1:]:
        if np.linalg.norm(following.position_lps_mm - kept[-1].position_lps_mm) > _SAME_POSITION_MM:
            kept.append(following)
        elif not np.array_equal(pixels(following), pixels(kept[-1])):
            raise InputError(
                f"{path}: {kept[-1].file.name} and {following.file.name} lie at the same position but differ; "
                "expected one image a position. Export a single phase or reconstruction."
            )
    return kept


def _even_step(path: Path, slices: list[_Slice], normal: np.ndarray) -> np.ndarray:
    """The vector from one slice to the next. Positions may be off by rounding, and no more."""
    positions = np.array([s.position_lps_mm for s in slices])
    gaps = np.diff(positions @ normal)
    usual = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    tolerance = max(0.11, 0.1 * usual)
    worst = int(np.abs(gaps - usual).argmax())
    if abs(gaps[worst] - usual) > tolerance:
        cause = "A slice is missing" if gaps[worst] > usual else "The spacing is uneven"
        raise InputError(
            f"{path}: slices {worst + 1} and {worst + 2} are {gaps[worst]:.2f} mm apart, the others {usual:.2f} mm. "
            f"{cause}; export the series again."
        )
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    drift = np.linalg.norm(positions - positions[0] - np.arange(len(slices))[:, None] * step, axis=1).max()
    if drift > tolerance or usual < _SAME_POSITION_MM:
        raise InputError(f"{path}: the slices do not form an even, straight stack. Export a single reconstruction.")
    return step
