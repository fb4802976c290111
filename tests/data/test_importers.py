import ntpath
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.uid import ImplicitVRLittleEndian

from common.data.importers import imported
from common.data.importers.repeats import similar_groups
from common.demo.mammogram import synthetic_mammogram
from common.demo.phantom import Phantom, dicom_slices, write_slices
from tests.samples import dicom_image, read_csv, retina, write_nifti

AFFINE = np.array([[0.5, 0, 0, -10], [0, 0.5, 0, 20], [0, 0, 2, -100], [0, 0, 0, 1]])
HU = np.full((100, 100, 6), -900, np.int16)


def mark(column, row, rating):
    edges = "".join(
        f"<edgeMap><xCoord>{column + x}</xCoord><yCoord>{row + y}</yCoord></edgeMap>"
        for x, y in [(-8, 0), (0, 4), (8, 0), (0, -4)]
    )
    rated = (
        f"<characteristics><malignancy>{rating}</malignancy><texture>5</texture></characteristics>" if rating else ""
    )
    roi = f"<roi><imageZposition>-96.0</imageZposition><inclusion>TRUE</inclusion>{edges}</roi>"
    return f"<unblindedReadNodule>{rated}{roi}</unblindedReadNodule>"


def write_xml(path, uid):
    """Three readers on one nodule; the first also has a touching second one and an unrated mark."""
    readers = [mark(20, 20, 4) + mark(32, 20, 3) + mark(80, 80, None), mark(21, 20, 4), mark(19, 20, 1)]
    sessions = "".join(f"<readingSession>{marks}</readingSession>" for marks in readers)
    header = f"<ResponseHeader><SeriesInstanceUid>{uid}</SeriesInstanceUid></ResponseHeader>"
    path.write_text(f'<LidcReadMessage xmlns="http://www.nih.gov">{header}{sessions}</LidcReadMessage>')


def values(row, *columns):
    return [row[column] for column in columns]


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ([], ["", ""]),
        (["--label-rule", "median", "--min-readers", 2], ["1"]),
        (["--label-rule", "uncertain-malignant"], ["1", "1"]),
    ],
)
def test_lidc_groups_marks_into_nodules(tmp_path, screening, options, labels):
    slices = dicom_slices(Phantom(HU, AFFINE))
    write_xml(write_slices(slices, tmp_path / "in/a") / "1.xml", slices[0].SeriesInstanceUID)
    write_slices(dicom_slices(Phantom(HU, AFFINE)), tmp_path / "in/b")
    status, printed = screening("import", "lidc", tmp_path / "in", "--output", tmp_path / "m.csv", *options)
    rows = read_csv(tmp_path / "m.csv")
    assert (status, [row["label"] for row in rows]) == (0, labels)
    assert values(rows[0], "image", "coordX", "coordY", "coordZ", "diameter_mm") == [
        "in/a",
        "0.0",
        "30.0",
        "-96.0",
        "8.0",
    ]
    assert rows[0]["malignancy_ratings"] == "4 4 1"
    assert values(rows[0], "texture_ratings", "margin_ratings") == ["5 5 5", ""]
    mask = sitk.ReadImage(tmp_path / rows[0]["mask"])
    along_x = [mask[mask.TransformPhysicalPointToIndex((x, 30, -96))] for x in (-4.5, -3.5, 0, 3.5, 4.5)]
    assert along_x[::2] == [0, 3, 0] and {along_x[1], along_x[3]} <= {1, 2}
    assert "no XML for this series" in printed and "1 marks: below 3 mm" in printed
    assert screening("import", "lidc", tmp_path / "in", "--output", tmp_path / "m.csv")[0] == 2


def test_lidc_gives_the_real_series_its_known_nodule(real_data, real_scan, tmp_path, screening):
    screening("import", "lidc", real_scan, "--output", tmp_path / "m.csv")
    (found,), (known,) = read_csv(tmp_path / "m.csv"), read_csv(real_scan.parent / "labels.csv")
    for column in ("coordX", "coordY", "coordZ", "diameter_mm"):
        assert float(found[column]) == pytest.approx(float(known[column]), abs=1)
    assert values(found, "patient_id", "malignancy_ratings", "label") == values(
        known, "patient_id", "malignancy_ratings", "label"
    )
    drawn = sitk.ReadImage(tmp_path / found["mask"])
    slab = sitk.ReadImage(real_data / "lidc/slabs/masks/LIDC-IDRI-0001_n01.nii.gz")
    assert sitk.GetArrayFromImage(drawn).sum() == pytest.approx(sitk.GetArrayFromImage(slab).sum(), rel=0.02)


def test_luna16_joins_ratings_and_keeps_the_subset(tmp_path, screening):
    for folder in ("subset7", "seg-lungs-LUNA16"):
        (tmp_path / folder).mkdir()
        sitk.WriteImage(sitk.ReadImage(write_nifti(tmp_path / "a.nii", HU, AFFINE)), tmp_path / folder / "1.2.3.mhd")
    write_xml(tmp_path / "1.xml", "1.2.3")
    rows = ["seriesuid,coordX,coordY,coordZ,diameter_mm", "1.2.3,0.4,30,-96,7", "1.2.3,30,60,-96,5", "9.9,0,0,0,5"]
    (tmp_path / "annotations.csv").write_text("\n".join(rows))
    (tmp_path / "evaluationScript/annotations").mkdir(parents=True)
    (tmp_path / "evaluationScript/annotations/annotations.csv").write_text(rows[0])
    (tmp_path / "tcia.csv").write_text("Series UID,Subject ID\n1.2.3,LIDC-IDRI-0042\n")
    _, printed = screening(
        "import", "luna16", tmp_path, "--output", tmp_path / "m.csv", "--patients", tmp_path / "tcia.csv"
    )
    (row,) = read_csv(tmp_path / "m.csv")
    assert values(row, "image", "patient_id", "coordX", "luna16_subset") == [
        "subset7/1.2.3.mhd",
        "LIDC-IDRI-0042",
        "0.4",
        "7",
    ]
    assert row["malignancy_ratings"] == "4 4 1"
    assert sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / row["mask"])).max() == 3
    assert "no reader's mark lies there" in printed and "in no subset folder" in printed


def test_aptos_groups_repeats_and_lists_what_is_missing(tmp_path, screening):
    (tmp_path / "train_images").mkdir()
    for name, pixels in {"a.png": retina(), "b.jpg": retina(250), "c.png": np.rot90(retina())}.items():
        Image.fromarray(pixels).save(tmp_path / "train_images" / name)
    (tmp_path / "train.csv").write_text("id_code,diagnosis\na,0\nb,2\nc,4\nd,1\n")
    _, printed = screening("import", "aptos", tmp_path, "--output", tmp_path / "m.csv")
    assert [values(row, "label", "group_id") for row in read_csv(tmp_path / "m.csv")] == [
        ["0", "g_a"],
        ["2", "g_a"],
        ["4", "g_c"],
    ]
    assert "row 5 (d): its image is missing" in printed and "1 have conflicting labels" in printed


def test_inbreast_takes_the_patient_from_the_file_name(tmp_path, screening):
    rows = ["Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads"]
    for number, birads in enumerate(["3", "4a", "6", "x"]):
        image = dicom_image(np.ones((4, 4), np.uint16))
        image.save_as(tmp_path / f"2058690{number}_6c613a1{number // 2}_MG_R_CC_ANON.dcm", enforce_file_format=True)
        rows.append(f"removed;removed;R;CC;201001;2058690{number};2;{birads}")
    (tmp_path / "INbreast.csv").write_text("\n".join(rows))
    _, printed = screening("import", "inbreast", tmp_path, "--output", tmp_path / "m.csv")
    found = [values(row, "label", "patient_id") for row in read_csv(tmp_path / "m.csv")]
    assert found == [["0", "6c613a10"], ["1", "6c613a10"], ["1", "6c613a11"]]
    assert "'x' is not a BI-RADS category" in printed


def test_folders_name_the_class_and_may_name_the_patient(tmp_path, screening):
    for seed, name in enumerate(["benign/p1_a.png", "malignant/p1_b.png"]):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        Image.fromarray(synthetic_mammogram(seed=seed)).save(tmp_path / "in" / name)
    shutil.copy(tmp_path / "in/benign/p1_a.png", tmp_path / "in/benign/p2_a.png")
    (tmp_path / "in/benign/p3_cut.png").write_bytes(b"\x89PNG")
    _, printed = screening(
        "import", "folders", tmp_path / "in", "-o", tmp_path / "m.csv", "--patient-pattern", r"(p\d)_"
    )
    found = [values(row, "label", "patient_id", "group_id") for row in read_csv(tmp_path / "m.csv")]
    assert found == [["benign", "p1", "g_p1_a"], ["benign", "p2", "g_p1_a"], ["malignant", "p1", "g_p1_b"]]
    assert "p3_cut.png" in printed


def test_lidc_reads_implicit_vr_prefers_a_correction_and_lists_broken_xml(tmp_path, screening):
    slices = dicom_slices(Phantom(HU, AFFINE))
    for data in slices:
        data.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        data.add_new("PixelPaddingValue", "SS", -2000)
    folder = write_slices(slices, tmp_path / "in/scan").parent
    (folder / "tcia-lidc-xml").mkdir()
    write_xml(original := folder / "tcia-lidc-xml/161.xml", slices[0].SeriesInstanceUID)
    text = original.read_text()
    (folder / "161-resubmitted-correction-3-9-12.xml").write_text(text.replace("<malignancy>1", "<malignancy>5"))
    (folder / "cut.xml").write_text(text[:200])
    (folder / "blank.xml").write_text(text.replace("-96.0", ""))
    status, printed = screening("import", "lidc", folder, "--output", tmp_path / "m.csv")
    assert status == 0 and read_csv(tmp_path / "m.csv")[0]["malignancy_ratings"] == "4 4 5"
    assert "cut.xml" in printed and "blank.xml" in printed


def test_folders_refuses_a_ct_export(tmp_path, screening):
    for label in ("benign", "malignant"):
        write_slices(dicom_slices(Phantom(HU, AFFINE)), tmp_path / "in" / label)
    status, printed = screening("import", "folders", tmp_path / "in", "--output", tmp_path / "m.csv")
    assert status == 2 and "slices of a scan" in printed and not (tmp_path / "m.csv").exists()


def test_an_image_on_another_drive_keeps_its_whole_path(tmp_path, monkeypatch):
    monkeypatch.setattr(imported.os.path, "relpath", lambda *_: ntpath.commonpath(["C:/a", "D:/a"]))
    found = imported.Imported()
    found.rows.append({"image": tmp_path / "a.png"})
    found.write(tmp_path / "m.csv")
    assert read_csv(tmp_path / "m.csv") == [{"image": (tmp_path / "a.png").as_posix()}]


def test_repeats_found_through_buckets_are_those_that_comparing_all_pairs_finds():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2000, 256))
    vectors[1500:] = vectors[:500] + random.uniform(0, 0.6, (500, 1)) * random.normal(size=(500, 256))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    expected = np.argwhere(np.triu(vectors @ vectors.T > 0.9, 1)).tolist()
    assert [group for group in similar_groups(vectors) if len(group) > 1] == expected and 300 < len(expected) < 500
