"""report.html: one file that opens offline."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from common import __version__
from common.data.task import Task
from common.exams import FINDING_OF
from common.io.output_folder import OutputFolder
from common.outputs.predictions import joint_threshold
from common.weights.record import ModelInfo

MAX_SHOWN = 200
_HEADLINES = ("auc", "sensitivity", "specificity", "quadratic_kappa", "accuracy", "referable_auc")


@dataclass(frozen=True)
class Report:
    """What a job's report shows.

    Attributes:
        cards, failures: at most `MAX_SHOWN` each. They name a case by its row, image and point, and hold no other
            column of the user's table, since one may be the patient's name.
        summary: the content of metrics.json.
        before: the same for a calibration's cases, before it.
    """

    title: str
    task: Task
    models: Sequence[ModelInfo]
    scored: int = 0
    failed: int = 0
    skipped: int = 0
    ungradable: int = 0
    explained: bool = False
    notes: Sequence[str] = ()
    cards: Sequence[Mapping[str, Any]] = ()
    failures: Sequence[Mapping[str, Any]] = ()
    summary: Mapping[str, Any] | None = None
    before: Mapping[str, Any] | None = None
    plots: Mapping[str, bytes] = field(default_factory=dict)

    def write(self, folder: OutputFolder) -> None:
        write_page(folder, "report.html.j2", **vars(self), threshold=joint_threshold(self.models), headlines=_HEADLINES)


def write_page(folder: OutputFolder, template: str, task: Task, **content: Any) -> None:
    """Write report.html for a task's cases."""
    page = render(template, **content, task=task, finding=FINDING_OF[task.modality])
    with folder.writing("report.html") as path:
        path.write_text(page, "utf-8")


def render(template: str, **content: Any) -> str:
    """Fill one of the templates beside this file. All text is escaped."""
    return _templates().get_template(template).render(**content, version=__version__)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"estimate": format_estimate, "title_of": title_of, "png": _data_uri}
    return environment


def format_estimate(estimate: Mapping[str, float | None]) -> str:
    if estimate["value"] is None:
        return "undefined"
    if estimate["low"] == estimate["high"]:  # resampling 30 hits in 30 always gives 30, which is no certainty
        return f"{estimate['value']:z.3f} (no interval)"
    return f"{estimate['value']:z.3f} ({estimate['low']:z.3f} to {estimate['high']:z.3f})"


def title_of(metric: str) -> str:
    words = [
        {"auc": "AUC", "f1": "F1"}.get(word, f"of grade {word}" if word.isdigit() else word)
        for word in metric.split("_")
    ]
    return " ".join(words)


def _data_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
