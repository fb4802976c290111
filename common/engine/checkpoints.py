"""Where a run starts from, and what it keeps after each epoch."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, distributed, nn

from common.engine.processes import rank_and_size
from common.engine.run_folder import RunFolder
from common.engine.schedule import Reseed
from common.engine.weights import load_state, serialised
from common.errors import InputError
from common.io.files import written_aside
from common.io.table import write_table

logger = logging.getLogger(__name__)


class Checkpoints:
    """Starts or resumes the run, then after each epoch's validation keeps the best weights and all needed to resume.

    A new run starts from the cohort's weights if it has any, else from `pretraining` if given, else from random ones.

    Args:
        stateful: what else has a state dict, such as the optimiser.
        validator: the best epoch is the one with its lowest `val_loss`.
        pretraining: called with the backbone and the training batches.
    """

    def __init__(
        self,
        folder: RunFolder,
        network: Any,
        stateful: Mapping[str, Any],
        validator: Engine,
        reseed: Reseed,
        pretraining: Callable[[nn.Module, Iterable[Any]], None] | None = None,
    ) -> None:
        self.folder = folder
        self.network = network
        self.stateful = {"network": network, **stateful}
        self.validator = validator
        self.reseed = reseed
        self.pretraining = pretraining
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.losses: list[float] = []
        self.started = 0.0

    @property
    def best_epoch(self) -> int:
        return int(min(self.history, key=lambda row: row["val_loss"])["epoch"])

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_STARTED, self._begin_epoch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _parts(self, engine: Any) -> dict[str, Any]:
        return self.stateful | ({"scaler": engine.scaler} if engine.scaler else {})

    def _start(self, engine: Any) -> None:
        path = self.folder.path / "checkpoint.pt"
        if path.is_file():
            saved = torch.load(path, map_location="cpu", weights_only=True)
            for name, part in self._parts(engine).items():
                if name in saved:
                    part.load_state_dict(saved[name])
            self.history, self.best = saved["history"], saved["best"]
            engine.state.epoch = len(self.history)
            engine.state.iteration = len(self.history) * engine.state.epoch_length
            logger.info("Resuming after epoch %d.", len(self.history))
        elif weights := self.folder.cohort.weights:
            load_state(self.network, weights)
        elif self.pretraining:
            self._pretrain(self.pretraining)
        self._share(self.network.state_dict().values())

    def _pretrain(self, pretraining: Callable[[nn.Module, Iterable[Any]], None]) -> None:
        path = self.folder.path / "pretrained.pt"
        if rank_and_size()[0] > 0:
            return
        if not path.is_file():
            frozen = [parameter for parameter in self.network.parameters() if not parameter.requires_grad]
            self.network.requires_grad_(True)
            self.reseed(0)
            pretraining(self.network.backbone, self.reseed.loader)
            for parameter in frozen:
                parameter.requires_grad_(False)
            with written_aside(path) as temporary:
                temporary.write_bytes(serialised(self.network.backbone.state_dict()))
        load_state(self.network.backbone, path)

    @staticmethod
    def _share(tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if distributed.is_initialized() else ():
            distributed.broadcast(tensor, 0)

    def _begin_epoch(self, _engine: Engine) -> None:
        self.losses, self.started = [], time.perf_counter()

    def _note_loss(self, engine: Any) -> None:
        self.losses.append(engine.state.output["loss"].item())
        if engine.state.iteration % engine.state.epoch_length == 0:
            self._share(self.network.buffers())  # every process validates the same batch-norm statistics

    def _save(self, engine: Any) -> None:
        row = {"epoch": engine.state.epoch, "train_loss": sum(self.losses) / len(self.losses)}
        row |= self.validator.state.metrics | {"seconds": round(time.perf_counter() - self.started, 1)}
        if not math.isfinite(row["train_loss"] + row["val_loss"]):
            raise InputError(f"The loss is not finite in epoch {row['epoch']}. Train again with a lower learning_rate.")
        self.history.append(row)
        if self.best_epoch == engine.state.epoch:
            self.best = {name: value.detach().cpu().clone() for name, value in self.network.state_dict().items()}
        if rank_and_size()[0] == 0:
            states = {name: part.state_dict() for name, part in self._parts(engine).items()}
            with written_aside(self.folder.path / "checkpoint.pt") as temporary:
                temporary.write_bytes(
                    serialised({"format_version": 1, "history": self.history, "best": self.best, **states})
                )
            write_table(self.folder.path / "history.csv", list(row), self.history)
            logger.info(", ".join(f"{name} {value:.4g}" for name, value in row.items() if name != "val_cases"))
