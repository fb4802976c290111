"""The outcome of each row of a manifest, from the first case to predictions.csv, metrics.json and the report."""

import heapq
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from common.data.manifest import Case, Manifest, by_scan
from common.data.task import Task
from common.engine.cases import file_hash, pixel_hash
from common.engine.journal import Journal
from common.engine.weights import Seen
from common.errors import InputError, refuse_all
from common.io.files import change_stamp, short_hash, write_json
from common.metrics.summary import summarise
from common.outputs.pictures import case_picture
from common.outputs.plots import calibration_plot, confusion_plot, roc_plot
from common.outputs.predictions import ModelInfo, joint_threshold, result_cells, result_columns, write_predictions
from common.outputs.report import MAX_SHOWN, Report

logger = logging.getLogger(__name__)
_SEEN = "the weights were trained or validated on this patient or image, or calibrated on it"
_ALLOW = "Remove them, or pass --allow-seen (in a config, --allow_seen True) for figures that are too good."


@dataclass
class Results:
    """Call `open`, then `record` or `fail` for each of `pending()`, then `close`.

    Attributes:
        evaluate: also work out figures from the labels, refusing cases that the weights have seen.
        resume: keep the cases that an earlier job finished here with the same weights and unchanged files.
        attachments: the files that each case also gets, of "heatmap" and "dicom_sr".
    """

    manifest: Manifest
    task: Task
    models: Sequence[ModelInfo]
    output_dir: str | Path
    evaluate: bool = False
    allow_seen: bool = False
    resume: bool = False
    notes: Sequence[str] = ()
    attachments: Sequence[str] = ()

    def __post_init__(self) -> None:
        for flag in ("allow_seen", "resume"):
            if not isinstance(getattr(self, flag), bool):
                raise InputError(f"{flag} must be True or False, got {getattr(self, flag)!r}.")
        self.folder = Path(str(self.output_dir))
        self.journal = Journal(self.folder / ".progress.jsonl")
        self.seen = Seen([model.record for model in self.models] if self.evaluate else [])
        self.probabilities: dict[int, np.ndarray] = {}
        self.messages: dict[int, str] = {}
        self.familiar: set[int] = set()
        self.summary: dict[str, Any] | None = None
        self._keys: dict[int, str] = {}
        self._stamp = lru_cache(maxsize=1)(change_stamp)

    @property
    def cases(self) -> list[Case]:
        return self.manifest.cases

    def open(self) -> None:
        """Refuse what can be refused before any work is done."""
        if not self.cases:
            raise InputError("There is nothing to score. Pass --manifest cases.csv.")
        theirs = ["model.pt", "checkpoint.pt", "study.json"] + ([] if self.evaluate else ["metrics.json"])
        theirs += ["predictions.csv"] * (self.manifest.path.resolve() == (self.folder / "predictions.csv").resolve())
        for name in theirs:
            if (self.folder / name).exists():
                raise InputError(
                    f"{self.folder}: holds {name}, and its job's results would be lost. Choose another folder."
                )
        if self.evaluate:
            self._check_evaluation()
        self.begin()

    def begin(self) -> None:
        self.journal.start(keep=self.resume)
        finished = {entry["key"]: entry["probabilities"] for entry in self.journal}
        for index in by_scan(self.cases):
            if self.cases[index].problem:
                self.messages[index] = self.cases[index].problem
            elif finished and self._key(index) in finished:
                self.probabilities[index] = np.array(finished[self._key(index)])
        if self.resume:
            logger.info("Resuming: %d of %d cases are done.", len(self.probabilities), len(self.cases))

    def _check_evaluation(self) -> None:
        self.manifest.require("label", purpose="evaluation")
        labelled = [index for index in by_scan(self.cases) if self.cases[index].label is not None]
        if not labelled:
            reason = next((f" (row {case.line}: {case.problem})" for case in self.cases if case.problem), "")
            raise InputError(f"{self.manifest.path}: no row has a usable label{reason}.")
        for index in labelled:
            case = self.cases[index]
            if not case.problem and self.seen.side_of(*case.groups, file_hash(case)):
                self.familiar.add(index)
        if self.familiar and not self.allow_seen:
            lines = [str(self.cases[index].line) for index in sorted(self.familiar)]
            listed = ", ".join(lines[:20]) + (", ..." if len(lines) > 20 else "")
            refuse_all(
                f"{self.manifest.path}: in {len(lines)} of {len(self.cases)} rows, {_SEEN}. {_ALLOW}",
                [f"rows {listed}"],
            )

    def _key(self, index: int) -> str:
        if index not in self._keys:
            case, weights = self.cases[index], [model.record["weights_hash"] for model in self.models]
            self._keys[index] = short_hash(
                weights,
                case.request(),
                self._stamp(case.image),
                self.evaluate,
                self.allow_seen,
                self.attachments,
                case.line if self.attachments else 0,
            )
        return self._keys[index]

    def attachment(self, index: int, kind: str) -> Path:
        """Named by the row and by what made it, so that an earlier job's is told apart."""
        suffix = ".dcm" if kind == "dicom_sr" else ".nii.gz" if self.task.needs_point else ".png"
        return Path(kind, f"row{self.cases[index].line}_{self._key(index)[:8]}{suffix}")

    def pending(self) -> list[int]:
        return [
            index for index in by_scan(self.cases) if index not in self.probabilities and index not in self.messages
        ]

    def fail(self, index: int, message: str) -> None:
        self.messages[index] = message

    def record(self, index: int, probabilities: np.ndarray, loaded: Mapping[str, Any]) -> None:
        """Keep a case's (models, classes) probabilities. `loaded` is what the reader gave."""
        if not np.isfinite(probabilities).all():
            return self.fail(index, "The network's output is not a number. The weights may be damaged.")
        if self.cases[index].label is not None and self.seen.sides and self.seen.side_of(pixel_hash(loaded)):
            self.familiar.add(index)
            if not self.allow_seen:
                return self.fail(index, f"{self.cases[index].image}: {_SEEN}. {_ALLOW}")
        self.probabilities[index] = probabilities.astype(float)
        self.journal.append(
            {"key": self._key(index), "probabilities": probabilities.tolist(), "picture": case_picture(loaded)}
        )
        return None

    def row(self, index: int) -> dict[str, Any]:
        """A case's result cells."""
        if index not in self.probabilities:
            return {"status": "error", "message": self.messages[index]}
        files = {kind: self.attachment(index, kind).as_posix() for kind in self.attachments}
        return {
            "status": "ok",
            "message": "",
            **result_cells(self.task, self.models, self.probabilities[index]),
            **files,
        }

    def close(self) -> None:
        self.write_tables().write(self.folder / "report.html")
        current = {self.folder / self.attachment(i, kind) for i in self.probabilities for kind in self.attachments}
        for kind in ("heatmap", "dicom_sr"):
            for path in set(self.folder.glob(f"{kind}/row[0-9]*_{'[0-9a-f]' * 8}.*")) - current:
                path.unlink()  # an earlier job's, which must not be sent on with this one's

    def raise_if_failed(self) -> None:
        """For configs, whose exit status can only be set by an error."""
        shown = [f"row {self.cases[i].line}: {message}" for i, message in sorted(self.messages.items())[:10]]
        refuse_all(
            f"{len(self.messages)} of {len(self.cases)} cases failed; see {self.folder / 'predictions.csv'}.", shown
        )

    def write_tables(self) -> Report:
        """Write predictions.csv and any metrics.json, and return the report that goes with them."""
        ours = [*result_columns(self.task, self.models), *self.attachments]
        write_predictions(self.folder, self.manifest, ours, map(self.row, range(len(self.cases))))
        plots = self._measure() if self.evaluate else {}
        notes = list(self.notes)
        if self.familiar and self.allow_seen:
            notes.append(
                f"In {len(self.familiar)} rows, {_SEEN}. The figures are better than they would be on new patients."
            )
        if self.summary and self.summary["unlabelled"]:
            notes.append(f"{self.summary['unlabelled']} cases have no label, and are left out of the figures.")
        report = Report(
            title=f"{'Evaluation' if self.evaluate else 'Predictions'}: {', '.join(m.name for m in self.models)}",
            task=self.task,
            models=self.models,
            scored=len(self.probabilities),
            failed=len(self.messages),
            explained="heatmap" in self.attachments,
            notes=notes,
            cards=self._cards(),
            failures=[{"line": self.cases[i].line, "message": m} for i, m in sorted(self.messages.items())[:MAX_SHOWN]],
            summary=self.summary,
            plots=plots,
        )
        if not self.messages:
            self.journal.path.unlink()
        return report

    def _measure(self) -> dict[str, bytes]:
        indices = [index for index in sorted(self.probabilities) if self.cases[index].label is not None]
        if not indices:
            (self.folder / "metrics.json").unlink(missing_ok=True)
            return {}
        cases, threshold = [self.cases[index] for index in indices], joint_threshold(self.models)
        each = np.array([self.probabilities[index] for index in indices])
        self.summary = summarise(self.task, cases, each.mean(1), threshold) | {
            "failed": len(self.messages),
            "unlabelled": len(self.probabilities) - len(indices),
            "seen_by_weights": len(self.familiar.intersection(indices)),
            "weights": {model.name: model.record["weights_hash"] for model in self.models},
        }
        write_json(self.folder / "metrics.json", self.summary)

        positive = np.array([case.label for case in cases]) >= self.task.first_positive
        score = self.task.score(each.mean(1))
        curves = {"mean" if len(self.models) > 1 else self.models[0].name: score}
        curves |= {model.name: self.task.score(each[:, i]) for i, model in enumerate(self.models)}
        if all(case.diameter_mm is not None for case in cases):
            curves["diameter"] = np.array([case.diameter_mm for case in cases])
        plots = {"ROC": roc_plot(positive, curves, threshold)} if 0 < positive.sum() < len(positive) else {}
        plots["Confusion"] = confusion_plot(np.array(self.summary["confusion"]), self.task.labels)
        return plots | {"Calibration": calibration_plot(positive, {"": score})}

    def _interest(self, index: int) -> float:
        mean, label = self.probabilities[index].mean(0), self.cases[index].label
        if not self.evaluate:
            return float(self.task.score(mean))
        return -1.0 if label is None else float(self.task.expected_error(mean, label))

    def _cards(self) -> list[dict[str, Any]]:
        shown = heapq.nlargest(MAX_SHOWN, sorted(self.probabilities), key=self._interest)
        wanted = {self._key(index) for index in shown}
        pictures = {entry["key"]: entry["picture"] for entry in self.journal if entry["key"] in wanted}
        cards = []
        for index in shown:
            case = self.cases[index]
            cards.append(
                {
                    "line": case.line,
                    "name": case.name,
                    "label": case.label,
                    "result": self.row(index),
                    "picture": pictures[self._key(index)],
                }
            )
        return cards
