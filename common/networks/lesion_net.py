"""The mammogram bundle's default network: attention memory, then a map of where the cancer is."""

import torch
from torch import Tensor, nn

from common.networks.convnext import WIDTHS, convnext_trunk
from common.networks.layers.attention_memory import AttentionMemory


class AttentionMemoryConvNeXt(nn.Module):
    """Classifies a mammogram by its most suspicious places.

    (N, 1, rows, width) to two logits: attention memory, three stages of ConvNeXt-Tiny, and a `head` that gives two
    logits every 16 pixels, of cancer and of any mass. The image's logit is the mean of the `top` highest of the first.

    Args:
        memory: False leaves the paper's module out, to measure what it adds.

    Example:
        >>> AttentionMemoryConvNeXt(width=64)(torch.rand(2, 1, 96, 64)).shape
        torch.Size([2, 2])
    """

    def __init__(self, width: int = 384, top: int = 4, memory: bool = True, drop_path: float = 0.2) -> None:
        super().__init__()
        self.top = top
        self.memory = AttentionMemory(1, width) if memory else nn.Identity()
        self.trunk = convnext_trunk(drop_path)
        self.norm = nn.LayerNorm(WIDTHS[-1])
        self.head = nn.Sequential(nn.Conv2d(WIDTHS[-1], 128, 3, padding=1), nn.GELU(), last := nn.Conv2d(128, 2, 1))
        nn.init.constant_(last.bias, -2)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        features = self.trunk(self.memory(x).expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))
        maps = self.head(self.norm(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))
        logit = maps[:, 0].flatten(1).topk(self.top, dim=1).values.mean(1, keepdim=True)
        return torch.cat([-logit, logit], 1) / 2

    def heat_layer(self) -> nn.Module:
        return self.head[1]
