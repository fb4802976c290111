"""Everything that metrics.json holds about one set of predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.data.manifest import Case
from common.data.splits import link
from common.data.task import Task
from common.metrics.bootstrap import with_intervals
from common.metrics.figures import auc, binary_figures, confusion, grade_figures


def summarise(task: Task, cases: Sequence[Case], probabilities: np.ndarray, threshold: float) -> dict[str, Any]:
    """Figures and trivial baselines for labelled cases. A case without a patient id counts as its image's patient."""
    labels = np.array([case.label for case in cases])
    patients = link((*case.groups, str(case.image)) for case in cases)
    positive, score = labels >= task.first_positive, task.score(probabilities)
    predictions = task.decide(probabilities, threshold)

    def figures(at: np.ndarray) -> dict[str, float]:
        binary = binary_figures(positive[at], score[at], threshold)
        if not task.graded:
            return binary
        referable = {f"referable_{name}": value for name, value in binary.items()}
        return grade_figures(labels[at], predictions[at], len(task.classes)) | referable

    majority = labels == np.bincount(labels).argmax()
    diameter = np.array([case.diameter_mm for case in cases], float)
    measured = np.isfinite(diameter)

    def baselines(at: np.ndarray) -> dict[str, float]:
        found = {"majority_accuracy": float(majority[at].mean())}
        if measured.any():
            at = at[measured[at]]
            found["diameter_auc"] = auc(positive[at], diameter[at])
            found["auc_minus_diameter_auc"] = auc(positive[at], score[at]) - found["diameter_auc"]
        return found

    return {
        "cases": len(cases),
        "patients": len(patients),
        "threshold": round(threshold, 6),
        "metrics": with_intervals(figures, patients),
        "baselines": with_intervals(baselines, patients),
        "confusion": confusion(labels, predictions, len(task.classes)).tolist(),
    }
