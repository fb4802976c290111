"""What reading one eye exam gave, and its cells in the tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from statistics import fmean
from typing import Any

import numpy as np

from common.data.task import Task
from common.exams.eye.decision import SIDES, EyeCall, Photograph, call_eyes, decide, missing_sides

EXAM_COLUMNS = ("grade", "p_referable", "right", "left", "photographs", "graded", "summary")
_NO_SIDE = "No side is stated, so this covers only what was photographed, which may be one eye."
Row = dict[str, Any]


@dataclass(frozen=True)
class Shot:
    """One file of an exam.

    Attributes:
        scores: its cells in predictions.csv, if it was graded.
        message: why it was not, or what is wrong with it though it was.
        picture, heat: data URIs. A picture that shows no retina may show the patient, and has none.
    """

    image: str
    photograph: Photograph
    scores: Row = field(default_factory=dict)
    message: str = ""
    picture: str = ""
    heat: str = ""

    @property
    def name(self) -> str:
        return PurePath(self.image).name


@dataclass
class EyeResult:
    """One exam."""

    task: Task
    threshold: float
    shots: Sequence[Shot]

    @cached_property
    def eyes(self) -> list[EyeCall]:
        return call_eyes([shot.photograph for shot in self.shots], self.threshold)

    def rows(self) -> tuple[Row, list[Row]]:
        """The exam's cells, and each eye's."""
        photographs, findings = [shot.photograph for shot in self.shots], list(map(self._row, self.eyes))
        decision, missing = decide(photographs, self.eyes), missing_sides(self.eyes)
        remarks = [f"There is no photograph of the {SIDES[side]} eye." for side in missing]
        remarks += [_NO_SIDE] * (not any(eye.side for eye in self.eyes) and decision != "ungradable")
        remarks += [f"{_title(row['laterality'])}: {row['message']}" for row in findings if row["message"]]
        graded = [row for row in findings if row["status"] == "ok"] if decision != "ungradable" else []
        has_unread = any(own.is_unread for own in photographs)
        said = dict.fromkeys(self.describe(eye) for eye in self.eyes)
        exam = {
            "status": "error" if has_unread else "ungradable" if decision == "ungradable" else "ok",
            "message": " ".join(remarks),
            "decision": decision,
            "grade": max((row["grade"] for row in graded), default=None),
            "p_referable": max((row["p_referable"] for row in graded), default=None),
            **dict.fromkeys((SIDES[side] for side in missing), "missing"),
            **{SIDES[eye.side]: eye.decision for eye in self.eyes if eye.side},
            "photographs": len(self.shots),
            "graded": sum(bool(shot.scores) for shot in self.shots),
            "summary": " ".join(said),
        }
        return exam, findings

    def describe(self, eye: EyeCall) -> str:
        """As in "Left eye: moderate (grade 2)."."""
        if not eye.counted:
            return f"{_title(eye.side)}: {eye.gap}."
        grade = self.scores(eye)["grade"]
        return f"{_title(eye.side)}: {self.task.classes[grade]} (grade {grade})."

    def scores(self, eye: EyeCall) -> Row:
        """A graded eye's grade and probabilities."""
        names = ["p_referable", *(f"p_{label}" for label in self.task.labels)]
        means = [fmean(self.shots[i].scores[name] for i in eye.counted) for name in names]
        grade = self.task.decide(np.array(means[1:]), -np.inf if eye.decision == "refer" else np.inf)
        return {"grade": int(grade), **{name: round(mean, 6) for name, mean in zip(names, means, strict=True)}}

    def _row(self, eye: EyeCall) -> Row:
        shots = [self.shots[i] for i in eye.members]
        row = {
            "laterality": eye.side,
            "status": "ok" if eye.counted else "ungradable",
            "message": " ".join(f"{shot.name}: {shot.message}" for shot in shots if shot.message),
            "decision": eye.decision,
            "photographs": len(shots),
            "graded": sum(bool(shot.scores) for shot in shots),
            "image": self.shots[(eye.counted or eye.members)[0]].image,
        }
        return row | (self.scores(eye) if eye.counted else {})


def finding_columns(task: Task) -> list[str]:
    scores = ["grade", "p_referable", *(f"p_{label}" for label in task.labels)]
    return ["laterality", "status", "message", "decision", *scores, "photographs", "graded", "image"]


def _title(side: str) -> str:
    return f"{SIDES[side].capitalize()} eye" if side else "No side"
