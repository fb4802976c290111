"""Crop/non-local pooling: halves each axis and doubles the channels, by joining two branches.

One is the central half of each axis. The other is maxpool(x * w), with the weight map::

    w_i = sigmoid(back(y_i))        y_i = sum_j softmax_j(p(x_i) . q(x_j)) r(x_j)

where p, q and r are 1x1x1 convolutions to C/2 and back is one to C.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _rows(x: Tensor) -> Tensor:
    return x.flatten(2).transpose(1, 2)[:, None].contiguous()


class CropNonLocalPool(nn.Module):
    """Halves a volume by joining its centre to an attention-weighted max pool.

    (N, C, D, H, W) to (N, 2C, D/2, H/2, W/2), rounded up.

    The attention is computed in blocks, never as a whole matrix. `key_stride` above 1 also max-pools q and r,
    so that j runs over that many times fewer positions along each axis.

    Example:
        >>> CropNonLocalPool(8)(torch.rand(2, 8, 6, 16, 16)).shape
        torch.Size([2, 16, 3, 8, 8])
    """

    def __init__(self, channels: int, key_stride: int = 2) -> None:
        super().__init__()
        self.p, self.q, self.r = (nn.Conv3d(channels, channels // 2, 1) for _ in range(3))
        self.back = nn.Conv3d(channels // 2, channels, 1)
        self.reduce = nn.MaxPool3d(key_stride, ceil_mode=True)
        self.pool = nn.MaxPool3d(2, ceil_mode=True)

    def forward(self, x: Tensor) -> Tensor:
        y = F.scaled_dot_product_attention(
            _rows(self.p(x)), _rows(self.reduce(self.q(x))), _rows(self.reduce(self.r(x))), scale=1.0
        )
        weight = torch.sigmoid(self.back(y[:, 0].transpose(1, 2).unflatten(2, x.shape[2:])))
        pooled = self.pool(x * weight)
        centre = x
        for axis in (2, 3, 4):
            centre = centre.narrow(axis, (x.shape[axis] - pooled.shape[axis]) // 2, pooled.shape[axis])
        return torch.cat([centre, pooled], 1)
