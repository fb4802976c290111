"""Spreadsheets and text as Excel and LibreOffice save them."""

import re
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

from common.errors import InputError
from common.io.table import read_table

ROWS = [["image", "patient_id"], ["a.png", "Zoë"], ["b.png", "7"], ["c.png", "€"]]
SHEETS = Path(__file__).parent / "sheets"


def cells(path):
    return [list(row.cells.values())[:2] for row in read_table(path, "image").rows]


def workbook(path, **more):
    book = openpyxl.Workbook()
    for row in ROWS:
        book.active.append(row)
    for name, value in more.items():
        book.active[name] = value
    book.save(path)
    return path


def test_a_stale_dimension_loses_no_row(tmp_path):
    with zipfile.ZipFile(workbook(tmp_path / "a.xlsx")) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<dimension ref="A1:B4"', b'<dimension ref="A1:A2"', old.read(name)))
    assert cells(tmp_path / "b.xlsx") == ROWS[1:]


def test_a_cell_in_the_far_corner_takes_little_memory(tmp_path):
    path = workbook(tmp_path / "a.xlsx", XFD100000="note")
    tracemalloc.start()
    found = cells(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[:3] == ROWS[1:] and peak < 50e6


@pytest.mark.parametrize("name", ["cases.xls", "cases.ods"])
def test_older_and_open_formats(name):
    """Both have an empty first row, a title, and then ROWS, with 7 as a number."""
    assert cells(SHEETS / name) == ROWS[1:]
    assert [row.line for row in read_table(SHEETS / name, "image").rows] == [4, 5, 6]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_encodings_that_excel_writes(tmp_path, encoding, separator):
    (tmp_path / "a.txt").write_bytes("\r\n".join(map(separator.join, ROWS)).encode(encoding))
    assert cells(tmp_path / "a.txt") == ROWS[1:]


@pytest.mark.parametrize("name", ["a.xlsx", "a.xls", "a.ods"])
def test_a_damaged_workbook_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(workbook(tmp_path / "whole.xlsx").read_bytes()[:900])
    with pytest.raises(InputError, match=f"{name}: cannot be read"):
        read_table(tmp_path / name, "image")


@pytest.mark.parametrize("notes", [('"', '"', "c"), ('"big', "b", 'about 1"')])
def test_stray_quotation_marks_do_not_swallow_rows(tmp_path, notes):
    (tmp_path / "a.csv").write_text("image,label,note\n" + "".join(f"{i}.png,0,{n}\n" for i, n in enumerate(notes)))
    with pytest.raises(InputError, match="quotation"):
        read_table(tmp_path / "a.csv", "image")
    (tmp_path / "a.csv").write_text('image,label,note\na.png,0,"small, round\nand smooth"\n')
    assert cells(tmp_path / "a.csv") == [["a.png", "0"]]


def test_a_hidden_sheet_is_passed_over_and_an_uncalculated_formula_is_refused(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx"))
    book.create_sheet("Old", 0).sheet_state = "hidden"
    book.active = 1
    book.save(tmp_path / "a.xlsx")
    assert cells(tmp_path / "a.xlsx") == ROWS[1:]
    with pytest.raises(InputError, match="formula in A5"):
        cells(workbook(tmp_path / "b.xlsx", A5='="d"&".png"'))
