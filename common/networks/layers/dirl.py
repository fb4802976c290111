"""The dense inverted residual (DIRL) block.

For an input Xm of c channels, h = 4c, pw a 1x1x1 convolution and bn a batch norm::

    X1  = pw(relu(bn(Xm)))             c -> h
    X1' = pw(cat(Xm, X1))              -> h
    X2  = depthwise(relu(bn(X1')))     3x3x3
    X2' = pw(cat(Xm, X1', X2))         -> h
    X3  = LEA(bn(X2'))
    X3' = pw(cat(Xm, X1', X2', X3))    -> h
    X4  = bn(pw(X3'))                  -> out
    result = Xm + X4 when the shapes agree, else relu(pw(Xm)) + X4

A halving block gives stride 2 to X1 and the shortcut, and passes the Xm of the concatenations through a
stride-2 pw. Batch norm stands only before a non-linearity and at the end, so the pws between multiply into one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from common.networks.layers.depthwise import SlicewiseDepthwise
from common.networks.layers.lea import LEA


def _pointwise(inputs: int, outputs: int, stride: int = 1) -> nn.Conv3d:
    conv = nn.Conv3d(inputs, outputs, 1, stride, bias=False)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="linear")
    return conv


def _convolve(x: Tensor, matrix: Tensor) -> Tensor:
    return F.conv2d(x.permute(0, 2, 3, 4, 1).flatten(1, 2).contiguous().permute(0, 3, 1, 2), matrix[:, :, None, None])


def _for_norm(x: Tensor) -> Tensor:
    """Batch norm on a CPU is ten times slower on channels-last tensors whose channels do not fill a vector."""
    return x.contiguous() if x.shape[1] < 16 else x


def _mix(parts: list[Tensor], matrices: list[Tensor]) -> Tensor:
    """pw(cat(parts)) without the concatenation, on channels-last tensors.

    Matrix products are fastest for many channels. For few, a CPU's are up to ten times slower than its convolutions.
    """
    if min(matrices[0].shape) < 32:
        out = _convolve(parts[0], matrices[0])
        for i in range(1, len(parts)):
            out += _convolve(parts[i], matrices[i])
        return out.view(-1, out.shape[1], parts[0].shape[2], parts[0].shape[3], parts[0].shape[4])
    rows = [part.permute(0, 2, 3, 4, 1).flatten(0, -2) for part in parts]
    out = rows[0] @ matrices[0].T
    for i in range(1, len(rows)):
        out.addmm_(rows[i].to(out.dtype), matrices[i].T.to(out.dtype))
    shape = parts[0].shape
    return out.view(-1, shape[2], shape[3], shape[4], out.shape[1]).permute(0, 4, 1, 2, 3)


class DIRLBlock(nn.Module):
    """A residual block that widens its input and joins every inner step to the next.

    (N, channels, ...) to (N, out_channels, ...). The fast and the literal form share one state dict.

    Example:
        >>> DIRLBlock(4, 8, stride=2)(torch.rand(2, 4, 8, 16, 16)).shape
        torch.Size([2, 8, 4, 8, 8])
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        stride: int = 1,
        attention: bool = True,
        lam: float = 1e-4,
        fast: bool = True,
    ) -> None:
        super().__init__()
        c, h = channels, 4 * channels
        self.stride = stride
        self.fast = fast
        self.norm_in = nn.BatchNorm3d(c)
        self.expand = _pointwise(c, h, stride)
        self.halve = _pointwise(c, c, stride) if stride > 1 else None
        self.dense1 = _pointwise(c + h, h)
        self.norm1 = nn.BatchNorm3d(h)
        self.depthwise = nn.Conv3d(h, h, 3, padding=1, groups=h, bias=False)
        nn.init.kaiming_normal_(self.depthwise.weight)
        self.dense2 = _pointwise(c + 2 * h, h)
        self.norm2 = nn.BatchNorm3d(h)
        self.attention = LEA(lam, fast) if attention else nn.Identity()
        self.dense3 = _pointwise(c + 3 * h, h)
        self.project = _pointwise(h, out_channels)
        self.norm_out = nn.BatchNorm3d(out_channels)
        self.shortcut = _pointwise(c, out_channels, stride) if stride > 1 or c != out_channels else None

    def forward(self, x: Tensor) -> Tensor:
        return self._folded(x) if self.fast else self._literal(x)

    def _literal(self, x: Tensor) -> Tensor:
        x1 = self.expand(F.relu(self.norm_in(x)))
        xm = x if self.halve is None else self.halve(x)
        x1d = self.dense1(torch.cat([xm, x1], 1))
        x2 = self.depthwise(F.relu(self.norm1(x1d)))
        x2d = self.dense2(torch.cat([xm, x1d, x2], 1))
        x3 = self.attention(self.norm2(x2d))
        x3d = self.dense3(torch.cat([xm, x1d, x2d, x3], 1))
        x4 = self.norm_out(self.project(x3d))
        return x4 + (x if self.shortcut is None else F.relu(self.shortcut(x)))

    def _folded(self, x: Tensor) -> Tensor:
        """Everything before the depthwise convolution is linear in u = cat(Xm, relu(bn(Xm))), of 2c channels."""
        c, s = x.shape[1], self.stride
        h = 4 * c
        active = self.norm_in(_for_norm(x))
        if s > 1:
            x, active = x[:, :, ::s, ::s, ::s], active[:, :, ::s, ::s, ::s]
        u = torch.cat([x.permute(0, 2, 3, 4, 1), F.relu(active).permute(0, 2, 3, 4, 1)], -1).permute(0, 4, 1, 2, 3)

        a_m, a_1 = self.dense1.weight.flatten(1).split([c, h], 1)
        b_m, b_1, b_2 = self.dense2.weight.flatten(1).split([c, h, h], 1)
        c_m, c_1, c_2, c_3 = (self.project.weight.flatten(1) @ self.dense3.weight.flatten(1)).split([c, h, h, h], 1)
        if self.halve is not None:
            halve = self.halve.weight.flatten(1)
            a_m, b_m, c_m = a_m @ halve, b_m @ halve, c_m @ halve
        u_to_x1d = torch.cat([a_m, a_1 @ self.expand.weight.flatten(1)], 1)
        u_to_x2d = F.pad(b_m, (0, c)) + b_1 @ u_to_x1d
        u_to_x4 = F.pad(c_m, (0, c)) + c_1 @ u_to_x1d

        x2 = self._depthwise(F.relu(self.norm1(_mix([u], [u_to_x1d])), inplace=True))
        x2d = _mix([u, x2], [u_to_x2d, b_2])
        x4 = self.norm_out(_for_norm(_mix([u, x2d, self.attention(self.norm2(x2d))], [u_to_x4, c_2, c_3])))
        return x4 + (x if self.shortcut is None else F.relu(_mix([x], [self.shortcut.weight.flatten(1)])))

    def _depthwise(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript only skips a block under this bare test)
            if self.training and not x.is_cuda and x.dtype == self.depthwise.weight.dtype:
                return SlicewiseDepthwise.apply(x, self.depthwise.weight)
        return self.depthwise(x)
