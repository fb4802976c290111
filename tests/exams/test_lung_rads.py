"""Each boundary of the Lung-RADS v2022 table, from both sides, and what counts as a change."""

import math

import pytest

from common.exams.lung.decision import MONTHS, History, decide, exam_category, nodule_category
from common.exams.lung.growth import Size, change_of, doubling_days

YEAR = 365


def size(mm, kind="solid", solid=0.0, hu=0):
    return Size(mm, math.pi / 6 * mm**3, kind, mm if kind == "solid" else solid, hu)


def part(mm, solid, hu=-400):
    return size(mm, "part-solid", solid, hu)


def glass(mm):
    return size(mm, "ground-glass", hu=-650)


def category(now, *history, calcified=False):
    return nodule_category(now, calcified, History(*history) if history else None)[0]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        *zip(map(size, (5.9, 6, 7.9, 8, 14.9, 15)), ("2", "3", "3", "4A", "4A", "4B"), strict=True),
        *zip((part(5.9, 4), part(6, 4), part(20, 5.9), part(20, 6)), ("2", "3", "3", "4A"), strict=True),
        *zip((part(20, 7.9), part(20, 8), glass(29.9), glass(30)), ("4A", "4B", "2", "3"), strict=True),
    ],
)
def test_at_baseline(now, expected):
    assert category(now) == expected


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        *zip(map(size, (3.9, 4, 5.9, 6, 7.9, 8)), ("2", "3", "3", "4A", "4A", "4B"), strict=True),
        *zip((part(5.9, 3), part(6, 3.9), part(6, 4)), ("3", "4A", "4B"), strict=True),
        *zip((glass(29.9), glass(30)), ("2", "3"), strict=True),
    ],
)
def test_new(now, expected):
    assert category(now, YEAR) == expected


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (size(4), size(5.5), "2"),  # 1.5 mm is not yet the table's growth
        (size(4), size(5.6), "4A"),
        (size(6), size(7.9), "4A"),
        (size(6), size(8), "4B"),
        (size(6.2), size(7.4), "3"),  # beyond the error, so it does not step down
        (glass(12), part(12, 3.9), "4A"),
        (glass(12), part(12, 4), "4B"),
        (glass(12), glass(20), "2"),
        (glass(24), glass(30), "3"),
        (Size(9, 380), Size(11, 385), "4A"),  # the table's growth, which the volume denies: no step down
        (size(7.8), size(8.1), "4A"),  # stable, but over a threshold
    ],
)
def test_growing(before, now, expected):
    assert category(now, YEAR, before) == expected


@pytest.mark.parametrize(
    ("now", "days", "last", "expected"),
    [
        (size(7), 149, "3", "3"),
        (size(7), 150, "3", "2"),
        (size(7), YEAR, "", "2"),
        (size(10), 74, "4A", "4A"),
        (size(10), 75, "4A", "3"),
        (size(10), 180, "3", "2"),
        (size(10), YEAR, "2", "2"),
        (size(20), YEAR, "4B", "4B"),
        (size(20), YEAR, "1", "4B"),
        (size(20), YEAR, "0", "4B"),
        (glass(35), YEAR, "3", "2"),
    ],
)
def test_a_stable_nodule_steps_down_once_and_only_after_its_interval(now, days, last, expected):
    assert category(now, days, now, last) == expected


def test_growth_too_slow_to_see_from_one_scan_to_the_next_adds_up():
    assert category(size(8.9), YEAR, size(8.3), "2", size(7.6)) == "2"
    assert category(size(9.3), YEAR, size(8.7), "2", size(7.6)) == "4B"
    assert category(glass(12), YEAR, glass(11.5), "2", glass(9)) == "2"


def test_benign_calcium_is_negative_unless_it_grows():
    assert category(size(12), calcified=True) == category(size(12), YEAR, size(12), calcified=True) == "1"
    assert category(size(12), YEAR, size(9), calcified=True) == "4B"


def test_the_exam_takes_its_most_urgent_nodule_and_an_incomplete_one_is_never_routine():
    exams = [
        ([], True),
        (["1", "2"], True),
        (["2"], False),
        (["2", "0"], True),
        (["3", "0"], False),
        (["4B", "4A"], True),
    ]
    found = [exam_category(*exam) for exam in exams]
    assert found == ["1", "2", "0", "0", "3", "4B"]
    assert list(map(decide, found)) == ["routine", "routine", "ungradable", "ungradable", "refer", "refer"]
    assert decide("0", has_unmeasured_mass=True) == "refer"
    assert MONTHS == {"1": 12, "2": 12, "3": 6, "4A": 3, "4B": 0}


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (size(6), size(6.7), "stable"),
        (size(6), size(6.9), "growing"),
        (size(6), size(5.1), "shrinking"),
        (size(30), size(32), "stable"),
        (size(30), size(33), "growing"),
        (Size(30, 9000), Size(36, 9100), "stable"),  # the longest line found another corner
        (Size(10), Size(11.5), "stable"),
        (Size(10), Size(11.6), "growing"),
        (part(12, 4), size(12, hu=-390), "stable"),  # the same nodule, given another type
    ],
)
def test_change(before, now, expected):
    assert change_of(before, now) == expected


def test_doubling_time():
    assert doubling_days(Size(8, 100), Size(9, 400), 300) == 150
    assert doubling_days(Size(8, 100), Size(7, 50), 300) == -300
    assert doubling_days(Size(8), Size(9, 400), 300) is None
