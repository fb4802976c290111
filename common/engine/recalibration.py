"""New calibration and threshold for finished weights, from a site's own labelled cases."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common import __version__
from common.data.manifest import Case, Manifest
from common.data.task import Task
from common.engine.cases import file_hash, pixel_hash, visit_all
from common.engine.model import Model
from common.engine.run_folder import own_command, results_in
from common.engine.weights import Seen, as_parent, save_weights
from common.errors import InputError, refuse_all
from common.io.files import write_json
from common.metrics.calibration import balanced_threshold, fit_calibration, positives_needed, threshold_for
from common.metrics.summary import summarise
from common.outputs.plots import calibration_plot, confusion_plot, roc_plot
from common.outputs.predictions import ModelInfo
from common.outputs.report import Report, format_estimate, title_of

logger = logging.getLogger(__name__)
MIN_EACH_SIDE = 20  # ten events for each of the two numbers fitted
MIN_EACH_GRADE = 5
_ROUGH_BELOW = 100


def recalibrate(model: Model, manifest: Manifest, output: Path, sensitivity: float | None = None) -> Path:
    """Write model.pt, model.json, recipe.json and report.html to `output`. `model` is changed to match them."""
    if sensitivity is not None and not 0.5 <= sensitivity < 1:
        raise InputError(f"The sensitivity must be a share from 0.5 to below 1, such as 0.95; got {sensitivity:g}.")
    if found := results_in(output):
        raise InputError(f"{output}: already holds {found[0]}. Choose another output folder.")
    manifest.require("label", purpose="calibration")
    task, network = model.task, model.network
    if not any(case.problem for case in manifest.cases):
        _require_enough(manifest, task, manifest.cases, sensitivity)  # before any image is read
    cases, logits, hashes = _score(model, manifest)
    _require_enough(manifest, task, cases, sensitivity)

    labels = np.array([case.label for case in cases])
    positive, before = labels >= task.first_positive, network.probabilities(logits)
    network.set_calibration(*fit_calibration(logits.cpu().numpy(), labels))
    after = network.probabilities(logits)
    network.threshold.fill_(
        balanced_threshold(positive) if sensitivity is None else threshold_for(sensitivity, positive, task.score(after))
    )
    calibration = {
        "sensitivity": sensitivity,
        "before": summarise(task, cases, before, model.info.threshold),
        "after": summarise(task, cases, after, float(network.threshold)),
    }
    record = save_weights(output / "model.pt", network, _record(model, calibration, positive, hashes))
    write_json(output / "recipe.json", record["recipe"])

    plots = {
        "Calibration": calibration_plot(positive, {"before": task.score(before), "after": task.score(after)}),
        "ROC": roc_plot(positive, {model.info.name: task.score(after)}, float(network.threshold)),
        "Confusion": confusion_plot(np.array(record["calibration"]["after"]["confusion"]), task.labels),
    }
    _report(output, task, record, int(positive.sum()), len(manifest.cases) - len(cases), plots)
    return output / "model.pt"


def _require_enough(manifest: Manifest, task: Task, cases: Sequence[Case], sensitivity: float | None) -> None:
    counts = np.bincount([case.label for case in cases if case.label is not None], minlength=len(task.classes))
    negative, positive = ("non-referable", "referable") if task.graded else task.classes
    fewest_positives = max(MIN_EACH_SIDE, positives_needed(sensitivity or 0))
    needs = [
        (negative, counts[: task.first_positive].sum(), MIN_EACH_SIDE),
        (positive, counts[task.first_positive :].sum(), fewest_positives),
        *((f"grade {grade}", count, MIN_EACH_GRADE) for grade, count in enumerate(counts) if task.graded),
    ]
    purpose = "" if sensitivity is None else f" for a sensitivity of {sensitivity:g}"
    refuse_all(
        f"{manifest.path}: has too few different, labelled cases to calibrate on{purpose}.",
        [f"{name}: has {has}, needs {needed}. Add {needed - has}." for name, has, needed in needs if has < needed],
    )


@torch.no_grad()
def _score(model: Model, manifest: Manifest) -> tuple[list[Case], torch.Tensor, set[str]]:
    """Each different labelled case, its uncalibrated logits, and the hashes of them all."""
    seen = Seen([model.info.record])
    scored: dict[str, tuple[Case, torch.Tensor]] = {}
    hashes: set[str] = set()

    def score(case: Case) -> None:
        if case.label is None:
            return
        loaded = model.reader(case.request())
        pixels, files = pixel_hash(loaded), file_hash(case)
        if seen.side_of(pixels, files, *case.groups):
            raise InputError("the weights were trained or validated on this patient or image.")
        hashes.update((pixels, files))
        if pixels not in scored:
            scored[pixels] = case, model.network.uncalibrated(model.batch_of(loaded))
        elif (first := scored[pixels][0]).label != case.label:
            raise InputError(f"it is the same case as row {first.line}, with another label.")

    visit_all(manifest, score, "Scoring")
    return [case for case, _ in scored.values()], torch.cat([logits for _, logits in scored.values()]), hashes


def _record(model: Model, calibration: dict[str, Any], positive: np.ndarray, hashes: set[str]) -> dict[str, Any]:
    """The old record without its figures, which were measured with the old calibration and threshold."""
    old = model.info.record
    validation = old["seen"]["validation"]
    return {key: value for key, value in old.items() if key not in ("weights_hash", "other_tests")} | {
        "version": __version__,
        "command": own_command(),
        "parent": as_parent(old),
        "score_meaning": (
            f"The score is the probability of a positive label among cases like the {len(positive)} local ones that "
            f"these weights were calibrated on, of which {positive.mean():.0%} had one."
        ),
        "validation": None,
        "test": None,
        "calibration": calibration,
        "seen": old["seen"] | {"validation": validation | {"hashes": sorted(hashes.union(validation["hashes"]))}},
    }


def _report(
    output: Path, task: Task, record: dict[str, Any], positives: int, left_out: int, plots: dict[str, bytes]
) -> None:
    sensitivity, before, after = (record["calibration"][key] for key in ("sensitivity", "before", "after"))
    aim = (
        f"to catch {100 * sensitivity:g}% of new positives" if sensitivity else "to balance sensitivity and specificity"
    )
    specificity = after["metrics"][task.score_figure("specificity")]["value"]
    notes = [
        f"The threshold is {after['threshold']:.3f}, {aim}. It calls {1 - specificity:.0%} of these negative cases "
        "positive. Use it only with the new weights: the old ones' probabilities are on another scale.",
        f"The fit rests on {positives} positive cases{', so it is rough' if positives < _ROUGH_BELOW else ''}. "
        "The new figures are measured on the same cases, so they are optimistic. Evaluate on other patients.",
    ]
    if specificity < 0.5:
        notes.append("Most negative cases are called positive. Accept a lower sensitivity, or fine-tune the weights.")
    if left_out:
        notes.append(f"Rows left out, for having no label or repeating another row's case: {left_out}.")
    info = ModelInfo(record["bundle"], after["threshold"], record)
    report = Report(f"Calibration: {info.name}", task, [info], notes=notes, summary=after, before=before, plots=plots)
    report.write(output / "report.html")
    for name in map(task.score_figure, ("sensitivity", "specificity", "calibration_error")):
        old, new = (format_estimate(summary["metrics"][name]) for summary in (before, after))
        logger.info("%s: %s before, %s after", title_of(name), old, new)
    logger.info("%s\nWrote %s and %s", "\n".join(notes), output / "model.pt", output / "report.html")
