"""What the losses share that need more than the logits and the labels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor, nn


class BatchLoss(nn.Module):
    """Both a trainer's loss and one of its handlers, since a trainer hands its loss only the labels.

    Attributes:
        kept: the latest output of each layer that it was told to `keep`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.batch: Mapping[str, Any] = {}
        self.kept: dict[str, Tensor] = {}

    def keep(self, name: str, layer: nn.Module) -> None:
        layer.register_forward_hook(partial(self._keep, name))

    def _keep(self, name: str, _layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        self.kept[name] = output.float()

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, lambda engine: setattr(self, "batch", engine.state.batch))
