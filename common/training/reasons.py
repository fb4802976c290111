"""Teaching the judge why a picture is ungradable, besides whether it is."""

from collections.abc import Mapping
from typing import Any

from ignite.engine import Engine, Events
from torch import Tensor, nn
from torch.nn import functional as F

from common.networks.judge_net import JudgeNet


class WithReasons(nn.Module):
    """Cross-entropy, plus losses on the `reason` and the `detail` of the cases that have them.

    It is both the trainer's loss and one of its handlers, since a trainer hands its loss only the labels.
    """

    def __init__(self, network: JudgeNet) -> None:
        super().__init__()
        self.split = network.split
        self.batch: Mapping[str, Any] = {}
        network.head.register_forward_hook(self._keep_outputs)

    def _keep_outputs(self, _layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        self.outputs = output.float()

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, lambda engine: setattr(self, "batch", engine.state.batch))

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        _, reasons, detail = self.split(self.outputs)
        why = F.cross_entropy(reasons, self.batch["reason"].to(target.device), ignore_index=-1, reduction="none")
        kept = self.batch["detail"].to(target)
        how_much = F.binary_cross_entropy_with_logits(detail[:, 0], kept.nan_to_num(), reduction="none")
        return F.cross_entropy(logits.float(), target) + (why * target[:, 1] + how_much * kept.isfinite()).mean()
