"""The figures by which epochs are compared."""

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import distributed
from torch.nn import functional as F

from common.data.task import Task
from common.engine.processes import rank_and_size
from common.metrics.figures import auc, confusion, kappa


def own_share(dataset: Sized) -> list[int]:
    """This process's validation cases. DistributedSampler would repeat some to make the shares equal."""
    rank, size = rank_and_size()
    return list(range(rank, len(dataset), size))


class ValidationFigures:
    """Sets `val_loss` (cross-entropy against the targets), `val_auc`, `val_cases` and, for grades, `val_kappa`."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.batches: list[tuple[torch.Tensor, ...]] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._collect)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._compute)

    def _collect(self, engine: Any) -> None:
        output = engine.state.output
        self.batches.append((output["pred"].float().cpu(), output["label"].cpu(), engine.state.batch["class"]))

    def _compute(self, engine: Engine) -> None:
        shares: list[Any] = [self.batches] * rank_and_size()[1]
        if len(shares) > 1:
            distributed.all_gather_object(shares, self.batches)
        self.batches = []
        logits, targets, classes = map(torch.cat, zip(*(batch for share in shares for batch in share), strict=True))
        labels, probabilities = classes[classes >= 0].numpy(), logits[classes >= 0].softmax(1).numpy()
        engine.state.metrics |= {
            "val_loss": float(F.cross_entropy(logits, targets)),
            "val_auc": auc(labels >= self.task.first_positive, self.task.score(probabilities)),
            "val_cases": len(logits),
        }
        if self.task.graded:
            counts = confusion(labels, np.argmax(probabilities, 1), len(self.task.classes))
            engine.state.metrics["val_kappa"] = kappa(counts, quadratic=True)
