"""Latent equilibrium attention (LEA), which has no parameters.

Per sample and channel, with mean m and population variance v over all positions::

    W = 2(X - m) / ((X - m)^2 + 2v + 2 lambda)      B = (X + m) W / 2
    Y = (X - W sigmoid(X) - B)^2 + W / 2            out = X sigmoid(Y)
"""

from typing import Any

import torch
from torch import Tensor, nn

_CHUNK_VALUES = 1 << 17  # a chunk and its temporaries stay in a CPU's cache


class LEA(nn.Module):
    """Weights each voxel by how far it stands from its channel's mean.

    LEA on (N, C, ...) tensors. `fast=False` evaluates the equations as written, through autograd.

    Example:
        >>> LEA()(torch.rand(2, 4, 8, 16, 16)).shape
        torch.Size([2, 4, 8, 16, 16])
    """

    def __init__(self, lam: float = 1e-4, fast: bool = True) -> None:
        super().__init__()
        self.lam = lam
        self.fast = fast

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(torch.promote_types(x.dtype, torch.float32))  # 2v + 2 lambda underflows in half precision
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript only skips a block under this bare test)
            if self.fast and not torch.compiler.is_compiling() and not torch.jit.is_tracing():
                return self._fused(x)
        dims = list(range(2, x.dim()))
        m = x.mean(dims, keepdim=True)
        v = ((x - m) ** 2).mean(dims, keepdim=True)
        w = 2 * (x - m) / ((x - m) ** 2 + 2 * v + 2 * self.lam)
        b = (x + m) * w / 2
        y = (x - w * torch.sigmoid(x) - b) ** 2 + w / 2
        return x * torch.sigmoid(y)

    @torch.jit.unused
    def _fused(self, x: Tensor) -> Tensor:
        last = x.movedim(1, -1)
        out = _FusedLEA.apply(last.reshape(len(x), -1, x.shape[1]).contiguous(), self.lam)
        return out.view(last.shape).movedim(-1, 1)


def _terms(x: Tensor, lam: float) -> tuple[Tensor, ...]:
    """For (N, positions, C): d = X - m, the denominator q of W, W/2, sigmoid(X), t, e and sigmoid(Y).

    With t = 2 sigmoid(X) + X + m, the bracket of Y is e = X - t W/2.
    """
    m = x.mean(1, keepdim=True)
    d = x - m
    q = d * d
    q.add_(q.mean(1, keepdim=True).add_(lam), alpha=2)
    half_w = d / q
    s = x.sigmoid()
    t = torch.add(x, s, alpha=2).add_(m)
    e = torch.addcmul(x, half_w, t, value=-1)
    return d, q, half_w, s, t, e, torch.addcmul(half_w, e, e).sigmoid_()


def _chunk(x: Tensor) -> int:
    return len(x) if x.is_cuda else max(1, _CHUNK_VALUES // x[0].numel())


class _FusedLEA(torch.autograd.Function):
    """Keeps only its input, and works a few samples at a time: LEA is bound by memory, not arithmetic."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, lam: float) -> Tensor:
        ctx.save_for_backward(x)
        ctx.lam = lam
        out = torch.empty_like(x)
        for part, target in zip(x.split(_chunk(x)), out.split(_chunk(x)), strict=True):
            torch.mul(part, _terms(part, lam)[-1], out=target)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (whole,) = ctx.saved_tensors
        result = torch.empty_like(whole)
        size = _chunk(whole)
        for x, g, dx in zip(whole.split(size), grad.split(size), result.split(size), strict=True):
            d, q, half_w, s, t, e, gate = _terms(x, ctx.lam)
            torch.mul(g, gate, out=dx)
            dy = torch.addcmul(x, x, gate, value=-1).mul_(dx)
            de = e.mul_(dy)  # half of dL/de
            dd = dy.addcmul_(de, t, value=-2).div_(q)  # dL/d(W/2) over q
            dx.add_(de, alpha=2)
            dt = de.mul_(half_w)  # dL/dt over -2
            dx.addcmul_(dt, s.addcmul_(s, s, value=-1).add_(0.5), value=-4)
            dq = half_w.mul_(dd)  # minus dL/dq
            dd.addcmul_(dq.add_(dq.mean(1, keepdim=True), alpha=2), d, value=-2)
            dx.add_(dd).sub_(dd.mean(1, keepdim=True).add_(dt.mean(1, keepdim=True), alpha=2))
        return result, None
