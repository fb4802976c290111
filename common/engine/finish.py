"""The end of a run: best epoch, calibration, threshold, one look at the test cases, and the files."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from common import __version__
from common.data.manifest import Manifest
from common.engine.checkpoints import Checkpoints
from common.engine.cohort import Entry
from common.engine.processes import rank_and_size
from common.engine.results import Results
from common.engine.weights import round_to_half, save_weights
from common.io.files import write_json
from common.metrics.calibration import balanced_threshold, fit_calibration
from common.metrics.summary import summarise
from common.networks.classifier import Classifier
from common.outputs.plots import curve_plot
from common.outputs.predictions import ModelInfo
from common.outputs.report import Report, format_estimate, title_of
from common.transforms.cache import read_cached

logger = logging.getLogger(__name__)
_FEW_CASES = 10


@dataclass
class Finish:
    """Attributes:
    second_stage: called with the backbone and the training batches, to fit what back-propagation does not.
    score_test: turn it off while trying recipes, and resume the chosen run with it on.
    public_data: the data set's name, if it is public. Only then does model.json list its patients.
    score_meaning: what reports say that these weights' scores mean.
    drawn_split: the manifest's split column was drawn at random, as a study's is, and not chosen by the user.
    """

    checkpoints: Checkpoints
    to_input: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    second_stage: Callable[[Any, Iterable[Any]], None] | None = None
    score_test: bool = True
    public_data: str | None = None
    score_meaning: str | None = None
    drawn_split: bool = False

    def __post_init__(self) -> None:
        self.folder = self.checkpoints.folder
        self.cohort = self.folder.cohort
        self.task = self.cohort.task
        self.network: Classifier = self.checkpoints.network

    def attach(self, engine: Engine) -> None:
        if rank_and_size()[0] == 0:
            engine.add_event_handler(Events.COMPLETED, self)

    def __call__(self, _engine: Engine) -> None:
        self.network.load_state_dict(self.checkpoints.best)
        self.network.eval()
        round_to_half(self.network)
        if self.second_stage:
            self.checkpoints.reseed(0)
            self.second_stage(self.network.backbone, self.checkpoints.reseed.loader)
            round_to_half(self.network)
        validation = self._labelled("validation")
        logits = self._logits(validation)
        self._calibrate(logits, np.array([entry.case.label for entry in validation]))
        record = self._record() | {
            "validation": self._summary("validation", validation, self.network.probabilities(logits))
        }
        test = self._labelled("test") if self.score_test else []
        probabilities = self.network.probabilities(self._logits(test)) if test else np.empty(0)
        record["test"] = self._summary("test", test, probabilities) if test else None
        record = save_weights(self.folder.path / "model.pt", self.network, record | {"seen": self._seen()})
        write_json(self.folder.path / "recipe.json", self.folder.recipe)
        self._report(ModelInfo(self.folder.name, float(self.network.threshold), record), test, probabilities)
        logger.info("Wrote %s and %s", self.folder.path / "model.pt", self.folder.path / "report.html")

    def _labelled(self, side: str) -> list[Entry]:
        return [entry for entry in self.cohort.on(side) if entry.case.label is not None]

    @torch.no_grad()
    def _logits(self, entries: list[Entry]) -> torch.Tensor:
        images = (self.to_input(read_cached(entry.cached))["image"] for entry in entries)
        return torch.cat([self.network.uncalibrated(image[None].to(self.network.scale.device)) for image in images])

    def _calibrate(self, logits: torch.Tensor, labels: np.ndarray) -> None:
        """A drawn validation side can be far from the data's prevalence, so its classes are weighted to it."""
        drawn = self.drawn_split or not self.cohort.split_is_given
        population = np.r_[labels, [entry.case.label for entry in self._labelled("train")]] if drawn else labels
        positives = int(np.sum(labels >= self.task.first_positive))
        if (fewest := min(positives, len(labels) - positives)) < _FEW_CASES:
            logger.warning("The calibration is rough: validation has only %d of the rarer class.", fewest)
        self.network.set_calibration(*fit_calibration(logits.cpu().numpy(), labels, population))
        self.network.threshold.fill_(balanced_threshold(population >= self.task.first_positive))

    def _summary(self, side: str, entries: list[Entry], probabilities: np.ndarray) -> dict[str, Any]:
        summary = summarise(self.task, [e.case for e in entries], probabilities, float(self.network.threshold))
        name, estimate = next(iter(summary["metrics"].items()))
        logger.info("%s %s: %s", side, title_of(name), format_estimate(estimate))
        if self.task.is_flat(probabilities):
            logger.warning("Every %s case has nearly the same score, so that figure means little.", side)
        return summary

    def _record(self) -> dict[str, Any]:
        return {
            "bundle": self.folder.name,
            "version": __version__,
            **self.folder.settings,
            "best_epoch": self.checkpoints.best_epoch,
            "command": self.folder.command,
            "parent": self.folder.parent,
            "recipe": self.folder.recipe,
            "score_meaning": self.score_meaning or self.task.meaning,
            "data": {"name": self.public_data, "fingerprint": self.cohort.fingerprint(), **self.cohort.counts()},
        }

    def _seen(self) -> dict[str, dict[str, list[str]]]:
        seen = {}
        for side in ("train", "validation"):
            inherited = self.cohort.parent["seen"][side] if self.cohort.parent else {"hashes": [], "patients": []}
            entries = self.cohort.on(side)
            patients = {group for entry in entries for group in entry.case.groups} if self.public_data else set()
            seen[side] = {
                "hashes": sorted({digest for entry in entries for digest in entry.hashes}.union(inherited["hashes"])),
                "patients": sorted(patients.union(inherited["patients"])),
            }
        return seen

    def _report(self, model: ModelInfo, test: list[Entry], probabilities: np.ndarray) -> None:
        history, best = self.checkpoints.history, self.checkpoints.best_epoch
        quality = [key for key in ("val_auc", "val_kappa") if key in history[0]]
        plots = {
            "Loss": curve_plot("Loss", history, ["train_loss", "val_loss"], best),
            "Validation": curve_plot("Validation", history, quality, best),
        }
        notes = [
            "; ".join(self.cohort.describe()) + f". Epoch {best} of {len(history)} had the lowest validation loss."
        ]
        report = Report(f"Training: {model.name}", self.task, [model], notes=notes, plots=plots)
        if test:
            manifest = Manifest(self.cohort.table.path, self.cohort.table.columns, [entry.case for entry in test])
            results = Results(manifest, self.task, [model], self.folder.path, evaluate=True)
            results.begin()
            for index, entry in enumerate(test):
                results.record(index, probabilities[index][None], self.cohort.reader(entry.case.request()))
            own = results.write_tables()
            notes.append("The figures and cases below are the test side's.")
            report = replace(own, title=report.title, notes=notes, plots={**plots, **own.plots})
        report.write(self.folder.path / "report.html")
