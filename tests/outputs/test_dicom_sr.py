import re
import shutil
import subprocess

import pydicom
import pytest

from common import api
from common.demo.mammogram import synthetic_mammogram
from common.demo.phantom import SPICULATED_LPS_MM, dicom_slices, write_slices
from common.errors import InputError
from tests.samples import dicom_image, read_csv, retina

pytestmark = pytest.mark.skipif(
    not (shutil.which("dsrdump") and shutil.which("dciodvfy")), reason="needs DCMTK and dicom3tools"
)


def checked_report(folder):
    """The row, the report, and DCMTK's reading of it, once dicom3tools has found no error."""
    (row,) = read_csv(folder / "predictions.csv")
    path = folder / row["dicom_sr"]
    verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert "Comprehensive3DSR" in verdict and not re.findall("^Error.*", verdict, re.MULTILINE)
    dump = subprocess.run(
        ["dsrdump", "+Pl", "+Pu", "+Pc", "+Pt", path], capture_output=True, text=True, check=True
    ).stdout
    assert all(text in dump for text in ("TID 1500", "UNVERIFIED", "For research only", "Algorithm Version"))
    return row, pydicom.dcmread(path), dump


def measurement(dump, code):
    return float(re.search(rf'NUM:\({code},99SCREENING,"[^"]*"\)="([^"]+)"', dump)[1])


@pytest.mark.parametrize("anonymised", [False, True])
def test_a_nodule_report(phantom, tmp_path, anonymised):
    slices = dicom_slices(phantom)
    for data in slices:
        data.SpecificCharacterSet, data.PatientName = "ISO_IR 100", "Müller^Test"
        if anonymised:
            del data.PatientName, data.PatientID, data.FrameOfReferenceUID
    api.predict("cnn_elm", write_slices(slices, tmp_path / "in"), tmp_path, at=[SPICULATED_LPS_MM], dicom_sr=True)
    row, report, dump = checked_report(tmp_path)
    assert measurement(dump, "P_MALIGNANT") == pytest.approx(float(row["p_malignant"]))
    assert (report.StudyInstanceUID, report.PatientName) == (
        slices[0].StudyInstanceUID,
        "" if anonymised else "Müller^Test",
    )
    assert slices[19].SOPInstanceUID in dump and row["prediction"].upper() in dump and "cnn_elm" in dump
    position = [float(v) for v in re.search(r"\(POINT,(?:\"[\d.]+\",)?([-\d./]+)\)", dump)[1].split("/")]
    assert position == pytest.approx([192 / 0.9 + 0.5, 124 / 0.9 + 0.5] if anonymised else SPICULATED_LPS_MM)


@pytest.mark.parametrize("name", ["retinopathy", "mammogram"])
def test_an_image_report(tmp_path, name):
    source = (
        dicom_image(retina(), "OP", "RGB", 8) if name == "retinopathy" else dicom_image(synthetic_mammogram(), bits=8)
    )
    api.predict(name, write_slices([source], tmp_path / "in"), tmp_path, dicom_sr=True)
    row, _, dump = checked_report(tmp_path)
    column = "p_referable" if name == "retinopathy" else "p_malignant"
    assert measurement(dump, column.upper()) == pytest.approx(float(row[column])) and source.SOPInstanceUID in dump


def test_other_formats_are_refused_before_any_work(nodule_set, tmp_path):
    with pytest.raises(InputError, match="needs DICOM input"):
        api.predict("cnn_elm", nodule_set, tmp_path, dicom_sr=True)
