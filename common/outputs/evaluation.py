"""The metrics and plots of labelled outcomes."""

from collections.abc import Collection
from typing import Any

import numpy as np

from common.metrics.summary import summarise
from common.outputs.outcomes import Outcomes
from common.outputs.plots import calibration_plot, confusion_plot, roc_plot
from common.outputs.predictions import joint_threshold


def measure(outcomes: Outcomes, seen: Collection[int]) -> tuple[dict[str, Any] | None, dict[str, bytes]]:
    """Return the content of metrics.json and the plots, or None and none if no scored case has a label.

    Args:
        seen: the cases that the weights have seen.
    """
    task, models = outcomes.task, outcomes.models
    indices = [index for index in sorted(outcomes.probabilities) if outcomes.cases[index].label is not None]
    if not indices:
        return None, {}
    cases, threshold = [outcomes.cases[index] for index in indices], joint_threshold(models)
    each = np.array([outcomes.probabilities[index] for index in indices])
    summary = summarise(task, cases, each.mean(1), threshold) | {
        "failed": outcomes.failed,
        "ungradable": len(outcomes.ungradable),
        "unlabelled": len(outcomes.probabilities) - len(indices),
        "seen_by_weights": len(set(seen).intersection(indices)),
        "weights": {model.name: model.record["weights_hash"] for model in models},
    }

    positive = np.array([case.label for case in cases]) >= task.first_positive
    score = task.score(each.mean(1))
    curves = {"mean" if len(models) > 1 else models[0].name: score}
    curves |= {model.name: task.score(each[:, i]) for i, model in enumerate(models)}
    if all(case.diameter_mm is not None for case in cases):
        curves["diameter"] = np.array([case.diameter_mm for case in cases])
    plots = {"ROC": roc_plot(positive, curves, threshold)} if 0 < positive.sum() < len(positive) else {}
    plots["Confusion"] = confusion_plot(np.array(summary["confusion"]), task.labels)
    return summary, plots | {"Calibration": calibration_plot(positive, {"": score})}
