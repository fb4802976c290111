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
        xs, gs, depth = _as_slices(x), _as_slices(grad), x.shape[2]

        def plane(inputs: Tensor, grads: Tensor) -> Tensor:
            if not len(inputs):
                return torch.zeros_like(weight[:, :, 0])
            return conv2d_weight(inputs, (channels, 1, 3, 3), grads, padding=1, groups=channels)

        if depth == 1:
            return dx, F.pad(plane(xs, gs)[:, :, None], (0, 0, 0, 0, 1, 1))
        # Shifting the whole batch by a slice needs no copy. It pairs each sample's last slice with the next's first,
        # so those pairs are taken off again.
        last, first = slice(depth - 1, -1, depth), slice(depth, None, depth)
        before = plane(xs[:-1], gs[1:]) - plane(xs[last], gs[first])
        after = plane(xs[1:], gs[:-1]) - plane(xs[first], gs[last])
        return dx, torch.stack([before, plane(xs, gs), after], dim=2)
