"""Data sets of 2D images: APTOS 2019, INbreast, and one folder a class."""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from common.data.importers.imported import Imported, the_file
from common.data.importers.joining import join, read_columns
from common.data.importers.repeats import group_repeats
from common.data.sources import images_under
from common.errors import InputError
from common.io.dicom_file import is_dicom, quiet_pydicom, read_header, text_of
from common.io.files import files_under
from common.io.spreadsheet import SHEET_SUFFIXES

_INBREAST_NAME = re.compile(r"(\d+)_([0-9a-f]+)_MG_([LR])_([A-Z]+)", re.IGNORECASE)


def import_aptos(folder: Path) -> Imported:
    imported, images = Imported(), defaultdict(list)
    for path in images_under(folder):
        images[path.stem.casefold()].append(path)
    table = read_columns(the_file(folder, "train.csv"), "id_code", "diagnosis")
    for row, image in join(table, "id_code", "diagnosis", images, imported):
        if grade := re.fullmatch(r"([0-4])([.,]0+)?", row.cells["diagnosis"]):
            imported.rows.append({"image": image, "label": int(grade[1])})
        else:
            imported.left_out.append((image.name, f"'{row.cells['diagnosis']}' is not a grade from 0 to 4"))
    group_repeats(imported)
    return imported


def import_inbreast(folder: Path) -> Imported:
    """The patient is the second field of the file name: the table's own ids were removed."""
    imported, images, fields = Imported(), defaultdict(list), {}
    for path in images_under(folder):
        if named := _INBREAST_NAME.match(path.name):
            images[named[1]].append(path)
            fields[path] = named
        else:
            imported.left_out.append((path.name, "not named as INbreast's images are"))
    table = read_columns(_inbreast_table(folder), "File Name", "Bi-Rads")
    for row, image in join(table, "File Name", "Bi-Rads", images, imported):
        birads = re.sub(r"\s|[.,]0$", "", row.cells["Bi-Rads"]).lower()
        if re.fullmatch(r"[1-6]|4[abc]", birads):
            _, patient, side, view = fields[image].groups()
            label = int(birads[0] >= "4")
            imported.rows.append(
                {
                    "image": image,
                    "label": label,
                    "patient_id": patient,
                    "birads": birads,
                    "laterality": side,
                    "view": view,
                }
            )
        else:
            imported.left_out.append((image.name, f"'{birads}' is not a BI-RADS category from 1 to 6"))
    return imported


def _inbreast_table(folder: Path) -> Path:
    tables = [path for path in files_under(folder) if path.suffix.lower() in (".csv", *SHEET_SUFFIXES)]
    return tables[0] if len(tables) == 1 else the_file(folder, "INbreast.csv", "INbreast.xlsx", "INbreast.xls")


def import_folders(folder: Path, patient_pattern: str | None = None) -> Imported:
    """A folder's name is its images' label.

    Args:
        patient_pattern: a regular expression whose first group, in an image's path below its class, is the patient.
    """
    try:
        pattern = re.compile(patient_pattern) if patient_pattern else None
    except re.error as error:
        raise InputError(f"'{patient_pattern}' is not a regular expression ({error}).") from error
    imported, images = Imported(), set(images_under(folder))
    _refuse_slices(folder, images)
    for path in files_under(folder, dangling=True):
        label, *below = path.relative_to(folder).parts
        patient = pattern.search("/".join(below)) if pattern else None
        if path not in images or not below:
            imported.left_out.append((str(path), "not in a class's folder" if path in images else "not an image"))
        elif pattern and not patient:
            imported.left_out.append((str(path), "its path does not match the patient pattern"))
        else:
            named = {"patient_id": patient[min(1, patient.re.groups)]} if patient else {}
            imported.rows.append({"image": path, "label": label, **named})
    group_repeats(imported)
    if not pattern:
        imported.notes.append(
            "No patients are known. If one has several images, pass --patient-pattern, or splits leak."
        )
    return imported


def _refuse_slices(folder: Path, images: set[Path]) -> None:
    """A scan's slices would each count as a patient, and so land in every split."""
    for path in sorted(path for path in images if path.exists() and is_dicom(path)):
        modality = ""
        with suppress(InputError), quiet_pydicom():  # a damaged file is listed later, with the others left out
            modality = text_of(read_header(path, ["Modality"]), "Modality")
        if modality in ("CT", "MR", "PT", "NM"):
            raise InputError(
                f"{folder}: holds slices of a scan, such as {path.name} (modality {modality}); expected photographs "
                "or mammograms. For nodules, use `import lidc`, or write a manifest with a point for each."
            )
