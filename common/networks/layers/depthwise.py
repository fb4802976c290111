"""A 3x3x3 depthwise convolution whose weight gradient is three 2D ones: the 3D CPU kernel for it is slow."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


def _as_slices(x: Tensor) -> Tensor:
    """(N, C, A, B, D) as a channels-last batch of N*A slices. No copy when `x` is channels-last."""
    return x.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)


class SlicewiseDepthwise(torch.autograd.Function):
    """`apply(x, weight)` equals `conv3d(x, weight, padding=1, groups=C)` for a (C, 1, 3, 3, 3) weight."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv3d(x, weight, padding=1, groups=x.shape[1])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        channels = x.shape[1]
        grad = grad.contiguous(memory_format=torch.channels_last_3d)
        dx = F.conv3d(grad, weight.flip(2, 3, 4), padding=1, groups=channels)
        # One empty slice after each sample lets the whole batch shift by a slice without samples mixing.
        xs, gs = (_as_slices(F.pad(t, (0, 0, 0, 0, 0, 1))) for t in (x, grad))
        planes = [
            conv2d_weight(a, (channels, 1, 3, 3), b, padding=1, groups=channels)
            for a, b in ((xs[:-1], gs[1:]), (xs, gs), (xs[1:], gs[:-1]))
        ]
        return dx, torch.stack(planes, dim=2)
