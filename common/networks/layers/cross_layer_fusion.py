"""Cross-layer fusion, which replaces a bottleneck's 3x3 convolution.

The channels are split into S parts: y_1 = x_1, y_i = conv3x3(x_i + y_(i-1)), and the y are joined.
With stride 2 the sizes of x_i and y_(i-1) differ, so nothing is added, and the first part is average-pooled.
"""

import torch
from torch import Tensor, nn


class CrossLayerFusion(nn.Module):
    """Convolves groups of channels in a chain, so that one layer sees several scales.

    (N, C, H, W) to (N, C, H / stride, W / stride). The parts see 1, 3, 5, ... pixels across.

    Example:
        >>> CrossLayerFusion(64, stride=2)(torch.rand(2, 64, 28, 28)).shape
        torch.Size([2, 64, 14, 14])
    """

    def __init__(self, channels: int, scales: int = 4, stride: int = 1) -> None:
        super().__init__()
        if scales < 2 or channels % scales:
            raise ValueError(f"scales must be 2 or more and divide {channels} channels, got {scales}")
        self.width = channels // scales
        self.chained = stride == 1
        self.first = nn.Identity() if self.chained else nn.AvgPool2d(3, stride, 1)
        self.convs = nn.ModuleList(
            nn.Conv2d(self.width, self.width, 3, stride, 1, bias=False) for _ in range(scales - 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = x.split(self.width, 1)
        ys = [self.first(parts[0])]
        for i, conv in enumerate(self.convs):
            ys.append(conv(parts[i + 1] + ys[-1] if self.chained else parts[i + 1]))
        return torch.cat(ys, 1)
