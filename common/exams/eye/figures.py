"""Metrics and thresholds by eye and by patient, from labelled photographs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.data.listed_pictures import listed_in
from common.data.manifest import Case
from common.data.task import Task
from common.errors import InputError
from common.exams.eye.decision import Photograph, call_eyes, decide
from common.metrics.bootstrap import with_intervals
from common.metrics.classification import confusion, share
from common.metrics.summary import exams_of, patients_of, task_metrics

SENSITIVITY = 0.9
HIGHEST_THRESHOLD = 0.5  # an eye that is more likely referable than not is never routine, unless a user asks for that
_BY_EYE = ("quadratic_kappa", "accuracy", "auc", "sensitivity", "specificity")


@dataclass(frozen=True)
class _Called:
    """An eye or an exam, with one of its cases. `probabilities` are an eye's, if it is graded."""

    case: Case
    label: int
    decision: str
    probabilities: np.ndarray | None = None


def patient_scores(task: Task, cases: Sequence[Case], scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each exam has a referable label, and its worse eye's score. Every case has a label and a score."""
    exams, positive = exams_of(cases), np.array([case.label for case in cases]) >= task.first_positive

    def worse_eye(members: list[int]) -> float:
        own = scores[members]
        photographs = _photographs([cases[i] for i in members], own.tolist(), [False] * len(own))
        return max(own[list(eye.counted)].mean() for eye in call_eyes(list(photographs), threshold=0))

    return np.array([positive[own].any() for own in exams]), np.array([worse_eye(own) for own in exams])


def by_eye_and_patient(
    task: Task, cases: Sequence[Case], graded: Mapping[int, np.ndarray], failed: Collection[int], threshold: float
) -> dict[str, Any]:
    """The `by_eye` and `by_patient` of metrics.json, from the decisions that `read` would take.

    Args:
        graded: the probabilities of each case that has them, by its index.
    """
    eyes, exams, unseen = list[_Called](), list[_Called](), list[bool]()
    for members in exams_of(cases):
        own = [cases[i] for i in members]
        scores = [round(float(task.score(graded[i])), 6) if i in graded else None for i in members]
        photographs = list(_photographs(own, scores, [i in failed for i in members]))
        calls = call_eyes(photographs, threshold)
        grades = [-1 if case.label is None else case.label for case in own]
        labels = [max(grades[i] for i in call.members) for call in calls]
        for call, label in zip(calls, labels, strict=True):
            if label < 0 and any(own[i].marked_ungradable for i in call.members):
                unseen.append(call.decision == "routine")
            if label >= 0:
                mean = np.mean([graded[members[i]] for i in call.counted], axis=0) if call.counted else None
                eyes.append(_Called(own[0], label, call.decision, mean))
        if max(labels) >= task.first_positive or min(labels) >= 0:  # otherwise an unlabelled eye may be referable
            exams.append(_Called(own[0], max(labels), decide(photographs, calls)))
    found = {"ungradable_eyes": {"eyes": len(unseen), "cleared": sum(unseen)}} if unseen else {}
    found |= {"by_eye": _by_eye(task, eyes, threshold)} if eyes else {}
    return found | ({"by_patient": _by_patient(task, exams)} if exams else {})


def _photographs(cases: Sequence[Case], scores: Sequence[float | None], failed: Sequence[bool]) -> Iterator[Photograph]:
    for case, score, is_unread in zip(cases, scores, failed, strict=True):
        try:
            yield Photograph(*listed_in(case).side_and_view(), score, is_unread)
        except (InputError, OSError):
            yield Photograph(score=score, is_unread=True)


def _by_eye(task: Task, eyes: Sequence[_Called], threshold: float) -> dict[str, Any]:
    labels, classes = np.array([eye.label for eye in eyes]), len(task.classes)
    is_graded = np.array([eye.probabilities is not None for eye in eyes])
    probabilities = np.array([np.zeros(classes) if e.probabilities is None else e.probabilities for e in eyes]).round(6)
    wanted = [name for own in _BY_EYE for name in (own, task.metric_name(own))]

    def metrics(at: np.ndarray) -> dict[str, float]:
        kept = at[is_graded[at]]
        with np.errstate(invalid="ignore"):
            found = task_metrics(task, labels[kept], probabilities[kept], threshold)
        majority = share(labels[kept] == np.bincount(labels).argmax())
        own = {name: found[name] for name in found if name in wanted and name != "referable_accuracy"}
        return own | {"majority_accuracy": majority, "share_graded": share(is_graded[at])}

    return {
        "eyes": len(eyes),
        "metrics": with_intervals(metrics, patients_of([eye.case for eye in eyes])),
        "confusion": confusion(labels[is_graded], task.decide(probabilities[is_graded], threshold), classes).tolist(),
    }


def _by_patient(task: Task, exams: Sequence[_Called]) -> dict[str, Any]:
    positive = np.array([exam.label >= task.first_positive for exam in exams])
    decisions = np.array([exam.decision for exam in exams])

    def metrics(at: np.ndarray) -> dict[str, float]:
        referable, others = decisions[at[positive[at]]], decisions[at[~positive[at]]]
        return {
            "referable_not_cleared": share(referable != "routine"),
            "referable_referred": share(referable == "refer"),
            "others_cleared": share(others == "routine"),
            "others_referred": share(others == "refer"),
            "share_graded": share(decisions[at] != "ungradable"),
        }

    patients = patients_of([exam.case for exam in exams])
    return {"exams": len(exams), "referable": int(positive.sum()), "metrics": with_intervals(metrics, patients)}
