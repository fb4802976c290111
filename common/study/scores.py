"""Out-of-fold scores, of the trained models and of the trivial baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from common.data.manifest import Case
from common.data.task import Task
from common.metrics.calibration import balanced_threshold
from common.metrics.classification import auc
from common.metrics.summary import task_metrics
from common.study.plan import Plan


@dataclass(frozen=True)
class HeldOut:
    """The labelled cases that were tested, in the manifest's order, and the fold that tested each."""

    cases: list[Case]
    folds: np.ndarray

    @classmethod
    def of(cls, plan: Plan) -> "HeldOut":
        fold_of = {case.line: fold for fold in range(len(plan.splits)) for case in plan.labelled(fold, "test")}
        cases = [case for case in plan.table.cases if case.line in fold_of]
        return cls(cases, np.array([fold_of[case.line] for case in cases]))

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([case.label for case in self.cases])


@dataclass(frozen=True)
class Scores:
    """A row for each held-out case, from the fold that did not see it. A case without a score has NaN.

    Attributes:
        ranking: what a baseline's AUC is taken from. Its fitted probabilities would add the folds' differences to it.
    """

    probabilities: np.ndarray
    thresholds: np.ndarray
    ranking: np.ndarray | None = None

    @cached_property
    def known(self) -> np.ndarray:
        return np.isfinite(self.probabilities[:, 0])

    def metrics(self, task: Task, labels: np.ndarray, at: np.ndarray) -> dict[str, float]:
        """On those of the cases `at` that have a score."""
        at = at[self.known[at]]
        if not len(at):
            return dict.fromkeys(self.metrics(task, labels, np.flatnonzero(self.known)), np.nan)
        metrics = task_metrics(task, labels[at], self.probabilities[at], self.thresholds[at])
        if not task.graded:  # what papers call accuracy, and what the majority class's is to be held against
            metrics["accuracy_at_0.5"] = float(np.mean(self.probabilities[at].argmax(1) == labels[at]))
        if self.ranking is not None:
            metrics[task.metric_name("auc")] = auc(labels[at] >= task.first_positive, self.ranking[at])
        return metrics


def model_scores(held_out: HeldOut, runs: Sequence[Mapping[str, Any]]) -> Scores:
    """From each fold's finished.json."""
    rows = [
        runs[fold]["probabilities"][str(case.line)] for case, fold in zip(held_out.cases, held_out.folds, strict=True)
    ]
    return Scores(np.array(rows, float), np.array([run["threshold"] for run in runs])[held_out.folds])


def mean_scores(models: Sequence[Scores]) -> Scores:
    """What `predict` gives for several bundles together."""
    return Scores(np.mean([m.probabilities for m in models], 0), np.mean([m.thresholds for m in models], 0))


def baseline_scores(plan: Plan, held_out: HeldOut) -> dict[str, Scores]:
    """The majority class and, if the manifest has it, the diameter. Each is fitted outside the fold that it scores."""
    known = [plan.labelled(fold, "train", "validation") for fold in range(len(plan.splits))]
    counts = np.array([np.bincount([c.label or 0 for c in cases], minlength=len(plan.task.classes)) for cases in known])
    shares, count = counts / counts.sum(1, keepdims=True), len(held_out.cases)
    if plan.task.graded:  # or its grade would be a mean
        shares = np.eye(len(plan.task.classes))[counts.argmax(1)]
    baselines = {"majority class": Scores(shares[held_out.folds], np.full(count, 0.5), np.zeros(count))}
    diameter = _diameter_scores(known, held_out)
    return baselines | ({"diameter": diameter} if diameter.known.any() else {})


def _diameter_scores(known: Sequence[Sequence[Case]], held_out: HeldOut) -> Scores:
    """Logistic regression on the logarithm, with the threshold that the networks get."""
    tested = _log_diameters(held_out.cases)
    probabilities, thresholds = np.full((len(tested), 2), np.nan), np.full(len(tested), np.nan)
    for fold, cases in enumerate(known):
        sizes, here = _log_diameters(cases), (held_out.folds == fold) & np.isfinite(tested)
        labels = np.array([case.label for case in cases])[np.isfinite(sizes)]
        if here.any() and len(set(labels)) == 2:
            fit = LogisticRegression(C=100).fit(sizes[np.isfinite(sizes), None], labels)
            probabilities[here], thresholds[here] = fit.predict_proba(tested[here, None]), balanced_threshold(labels)
    return Scores(probabilities, thresholds, np.where(np.isfinite(thresholds), tested, np.nan))


def _log_diameters(cases: Sequence[Case]) -> np.ndarray:
    return np.log([case.diameter_mm if case.diameter_mm and case.diameter_mm > 0 else np.nan for case in cases])
