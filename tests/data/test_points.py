"""Points from 3D Slicer and from the model zoo's detector."""

import json

import pytest

from common import api
from common.data import Task
from common.data.sources import cases_from
from common.demo.phantom import SPICULATED_LPS_MM
from common.errors import InputError
from tests.samples import read_csv

TASK = Task(["benign", "malignant"], needs_point=True)


def markups(position, **fields):
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": [{"position": position}], **fields}]})


def fcsv(system, position):
    header = f"# Markups fiducial file version = 4.11\n# CoordinateSystem = {system}\n# columns = id,x,y,z\n"
    return f"{header}1,{position},0,0,0,1,1,1,0,F-1,,\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.mrk.json", markups([10, -20, 30])),
        ("a.mrk.json", markups([-10, 20, 30], coordinateSystem="RAS")),
        ("a.mrk.json", markups([10000, -20000, 30000], coordinateUnits="um")),
        ("a.mrk.json", markups([1, -2, 3], coordinateUnits=["cm", "UCUM", "centimeter"])),
        ("a.fcsv", fcsv("LPS", "10,-20,30")),
        ("a.fcsv", fcsv("0", "-10,20,30")),
    ],
)
def test_slicer_points(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (case,) = cases_from(tmp_path, TASK, [tmp_path / name]).cases
    assert case.point == pytest.approx((10, -20, 30))


@pytest.mark.parametrize("depth", [500, 200_000])
def test_deep_json_is_bad_input(tmp_path, depth):
    (tmp_path / "a.json").write_text("[" * depth + "]" * depth)
    for source, at in ((tmp_path / "a.json", []), (tmp_path, [tmp_path / "a.json"])):
        with pytest.raises(InputError, match=r"a\.json"):
            cases_from(source, TASK, at)


def detections(tmp_path, scan, centre):
    found = {"image": str(scan), "box": [[*centre, 20, 20, 20], [*centre, 4, 4, 4]], "label_scores": [0.97, 0.02]}
    (tmp_path / "boxes.json").write_text(json.dumps([found, {"image": "clear.nii", "box": [], "label_scores": []}]))
    return tmp_path / "boxes.json"


def test_every_detection_and_scan_has_a_row_but_weak_boxes_have_no_score(phantom_dicom, tmp_path, screening):
    boxes = detections(tmp_path, phantom_dicom, SPICULATED_LPS_MM)
    for options, statuses in (([], "ok skipped skipped"), (["--min-detection-score", 0], "ok ok skipped")):
        status, printed = screening("predict", "cnn_elm", boxes, "--output", tmp_path / "out", *options)
        rows = read_csv(tmp_path / "out/predictions.csv")
        assert status == 0 and [row["status"] for row in rows] == statuses.split() and "skipped" in printed
    assert (rows[2]["image"], rows[2]["prediction"]) == ("clear.nii", "") and "no box" in rows[2]["message"]


def test_boxes_in_ras_are_not_scored_in_the_other_lung(phantom_dicom, tmp_path):
    boxes = detections(tmp_path, phantom_dicom, (-52, -14, -96))
    assert "--frame ras" in api.predict("cnn_elm", boxes, tmp_path / "a").messages[0]
    assert api.predict("cnn_elm", boxes, tmp_path / "b", frame="ras").row(0)["prediction"] == "malignant"
