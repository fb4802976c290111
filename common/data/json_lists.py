"""Lists of cases that other tools write as JSON."""

from pathlib import Path
from typing import Any

from common.errors import InputError
from common.io.files import read_json
from common.io.table import Row, Table

MIN_DETECTION_SCORE = 0.5
_SECTIONS = {"training": "train", "train": "train"} | dict.fromkeys(("validation", "val", "valid"), "validation")
_SECTIONS |= {"test": "test", "testing": "test"}


def read_json_table(path: Path, frame: str, min_detection_score: float) -> Table:
    """Read a MONAI datalist, or the output of the model zoo's lung_nodule_ct_detection bundle."""
    content = read_json(path)
    if isinstance(content, dict) and "markups" in content:
        raise InputError(f"{path}: a markups file does not name its scan. Run: screening predict BUNDLE SCAN --at FILE")
    if isinstance(content, dict):
        sections = {name: items for name, items in content.items() if _lists_cases(name, items)}
        splits = {name: _SECTIONS.get(name.lower(), name) for name in sections}
        content = [
            {**_as_item(item), **({"split": splits[name]} if "validation" in splits.values() else {})}
            for name in sorted(sections, key=lambda name: [*_SECTIONS.values(), splits[name]].index(splits[name]))
            for item in sections[name]
        ]
    items = [_as_item(item) for item in content] if isinstance(content, list) else []
    if not items or not all("image" in item for item in items):
        raise InputError(f"{path}: expected a list of objects that each have an 'image', or a MONAI datalist.")
    if not all("box" in item for item in items):
        return as_table(items)
    if frame.lower() == "voxel":
        raise InputError(f"{path}: the detector's boxes are in millimetres. Pass --frame lps or --frame ras.")
    if not 0 <= min_detection_score <= 1:
        raise InputError(f"The lowest detection score must be from 0 to 1, got {min_detection_score:g}.")
    found = [row for item in items for row in _detections(path, item, min_detection_score)]
    table = as_table([cells for cells, _ in found])
    rows = [Row(row.line, row.cells, why, skipped=bool(why)) for row, (_, why) in zip(table.rows, found, strict=True)]
    return Table(table.columns, rows)


def _lists_cases(name: str, items: Any) -> bool:
    if not isinstance(items, list) or not items:
        return False
    return name.lower() in _SECTIONS or any(isinstance(item, dict) and "image" in item for item in items)


def _as_item(item: Any) -> dict[str, Any]:
    return item if isinstance(item, dict) else {"image": item}


def as_table(items: list[dict[str, Any]]) -> Table:
    columns = list(dict.fromkeys(key for item in items for key in item))
    cells = ({c: "" if item.get(c) is None else str(item[c]) for c in columns} for item in items)
    return Table(columns, [Row(number, row) for number, row in enumerate(cells, 1)])


def _detections(path: Path, item: dict[str, Any], lowest: float) -> list[tuple[dict[str, Any], str]]:
    """A scan's rows, each with any reason to skip it. The detector's `label` is its class "nodule", and is dropped."""
    columns = ("image", "coordX", "coordY", "coordZ", "detection_score", "detection_size_mm")
    if not item["box"]:
        return [(dict.fromkeys(columns) | {"image": item["image"]}, "The detector gave no box for this scan.")]
    rows = []
    try:
        scores = item.get("label_scores") or [None] * len(item["box"])
        for (x, y, z, width, height, depth), score in zip(item["box"], scores, strict=True):
            cells = (item["image"], x, y, z, score, round((width + height + depth) / 3, 2))
            weak = score is not None and score < lowest
            why = f"The detector's score is below {lowest:g}. Lower --min-detection-score to score this box."
            rows.append((dict(zip(columns, cells, strict=True)), why if weak else ""))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: each box must be [x, y, z, width, height, depth], with one score each.") from error
    return rows
