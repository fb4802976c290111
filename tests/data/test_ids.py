"""One patient, however their id is spelt, stays in one split."""

import pytest

from common import api
from common.data.ids import canonical_id
from common.errors import InputError
from tests.samples import read_csv, write_csv

SAME = [("007", "7"), ("7", "7.0"), ("Zo\u00eb", "Zoe\u0308"), ("ab 1", "AB\u00a01"), ("120000000000", "1.2E+11")]


@pytest.fixture
def rows(nodule_set):
    return [row | {"image": nodule_set.parent / row["image"]} for row in read_csv(nodule_set)]


@pytest.mark.parametrize(("one", "other"), SAME)
def test_two_spellings_in_two_splits_are_a_leak(rows, tmp_path, one, other):
    rows[0]["patient_id"], rows[8]["patient_id"] = one, other
    with pytest.raises(InputError, match="in two splits"):
        api.check("cnn_elm", write_csv(tmp_path / "m.csv", rows))


@pytest.mark.parametrize(("one", "other"), [("7", "70"), ("7.1", "7.10"), ("1.2.3", "1.2.30"), ("e", "\u00e9")])
def test_different_ids_stay_different(one, other):
    assert canonical_id(one) != canonical_id(other)


def test_an_excluded_patient_is_found_by_any_spelling(rows, tmp_path):
    rows[8]["patient_id"] = "007"
    settings = {"exclude": str(write_csv(tmp_path / "x.csv", [{"Patient ID": "7.0"}]))}
    assert "left out: 1 of excluded patients" in api.check(
        "cnn_elm", write_csv(tmp_path / "m.csv", rows), settings=settings
    )


def test_patient_3_is_not_group_3(rows, tmp_path):
    rows = [row | {"patient_id": i, "group_id": 11 - i} for i, row in enumerate(rows)]
    assert "no patient or image is in two splits" in api.check("cnn_elm", write_csv(tmp_path / "m.csv", rows))[-1]


def test_check_promises_nothing_of_patients_that_the_table_does_not_name(rows, tmp_path, screening):
    for row in rows:
        row["group_id"] = row.pop("patient_id")
    status, printed = screening("check", "cnn_elm", write_csv(tmp_path / "m.csv", rows))
    assert status == 0 and "no patient or" not in printed and "have no patient_id" in printed
