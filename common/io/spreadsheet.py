"""The cells of a workbook's first sheet, as text."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
from python_calamine import load_workbook

from common.errors import InputError

SHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def sheet_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Give each row that is not empty, with its number from 1 and without the blank cells at its end."""
    rows = _xlsx_rows(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _other_rows(path)
    try:
        for number, cells in enumerate(rows, 1):
            if filled := [i for i, cell in enumerate(cells) if cell]:
                yield number, cells[: filled[-1] + 1]
    except Exception as error:  # a damaged workbook can fail anywhere in its zip, XML or binary parser
        raise InputError(
            f"{path}: cannot be read as {path.suffix} ({str(error)[:120]}). Save it again, as xlsx or 'CSV UTF-8'."
        ) from error


def _xlsx_rows(path: Path) -> Iterator[list[str]]:
    """openpyxl streams the cells, and knows the leading zeros that a cell shows. calamine does neither."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        sheet: Any = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets[0]
        sheet.reset_dimensions()  # the size that the file states is often stale
        for row in sheet.iter_rows():
            yield ["" if cell.value is None else _text(cell.value, cell.number_format) for cell in row]


def _other_rows(path: Path) -> Iterator[list[str]]:
    with load_workbook(path) as book:
        for row in book.get_sheet_by_index(0, load_merged_cells=False).iter_rows():
            yield [_text(value) for value in row]


def _text(value: Any, number_format: str = "") -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", number_format or ""):
        return str(value).zfill(len(number_format))  # an id shown with leading zeros
    return str(value).strip()
