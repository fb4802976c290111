"""3D dense inverted residuals latent equilibrium attention network (DIRLEAN)."""

from typing import Any

import torch
from torch import Tensor, nn

from common.networks.layers.angular import AngularLinear
from common.networks.layers.dirl import DIRLBlock
from common.networks.layers.lea import LEA

STEM_WIDTH = 4
STAGE_WIDTHS = ((4,), (8, 16), (24, 32, 64, 128), (256,))


def _plain_block(channels: int, out_channels: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv3d(channels, out_channels, 3, stride, 1, bias=False), nn.BatchNorm3d(out_channels), nn.ReLU(inplace=True)
    )


class _KeepCentre(nn.Module):
    """Drops an axis's first voxel if a stride of 2 would otherwise skip its middle one, where the nodule is.

    It does nothing to the paper's 32x32x32 crop. Without it, a shallow crop is reduced to its outermost slice.
    """

    def forward(self, x: Tensor) -> Tensor:
        return x[:, :, x.shape[2] // 2 % 2 :, x.shape[3] // 2 % 2 :, x.shape[4] // 2 % 2 :]


class Dirlean(nn.Module):
    """(N, in_channels, D, H, W) to logits (N, num_classes).

    Args:
        dirl: DIRL blocks; otherwise one 3x3x3 convolution, batch norm and ReLU stand for each.
        attention: LEA inside the blocks and after the first three stages.
        fast: the folded, channels-last form. It has the literal form's weights and results.
    """

    def __init__(
        self, in_channels: int = 1, num_classes: int = 2, dirl: bool = True, attention: bool = True, fast: bool = True
    ) -> None:
        super().__init__()
        self.fast = fast
        stem: Any = _plain_block(in_channels, STEM_WIDTH, 1)
        nn.init.normal_(stem[0].weight[:, 0], 0.15, 0.07)
        layers: list[nn.Module] = [stem]
        channels = STEM_WIDTH
        for stage, widths in enumerate(STAGE_WIDTHS):
            for position, width in enumerate(widths):
                stride = 2 if stage > 0 and position == 0 else 1
                block = (
                    DIRLBlock(channels, width, stride, attention, fast)
                    if dirl
                    else _plain_block(channels, width, stride)
                )
                layers.append(nn.Sequential(_KeepCentre(), block) if stride > 1 else block)
                channels = width
            if stage < len(STAGE_WIDTHS) - 1:
                layers.append(LEA(fast=fast) if attention else nn.Identity())
        self.features = nn.Sequential(*layers)
        self.norm = nn.BatchNorm1d(channels)  # maxima are all positive, and the angular layer has no bias
        nn.init.constant_(self.norm.weight, 0.1)
        for conv in self.features.modules():
            # Kernels start near a blur. Halving keeps one voxel in eight, so random ones lose a nodule's size.
            if isinstance(conv, nn.Conv3d) and conv.groups > 1:
                nn.init.normal_(conv.weight, 0.15, 0.14)
        self.head = AngularLinear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        if self.fast:
            x = x.to(memory_format=torch.channels_last_3d)
        return self.head(self.norm(self.features(x).amax((2, 3, 4))))

    def heat_layer(self) -> nn.Module:
        return self.features[-2]
