"""Opening a CT in any supported format."""

from functools import lru_cache
from pathlib import Path

from common.errors import InputError
from common.io.dicom_file import is_dicom
from common.io.dicom_series import read_dicom_series
from common.io.files import change_stamp, files_of
from common.io.volume import Volume
from common.io.volume_file import VOLUME_SUFFIXES, read_volume_file


def open_scan(path: Path, series_uid: str = "") -> Volume:
    """Open a DICOM folder, zip archive or multi-frame file, or a NIfTI, MetaImage or NRRD file.

    The last scan stays open while its files are unchanged, so that its other nodules, and other models, reuse it.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    path = path.parent if path.name.upper() == "DICOMDIR" else path
    return _open(path, series_uid, change_stamp(path))


@lru_cache(maxsize=1)
def _open(path: Path, series_uid: str, _stamp: str) -> Volume:
    dicom_named_img = path.suffix.lower() == ".img" and path.is_file() and len(files_of(path)) == 1 and is_dicom(path)
    if path.is_file() and path.name.lower().endswith(VOLUME_SUFFIXES) and not dicom_named_img:
        return read_volume_file(path)
    return read_dicom_series(path, series_uid)
