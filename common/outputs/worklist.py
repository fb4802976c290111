"""The files that cover all of an export's exams: exams.csv, findings.csv and the worklist."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from common.io.output_folder import OutputFolder
from common.io.table import write_table
from common.outputs.report import render
from common.weights.record import ModelInfo

WORKLIST_FILES = ("exams.csv", "findings.csv", "report.html")
DECISIONS = ("refer", "ungradable", "routine")
PAGE = "index.html"
_IDENTITY = ("exam", "patient_id", "study_date")
Row = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """How one kind of exam stands in the tables and the worklist.

    Attributes:
        urgency: from an exam's row to what sorts it among those with its decision.
        files: the name of each file that an exam may have besides its page, by its column.
        mark_columns: those of marks.csv, if it has one. An exam's rows are its `_marks`.
        content: what else the template needs.
    """

    kind: str
    template: str
    title: str
    exam_columns: Sequence[str]
    finding_columns: Sequence[str]
    urgency: Callable[[Mapping[str, Any]], tuple[float, ...]]
    files: Mapping[str, str] = field(default_factory=dict)
    content: Mapping[str, Any] = field(default_factory=dict)
    mark_columns: Sequence[str] = ()

    @property
    def worklist_files(self) -> list[str]:
        return [*WORKLIST_FILES, *["marks.csv"] * bool(self.mark_columns)]

    @property
    def all_files(self) -> dict[str, str]:
        return {"page": PAGE, **self.files}

    @property
    def all_exam_columns(self) -> list[str]:
        last = ("study_uid", "source", *self.all_files, "dicom_sr")
        return [*_IDENTITY, "status", "message", "decision", *self.exam_columns, *last]


def followed_up(exams: Sequence[Row]) -> dict[str, Row]:
    """For each exam that has one, the later exam that was compared with it, and could be judged."""
    return {exam["earlier_exam"]: exam for exam in exams if exam.get("earlier_exam") and exam["status"] == "ok"}


def by_urgency(layout: Layout, exams: Sequence[Row]) -> dict[str, list[Row]]:
    """The exams of each decision. One that a later exam follows up comes after the others."""
    followed = followed_up(exams)
    ordered = sorted(exams, key=lambda exam: (exam["exam"] in followed, layout.urgency(exam)))
    return {name: [exam for exam in ordered if exam["decision"] == name] for name in DECISIONS}


def write_worklist(
    folder: OutputFolder,
    layout: Layout,
    exams: Sequence[Row],
    findings: Sequence[Row],
    marks: Sequence[Row],
    models: Sequence[ModelInfo],
    notes: Sequence[str] = (),
) -> None:
    tables = {
        "findings.csv": ([*_IDENTITY, *layout.finding_columns], findings),
        "exams.csv": (layout.all_exam_columns, exams),
    }
    tables |= {"marks.csv": ([*_IDENTITY, *layout.mark_columns], marks)} if layout.mark_columns else {}
    for name, (columns, rows) in tables.items():
        with folder.writing(name) as path:
            write_table(path, columns, rows)
    listed = {"groups": by_urgency(layout, exams), "later": followed_up(exams)}
    page = render(layout.template, title=layout.title, notes=notes, models=models, **listed, **layout.content)
    with folder.writing("report.html") as path:
        path.write_text(page, "utf-8")


def write_exam_page(folder: OutputFolder, template: str, exam: Mapping[str, Any], **content: Any) -> dict[str, str]:
    """Write one exam's page, and return its path within `folder` by column."""
    title = f"Patient {exam['patient_id'] or 'unknown'}, {exam['study_date'] or 'no date'}"
    page, name = render(template, title=title, exam=exam, **content), f"exams/{exam['exam']}/{PAGE}"
    with folder.writing(name) as path:
        path.write_text(page, "utf-8")
    return {"page": name}
