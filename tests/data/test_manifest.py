import json

import openpyxl
import pytest

from common.data import Targets, Task, read_manifest
from common.data.sources import cases_from
from common.errors import InputError
from common.io.table import write_table
from tests.samples import read_csv

TASK = Task(["benign", "malignant"], needs_point=True)
HEADER = "image,patient_id,coordX,coordY,coordZ,label"


def cases(tmp_path, text, name="m.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read_manifest(tmp_path / name, TASK, labelled=True).cases


def assert_is_the_case(case, tmp_path):
    assert (case.image, case.groups, case.point) == (tmp_path / "扫描/a.nii", ("007",), (1.5, -2, 300))
    assert (case.label, case.problem) == (1, "")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n扫描/a.nii,007,1.5,-2,300,1\n",
        "\ufeffIMAGE;Patient ID;COORDX;coordy;coord_z;Label\r\n扫描\\a.nii;007;1,500;-2;300;Malignant\r\n",
        f'Nodules; export of May\n,,,\n{HEADER},,\n\n 扫描/a.nii , 007,"1,5",\N{MINUS SIGN}2,3e2,1.0,,\n,,,,,\n',
        f"{HEADER}\n扫描/a.nii,007,1.5,-2,300,1".replace(",", "\t"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (case,) = cases(tmp_path, text)
    assert_is_the_case(case, tmp_path)


def test_xlsx_and_datalist(tmp_path):
    book, values = openpyxl.Workbook(), ["扫描/a.nii", 7, 1.5, -2, 300, 1]
    for row in (["Title"], [], HEADER.split(","), values):
        book.active.append(row)
    book.active["B4"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    assert_is_the_case(read_manifest(tmp_path / "m.xlsx", TASK, labelled=True).cases[0], tmp_path)
    item = dict(zip(HEADER.split(","), values, strict=True)) | {"patient_id": "007"}
    first, second = cases(tmp_path, json.dumps({"training": [item], "validation": [item]}), "m.json")
    assert_is_the_case(first, tmp_path)
    assert (first.cells["split"], second.cells["split"]) == ("train", "validation")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ('a,1,"1,234",2,3,1', "decimals or thousands"),
        ("a,1,1,5,2,3,1", "7 cells under 6 headers"),
        ("a,1,nan,2,3,1", "coordX: 'nan' is not a number"),
        ("a,1,1,2,,1", "coordZ: it is blank"),
        ("a,1,1,2,3,-1", "label: '-1' is not one of 0 or benign"),
        (",1,1,2,3,1", "image: it is blank"),
    ],
)
def test_a_bad_row_names_its_cause(tmp_path, row, problem):
    assert problem in cases(tmp_path, f"{HEADER}\n{row}\n")[0].problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na,1", "no row names a column 'image'"),
        (f"{HEADER},LABEL\na", "more than one column"),
        (f'{HEADER}\n"a,1\nb', "quotation"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        cases(tmp_path, text)


def test_formulas_are_written_as_text_and_read_back_as_typed(tmp_path):
    write_table(tmp_path / "t.csv", ["image", "x"], [{"image": "=cmd|a", "x": "-1.5"}])
    assert read_csv(tmp_path / "t.csv") == [{"image": "'=cmd|a", "x": "-1.5"}]
    assert read_manifest(tmp_path / "t.csv", Task(["a", "b"])).cases[0].image.name == "=cmd|a"


def test_detector_output_and_slicer_markups(tmp_path):
    detections = [{"image": "a.nii", "box": [[1, 2, 3, 9, 9, 9]], "label": [0], "label_scores": [0.9]}]
    (case,) = cases(tmp_path, json.dumps(detections), "d.json")
    assert (case.point, case.label, case.cells["detection_score"]) == ((1, 2, 3), None, "0.9")
    points = [{"label": "F-1", "position": [1, 2, 3]}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    markups = {"markups": [{"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}]}
    (tmp_path / "p.mrk.json").write_text(json.dumps(markups))
    (case,) = cases_from(tmp_path, TASK, [tmp_path / "p.mrk.json"]).cases
    assert case.point == (-1, -2, 3)


def test_ratings_make_soft_targets_unless_the_label_contradicts_them(tmp_path):
    rated, blank, proven = cases(
        tmp_path, f"{HEADER},malignancy_ratings\na,1,0,0,0,1,5 4\na,1,0,0,0,,2 4\na,1,0,0,0,0,5\n"
    )
    soft = Targets(use_ratings=True)
    assert [soft.distribution(case, 2)[1] for case in (rated, blank, proven)] == pytest.approx([0.95, 0.5, 0])
    assert Targets().distribution(blank, 2) is None
    assert Targets(uncertain_is_malignant=True).label(blank) == 1


def test_no_section_of_a_datalist_is_lost(tmp_path):
    item = {"image": "a.nii", "coordX": 0, "coordY": 0, "coordZ": 0}
    content = {"labels": ["a", "b"], "holdout": [item], "val": [item], "training": [item]}
    found = cases(tmp_path, json.dumps(content), "m.json")
    assert [case.cells["split"] for case in found] == ["train", "validation", "holdout"]
