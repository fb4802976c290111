"""CBAM, and the attention modules that the retinopathy paper compares it with. All keep (N, C, H, W)."""

import math

import torch
from torch import Tensor, nn


def _bottleneck(channels: int, reduction: int) -> nn.Sequential:
    hidden = max(1, channels // reduction)
    last = nn.Conv2d(hidden, channels, 1, bias=False)
    nn.init.zeros_(last.weight)  # a constant gate at first, which leaves pretrained features as they are
    return nn.Sequential(nn.Conv2d(channels, hidden, 1, bias=False), nn.ReLU(), last)


class CBAM(nn.Module):
    """Weights the channels of a feature map, and then its locations.

    F' = F sigmoid(mlp(avg F) + mlp(max F)); out = F' sigmoid(conv7x7([mean over C, max over C] of F')).

    Example:
        >>> CBAM(64)(torch.rand(2, 64, 14, 14)).shape
        torch.Size([2, 64, 14, 14])
    """

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.mlp = _bottleneck(channels, reduction)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        nn.init.zeros_(self.spatial.weight)

    def forward(self, x: Tensor) -> Tensor:
        x = x * torch.sigmoid(self.mlp(x.mean((2, 3), keepdim=True)) + self.mlp(x.amax((2, 3), keepdim=True)))
        return x * torch.sigmoid(self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)))


class SE(nn.Module):
    """Weights channels by a small network on their means.

    Squeeze and excitation: F sigmoid(mlp(avg F)).

    Example:
        >>> SE(64)(torch.rand(2, 64, 14, 14)).shape
        torch.Size([2, 64, 14, 14])
    """

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        self.mlp = _bottleneck(channels, reduction)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.mlp(x.mean((2, 3), keepdim=True)))


class ECA(nn.Module):
    """Weights each channel by its neighbours' means.

    Efficient channel attention: F sigmoid(conv1d(avg F)), with an odd kernel near (log2 C + 1) / 2.

    Example:
        >>> ECA(64)(torch.rand(2, 64, 14, 14)).shape
        torch.Size([2, 64, 14, 14])
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(self.conv(x.mean((2, 3))[:, None]))[:, 0, :, None, None]


class NAM(nn.Module):
    """Weights channels by their batch norm's scale.

    Normalisation-based channel attention: F sigmoid(bn(F) |gamma| / sum |gamma|).

    Example:
        >>> NAM(64)(torch.rand(2, 64, 14, 14)).shape
        torch.Size([2, 64, 14, 14])
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        gamma = self.norm.weight.abs()
        return x * torch.sigmoid(self.norm(x) * (gamma / gamma.sum())[:, None, None])


ATTENTION = {"cbam": CBAM, "se": SE, "eca": ECA, "nam": NAM, "none": nn.Identity}
