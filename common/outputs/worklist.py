"""The files that cover all of an export's exams: exams.csv, findings.csv and the worklist."""

from collections.abc import Mapping, Sequence
from typing import Any

from common.exams.lung.decision import CATEGORIES, NOT_ASSESSED
from common.exams.lung.result import EXAM_COLUMNS, FINDING_COLUMNS, PLACE_COLUMNS
from common.io.output_folder import OutputFolder
from common.io.table import write_table
from common.outputs.report import render
from common.weights.record import ModelInfo

WORKLIST_FILES = ("exams.csv", "findings.csv", "report.html")
DECISIONS = ("refer", "ungradable", "routine")
_IDENTITY = ("exam", "patient_id", "study_date")
Row = dict[str, Any]


def _followed_up(exams: Sequence[Row]) -> dict[str, Row]:
    """For each exam that has one, the later exam that was compared with it, and could be judged."""
    return {exam["earlier_exam"]: exam for exam in exams if exam.get("earlier_exam") and exam["status"] == "ok"}


def by_urgency(exams: Sequence[Row]) -> dict[str, list[Row]]:
    """The exams of each decision. One that a later exam follows up comes after the others."""
    followed = _followed_up(exams)

    def urgency(exam: Mapping[str, Any]) -> tuple[bool, int]:
        is_unmeasured = exam["decision"] == "refer" and exam["lung_rads"] == "0"
        return exam["exam"] in followed, -CATEGORIES.index("4A" if is_unmeasured else exam["lung_rads"])

    return {name: sorted((exam for exam in exams if exam["decision"] == name), key=urgency) for name in DECISIONS}


def write_worklist(
    folder: OutputFolder,
    exams: Sequence[Row],
    findings: Sequence[Row],
    models: Sequence[ModelInfo],
    score_columns: Sequence[str],
    notes: Sequence[str] = (),
) -> None:
    """`models` are the detector and then the classifiers."""
    tables = {
        "findings.csv": ([*_IDENTITY, *PLACE_COLUMNS, *score_columns, *FINDING_COLUMNS], findings),
        "exams.csv": (
            [
                *_IDENTITY,
                "status",
                "message",
                "decision",
                *EXAM_COLUMNS,
                "study_uid",
                "source",
                "page",
                "points",
                "labels",
            ],
            exams,
        ),
    }
    for name, (columns, rows) in tables.items():
        with folder.writing(name) as path:
            write_table(path, columns, rows)
    page = render(
        "worklist.html.j2",
        title="Lung screening worklist",
        groups=by_urgency(exams),
        later=_followed_up(exams),
        notes=notes,
        models=models,
        not_assessed=NOT_ASSESSED,
    )
    with folder.writing("report.html") as path:
        path.write_text(page, "utf-8")
