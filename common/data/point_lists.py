"""Lists of cases that other tools write as JSON."""

from pathlib import Path
from typing import Any

from common.errors import InputError
from common.io.table import Row, Table

_SECTIONS = {"training": "train", "validation": "validation", "test": "test", "testing": "test"}


def table_from_json(path: Path, content: Any, frame: str) -> Table:
    """A MONAI datalist, or the output of the model zoo's lung_nodule_ct_detection bundle."""
    if isinstance(content, dict) and "markups" in content:
        raise InputError(f"{path}: a markups file does not name its scan. Run: screening predict BUNDLE SCAN --at FILE")
    if isinstance(content, dict):
        sections = {name: content[name] for name in _SECTIONS if content.get(name)}
        content = [
            {**_as_item(item), **({"split": _SECTIONS[name]} if "validation" in sections else {})}
            for name, items in sections.items()
            for item in items
        ]
    items = [_as_item(item) for item in content] if isinstance(content, list) else []
    if not items or not all("image" in item for item in items):
        raise InputError(f"{path}: expected a list of objects that each have an 'image', or a MONAI datalist.")
    if all("box" in item for item in items):
        if frame.lower() != "lps":
            raise InputError(f"{path}: the detector's boxes are in LPS millimetres. Leave the frame option out.")
        items = [nodule for item in items for nodule in _detections(path, item)]
    return as_table(items)


def _as_item(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"image": item}


def as_table(items: list[dict[str, Any]]) -> Table:
    columns = list(dict.fromkeys(key for item in items for key in item))
    cells = ({c: "" if item.get(c) is None else str(item[c]) for c in columns} for item in items)
    return Table(columns, [Row(number, row) for number, row in enumerate(cells, 1)])


def _detections(path: Path, item: dict[str, Any]) -> list[dict[str, Any]]:
    """The detector's own `label` is its class "nodule", not a diagnosis, so it is dropped."""
    try:
        scores = item.get("label_scores") or [None] * len(item["box"])
        return [
            {"image": item["image"], "coordX": x, "coordY": y, "coordZ": z, "detection_score": score}
            for (x, y, z, _, _, _), score in zip(item["box"], scores, strict=True)
        ]
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: each box must be [x, y, z, width, height, depth], with one score each.") from error


def points_from_markups(path: Path, content: Any) -> list[dict[str, Any]]:
    """The placed control points of a 3D Slicer point list (.mrk.json), in LPS millimetres."""
    points = []
    try:
        for markup in content["markups"]:
            if markup["type"] != "Fiducial":
                raise InputError(f"{path}: holds a {markup['type']}; expected a point list. Place one point a nodule.")
            sign = {"LPS": 1, "RAS": -1}[markup["coordinateSystem"]]
            for point in markup.get("controlPoints", []):
                if point.get("positionStatus", "defined") == "defined":
                    x, y, z = point["position"]
                    points.append({"name": point.get("label"), "coordX": sign * x, "coordY": sign * y, "coordZ": z})
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is not a 3D Slicer markups file with LPS or RAS positions.") from error
    if not points:
        raise InputError(f"{path}: holds no placed point.")
    return points
