"""NIfTI, MetaImage and NRRD volumes."""

import zlib
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from common.errors import InputError
from common.io.volume import Volume, check_voxel_count

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr")
_DAMAGE = (
    RuntimeError,
    EOFError,
    OSError,
    zlib.error,
    nib.filebasedimages.ImageFileError,
    nib.spatialimages.HeaderDataError,
)


def read_volume_file(path: Path) -> Volume:
    try:
        voxels, index_to_lps = _read_nifti(path) if path.name.lower().endswith((".nii", ".nii.gz")) else _read_itk(path)
    except _DAMAGE as error:
        raise InputError(f"{path}: the file is damaged or incomplete. Export it again.") from error
    return Volume(path, voxels.shape, index_to_lps, lambda box: np.array(voxels[box], np.float32))


def _check_header(path: Path, shape: tuple[int, ...], grey: bool, oriented: bool) -> None:
    if len(shape) < 3 or any(n > 1 for n in shape[3:]) or not grey:
        found = f"its size is {shape}" if grey else "it has several values a voxel"
        raise InputError(f"{path}: {found}; expected one 3D CT volume. Export a single series.")
    check_voxel_count(path, shape)
    if not oriented:
        raise InputError(
            f"{path}: its header gives no orientation, so a point cannot be placed in it. "
            "Convert it again from the DICOM series."
        )


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Not through ITK, which silently drops gantry tilt, turns NaN into 0 and fills a truncated file with zeros."""
    image: Any = nib.load(path, mmap=False)
    oriented = (image.header["qform_code"] or image.header["sform_code"]) and abs(np.linalg.det(image.affine)) > 0
    _check_header(path, image.shape, image.get_data_dtype().kind in "iuf", oriented)
    mm = {1: 1000, 3: 0.001}.get(int(image.header["xyzt_units"]) % 8, 1)
    return np.asarray(image.dataobj).reshape(image.shape[:3], order="F"), np.diag([-mm, -mm, mm, 1]) @ image.affine


def _read_itk(path: Path) -> tuple[np.ndarray, np.ndarray]:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    oriented = path.suffix.lower() in (".mha", ".mhd") or reader.HasMetaDataKey("NRRD_space")
    _check_header(path, reader.GetSize(), reader.GetNumberOfComponents() == 1, oriented)
    image = reader.Execute()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing())[:3, :3]
    affine[:3, 3] = image.GetOrigin()[:3]
    return sitk.GetArrayFromImage(image).T.reshape(image.GetSize()[:3], order="F"), affine
