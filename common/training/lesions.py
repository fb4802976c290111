"""Teaching a mammogram network where lesions lie, besides whether there is a cancer."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from common.networks.lesion_net import AttentionMemoryConvNeXt
from common.training.batch_loss import BatchLoss
from common.transforms.arguments import number


class WithLesions(BatchLoss):
    """Cross-entropy, plus a loss on both maps of the cases that have `lesions`. Other networks have no maps.

    A lesion is a mass in one map, and in the other as malignant as its image. All else is neither. Lesions and the
    rest count alike, however small the lesions are.
    """

    def __init__(self, network: nn.Module, weight: float = 1) -> None:
        super().__init__()
        self.weight = number("weight", weight)
        if isinstance(network, AttentionMemoryConvNeXt):
            self.keep("maps", network.head)

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        loss = F.cross_entropy(logits.float(), target)
        if "maps" not in self.kept or "lesions" not in self.batch:
            return loss
        maps, lesions = self.kept.pop("maps"), self.batch["lesions"].to(target)
        known, lesions = lesions[:, 0, 0].isfinite(), lesions.nan_to_num()[:, None]
        wanted = torch.stack([target[:, 1], torch.ones_like(target[:, 1])], 1)[..., None, None].expand_as(maps)
        within = (F.binary_cross_entropy_with_logits(maps, wanted, reduction="none") * lesions).sum((2, 3))
        within = within / lesions.sum((2, 3)).clamp_min(1)
        elsewhere = F.softplus(maps) * (F.max_pool2d(lesions, 3, 1, 1) == 0)
        worst = elsewhere.flatten(2).topk(min(8, lesions[0].numel()), dim=2).values.mean(2)
        each = within + worst / 2 + 4 * elsewhere.mean((2, 3))
        return loss + self.weight * (each.mean(1) * known).mean()
