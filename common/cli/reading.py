"""The command that reads whole exams."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from common.cli.options import Judge, Outliner, Output

if TYPE_CHECKING:
    from common.scoring.worklist import Worklist

app = typer.Typer()
_MAX_LINES = 20
_WORDS = {"refer": "Refer", "ungradable": "Not judged", "routine": "Routine"}


@app.command()
def read(
    kind: Annotated[str, typer.Argument(help="The kind of exam: lung, eye or breast.")],
    source: Annotated[
        Path, typer.Argument(help="A PACS export of any number of patients, a zip, one file, or a manifest.")
    ],
    output: Output = Path("output"),
    detector: Annotated[
        Path | None, typer.Option(help="A detector's model.pt to use instead of the shipped one.")
    ] = None,
    outliner: Outliner = None,
    judge: Judge = None,
    weights: Annotated[
        list[Path] | None, typer.Option(help="A classifier's model.pt to use instead of its shipped one. Repeatable.")
    ] = None,
    resume: Annotated[bool, typer.Option(help="Keep the exams that were read into this folder before.")] = True,
) -> None:
    """Find, measure and grade what is in each exam, and write a worklist."""
    from common import api

    show_worklist(
        api.read(
            kind,
            source,
            output,
            detector=detector,
            outliner=outliner,
            judge=judge,
            weights=weights or (),
            resume=resume,
        )
    )


def show_worklist(worklist: "Worklist") -> None:
    """Print the most urgent exams and the counts. Exits with status 1 if any exam could not be read."""
    from common.outputs.report import patient_name

    def name(exam: dict[str, str]) -> str:
        return " ".join(filter(None, [patient_name(exam), exam["study_date"]]))

    groups = worklist.by_urgency
    for exam in [
        exam for own in groups.values() for exam in own if exam["status"] != "error" or exam["decision"] == "refer"
    ][:_MAX_LINES]:
        said = [
            f"{_WORDS[exam['decision']]}.",
            exam.get("summary") if exam["decision"] != "ungradable" else "",
            f"Lung-RADS {exam['lung_rads']}." if "lung_rads" in exam else "",
            exam["message"],
        ]
        print(f"{name(exam)}: {' '.join(filter(None, said))}")
    for exam in worklist.failed[:_MAX_LINES]:
        print(f"Error in {name(exam)}: {exam['message']}", file=sys.stderr)
    refer, unjudged, routine = map(len, groups.values())
    print(f"{refer} to refer, {unjudged} not judged, {routine} routine. Worklist: {worklist.folder / 'report.html'}")
    if worklist.failed:
        raise typer.Exit(1)
