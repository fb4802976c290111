"""A DICOM CT series as a volume. Every header is checked; pixels are decoded on demand."""

import itertools
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from common.errors import InputError
from common.io.dicom_export import Series, choose_series, find_ct_series, group_of, series_of
from common.io.dicom_file import File, quiet_pydicom, read_whole, text_of
from common.io.dicom_pixels import (
    check_pixel_layout,
    joined_to_border,
    modality_values,
    padding_mask,
    rescale_of,
    stored_values,
)
from common.io.volume import Box, Volume, check_voxel_count

_SAME_POSITION_MM = 0.01
_ABOVE_BONE_HU = 2000
_AIR_HU = -1024
_MOST_JUMP_HU = 100


@dataclass(frozen=True, eq=False)
class _Slice:
    """`plane` is the two direction cosines, the row and column spacing, and the numbers of rows and columns."""

    file: File
    frame: int
    position_lps_mm: np.ndarray
    plane: np.ndarray
    rescale: tuple[float, float] | None


def read_dicom_series(path: Path, series_uid: str = "") -> Volume:
    """Open the one CT series in a folder, zip archive or multi-frame file, or the one with `series_uid`."""
    with _reading(path):
        return _volume_of(path, choose_series(path, find_ct_series(path), series_uid))


def read_listed_series(path: Path, files: Sequence[File]) -> Volume:
    """Open a series from its own files in `path`. Where a few slices are missing, their neighbours stand in."""
    with _reading(path):
        return _volume_of(path, series_of(files), bridge=True)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with quiet_pydicom():
            yield
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(f"{path}: the zip archive cannot be read ({error}). Unpack it, or copy it again.") from error


def _volume_of(path: Path, series: Series, bridge: bool = False) -> Volume:
    slices = [one for file, header in series.files for one in _slices_of(file, header)]
    plane = _shared_plane(path, slices)
    shape, normal = (int(plane[9]), int(plane[8]), len(slices)), np.cross(plane[:3], plane[3:6])
    check_voxel_count(path, shape)
    for file, header in series.files:
        check_pixel_layout(file, header)
    if (bare := [s for s in slices if s.rescale is None]) and len(bare) < len(slices):
        raise InputError(
            f"{bare[0].file}: has no RescaleSlope or no RescaleIntercept, though other slices have both, so its "
            "Hounsfield units are unknown. Export the series again."
        )
    decode = _slice_decoder()
    slices = _without_duplicates(path, sorted(slices, key=lambda s: s.position_lps_mm @ normal), decode)
    if len(slices) < 2:
        raise InputError(f"{path}: holds a single slice; expected a whole CT series. Give the series' folder.")
    present, slices = len(slices), _bridged(slices, normal) if bridge else slices

    affine = np.eye(4)
    affine[:3, 0], affine[:3, 1] = plane[:3] * plane[7], plane[3:6] * plane[6]
    affine[:3, 2], affine[:3, 3] = _even_step(path, slices, normal), slices[0].position_lps_mm

    def read_hu(box: Box) -> np.ndarray:
        first, end, _ = box[2].indices(len(slices))
        _check_rescale_changes(slices[max(first - 1, 0) : end + 1], decode)
        return np.stack([decode(s)[0][box[1], box[0]] for s in slices[box[2]]]).T

    def dicom_slice(k: int) -> tuple[Dataset, int]:
        return decode(slices[k])[1], slices[k].frame

    return Volume(path, (*shape[:2], len(slices)), affine, read_hu, dicom_slice, len(slices) - present)


def _bridged(slices: list[_Slice], normal: np.ndarray) -> list[_Slice]:
    """The slices with each gap filled by copies of the nearer one, unless a tenth of them would be such."""
    gaps = np.diff([one.position_lps_mm @ normal for one in slices])
    steps = np.maximum(np.rint(gaps / max(np.median(gaps), _SAME_POSITION_MM)), 1).astype(int)
    if steps.sum() > 1.1 * len(gaps):
        return slices
    filled = slices[:1]
    for (one, other), count in zip(itertools.pairwise(slices), steps, strict=True):
        between = np.linspace(one.position_lps_mm, other.position_lps_mm, count + 1)[1:-1]
        filled += [replace(one if n < count // 2 else other, position_lps_mm=at) for n, at in enumerate(between)]
        filled.append(other)
    return filled


def _slices_of(file: File, header: Dataset) -> list[_Slice]:
    frames = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]

    def lookup(frame: Dataset, sequence: str) -> Any:
        return group_of(header, sequence, frame)

    slices = []
    for number, frame in enumerate(frames):
        try:
            position = np.array(lookup(frame, "PlanePositionSequence").ImagePositionPatient, float).reshape(3)
            cosines = lookup(frame, "PlaneOrientationSequence").ImageOrientationPatient
            spacing = lookup(frame, "PixelMeasuresSequence").PixelSpacing
            plane = _plane(*map(float, (*cosines, *spacing, header.Rows, header.Columns)))
            np.asarray_chkfinite(position)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"{file}: its position, orientation or pixel spacing is missing or invalid. Export the series again."
            ) from error
        rescale = _to_hounsfield(file, lookup(frame, "PixelValueTransformationSequence"))
        slices.append(_Slice(file, number, position, plane, rescale))
    return slices


def _to_hounsfield(file: File, item: Dataset) -> tuple[float, float] | None:
    unit = text_of(item, "RescaleType").upper()
    if unit not in ("", "HU") and not unit.startswith("HOUN"):
        raise InputError(f"{file}: its RescaleType is {unit}; expected HU. Export the conventional reconstruction.")
    try:
        return rescale_of(item)
    except ValueError as error:
        raise InputError(f"{file}: its Hounsfield units are unknown ({error}). Export the series again.") from error


@lru_cache
def _plane(*numbers: float) -> np.ndarray:
    plane = np.asarray_chkfinite(numbers).reshape(10)
    if min(plane[6:]) <= 0 or not np.isclose(np.linalg.norm(np.cross(plane[:3], plane[3:6])), 1, atol=0.01):
        raise ValueError("a degenerate plane")
    return plane


def _shared_plane(path: Path, slices: list[_Slice]) -> np.ndarray:
    alike = np.isclose([s.plane for s in slices], slices[0].plane, atol=1e-3).all(1)
    if not alike.all():
        raise InputError(
            f"{path}: {slices[alike.argmin()].file.name} and {slices[0].file.name} differ in orientation, "
            "pixel spacing or size; expected one stack of slices. Export a single reconstruction."
        )
    return slices[0].plane


def _slice_decoder() -> Callable[[_Slice], tuple[np.ndarray, Dataset]]:
    """Gives a slice's Hounsfield units and its header, and remembers the last ones for the scan's other nodules."""
    read_file = lru_cache(maxsize=1)(read_whole)  # a multi-frame file is read once for all its frames

    @lru_cache(maxsize=96)
    def decode(wanted: _Slice) -> tuple[np.ndarray, Dataset]:
        dataset = read_file(wanted.file)
        stored = stored_values(wanted.file, dataset, wanted.frame)
        if stored.ndim != 2:
            raise InputError(f"{wanted.file}: is in colour; expected a grey CT slice. Export the series again.")
        with quiet_pydicom():
            hu = modality_values(stored, dataset, wanted.rescale)
            _blank_padding(hu, padding_mask(stored, dataset))
            return hu, dataset[:0x7FE00000]

    return decode


def _blank_padding(hu: np.ndarray, padding: np.ndarray | None) -> None:
    """Make padding air. Headers often claim a value that tissue has, so that must lie round the field of view."""
    if padding is None:
        return
    hu[padding & (hu > _ABOVE_BONE_HU)] = _AIR_HU
    if padding[[0, 0, -1, -1], [0, -1, 0, -1]].all() and hu[0, 0] > _AIR_HU:
        hu[joined_to_border(padding)] = _AIR_HU


def _without_duplicates(
    path: Path, ordered: list[_Slice], decode: Callable[[_Slice], tuple[np.ndarray, Dataset]]
) -> list[_Slice]:
    kept = ordered[:1]
    for following in ordered[1:]:
        if np.linalg.norm(following.position_lps_mm - kept[-1].position_lps_mm) > _SAME_POSITION_MM:
            kept.append(following)
        elif not np.array_equal(decode(following)[0], decode(kept[-1])[0]):
            raise InputError(
                f"{path}: {kept[-1].file.name} and {following.file.name} lie at the same position but differ; "
                "expected one image a position. Export a single phase or reconstruction."
            )
    return kept


def _check_rescale_changes(slices: list[_Slice], decode: Callable[[_Slice], tuple[np.ndarray, Dataset]]) -> None:
    """Slices may each have their own slope and intercept, but then neighbours must still look alike."""
    for one, other in itertools.pairwise(slices):
        if one.rescale != other.rescale and abs(jump := np.mean(decode(other)[0] - decode(one)[0])) > _MOST_JUMP_HU:
            raise InputError(
                f"{other.file}: its slope and intercept {other.rescale} put it {jump:+.0f} HU from {one.file.name}, "
                f"its neighbour, which has {one.rescale}. One of them is wrong; export the series again."
            )


def _even_step(path: Path, slices: list[_Slice], normal: np.ndarray) -> np.ndarray:
    """The vector from one slice to the next. Positions may be off by rounding, and no more."""
    positions = np.array([s.position_lps_mm for s in slices])
    gaps = np.diff(positions @ normal)
    usual = float(np.sort(gaps)[(len(gaps) - 1) // 2])
    tolerance = max(0.11, 0.1 * usual)
    if (odd := np.flatnonzero(np.abs(gaps - usual) > tolerance)).size:
        first, gap = odd[0], gaps[odd[0]]
        if first + 1 in odd and abs(gaps[first + 1] - gap) <= tolerance:
            raise InputError(
                f"{path}: the series has two spacings: {gap:.2f} mm from slice {first + 1} on, and {usual:.2f} mm "
                "elsewhere. Export a reconstruction with one spacing throughout."
            )
        skipped = round(gap / max(usual, _SAME_POSITION_MM)) - 1
        missing = skipped > 0 and abs(gap - (skipped + 1) * usual) <= tolerance * skipped
        cause = "The spacing is uneven"
        if missing:
            cause = "A slice is missing" if skipped == 1 else f"{skipped} slices are missing"
        raise InputError(
            f"{path}: slices {first + 1} and {first + 2} are {gap:.2f} mm apart, the others {usual:.2f} mm. "
            f"{cause}; export the series again."
        )
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    drift = np.linalg.norm(positions - positions[0] - np.arange(len(slices))[:, None] * step, axis=1).max()
    if drift > tolerance or usual < _SAME_POSITION_MM:
        raise InputError(f"{path}: the slices do not form an even, straight stack. Export a single reconstruction.")
    return step
