"""Whatever a user points `predict` at, as a manifest."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.data.manifest import POINT_COLUMNS, Manifest, manifest_from_table, read_manifest
from common.data.point_lists import as_table, points_from_markups
from common.data.task import Task
from common.errors import InputError
from common.io.dicom_pixels import is_dicom
from common.io.files import files_under
from common.io.image import IMAGE_SUFFIXES
from common.io.table import TABLE_SUFFIXES, parse_number

Point = str | Path | Sequence[float]
_OTHER_PICTURES = frozenset({".bmp", ".gif", ".heic", ".jp2", ".pgm", ".ppm", ".webp"})  # get an error row


def cases_from(
    source: Path, task: Task, at: Sequence[Point] = (), frame: str = "lps", series_uid: str = ""
) -> Manifest:
    """A manifest; or a CT with points, each "x,y,z", three numbers or a markups file; or a 2D image or folder."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if source.is_file() and source.suffix.lower() in (*TABLE_SUFFIXES, ".json"):
        if at or series_uid:
            raise InputError(f"{source}: a manifest has its own points and series. Leave out --at and --series.")
        return read_manifest(source, task, frame)
    if task.needs_point:
        if not at:
            raise InputError(f"{source}: say where the nodule is, with --at X,Y,Z in LPS millimetres.")
        scan = {"image": source} | ({"series_uid": series_uid} if series_uid else {})
        items = [scan | point for given in at for point in _points(given, frame)]
    elif at or series_uid:
        raise InputError("This bundle scores whole images. Leave out --at and --series.")
    else:
        items = [{"image": image} for image in (images_under(source) if source.is_dir() else [source])]
    return manifest_from_table(source, as_table(items), task, frame, Path())


def images_under(folder: Path) -> list[Path]:
    return [
        path
        for path in files_under(folder)
        if path.name.upper() != "DICOMDIR"
        and (path.suffix.lower() in IMAGE_SUFFIXES | _OTHER_PICTURES or is_dicom(path))
    ]


def _points(given: Point, frame: str) -> list[dict[str, Any]]:
    if isinstance(given, str | Path) and str(given).lower().endswith(".json"):
        if frame.lower() != "lps":
            raise InputError(f"{given}: a markups file states its own frame. Leave the frame option out.")
        try:
            return points_from_markups(Path(given), json.loads(Path(given).read_text("utf-8-sig")))
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{given}: is not valid JSON ({error}).") from error
    parts = str(given).strip("()[] ").split(",") if isinstance(given, str | Path) else given
    try:
        return [dict(zip(POINT_COLUMNS, (parse_number(str(part).strip()) for part in parts), strict=True))]
    except ValueError as error:
        raise InputError(f"'{given}' is not a point; expected three numbers, such as 56.2,86.4,-115.9.") from error
