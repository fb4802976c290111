"""A small, fully convolutional 3D network that marks the centre of each nodule in a chest, and guesses its size."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_PRIOR_LOGIT = -6.0


def _unit(before: int, after: int, kernel: Sequence[int] = (3, 3, 3), stride: Sequence[int] = (1, 1, 1)) -> nn.Module:
    """A strided kernel has an even size here, so that its output lies midway between its inputs, mirrored or not."""
    padding = [(size - step) // 2 for size, step in zip(kernel, stride, strict=True)]
    conv = nn.Conv3d(before, after, kernel, stride, padding, bias=False)  # type: ignore[arg-type]
    return nn.Sequential(conv, nn.BatchNorm3d(after), nn.ReLU(inplace=True))


class DetectorNet(nn.Module):
    """A U-Net of three levels, whose output has half its input's rows and columns.

    The input is (N, 2, slices, rows, columns): CT as -1 to 1, and a constant, the logarithm of how many times the view
    was shrunk. Slices must divide by 4, and rows and columns by 8. The output's two channels are the logit of a
    nodule's centre, and the logarithm of its diameter in pixels. It starts in evaluation mode.

    Attributes:
        threshold: the score from which a peak counts as a finding. Training sets it.

    Example:
        >>> DetectorNet()(torch.rand(1, 2, 24, 64, 64)).shape
        torch.Size([1, 2, 24, 32, 32])
    """

    threshold: Tensor

    def __init__(self, widths: Sequence[int] = (16, 32, 48)) -> None:
        super().__init__()
        fine, middle, coarse = widths
        halving = (2, 2, 2), (2, 2, 2)
        self.fine = nn.Sequential(_unit(4, fine, (3, 3, 3)), _unit(fine, fine))
        self.middle = nn.Sequential(_unit(fine, middle, *halving), _unit(middle, middle), _unit(middle, middle))
        self.scale = nn.Linear(1, middle, bias=False)
        self.coarse = nn.Sequential(_unit(middle, coarse, *halving), _unit(coarse, coarse), _unit(coarse, coarse))
        self.to_middle, self.to_fine = nn.ConvTranspose3d(coarse, middle, 2, 2), nn.ConvTranspose3d(middle, fine, 2, 2)
        self.middle_again, self.fine_again = _unit(middle, middle), _unit(fine, fine, (1, 3, 3))
        self.head = nn.Linear(fine, 2)
        self.head.bias.data.copy_(torch.tensor([_PRIOR_LOGIT, 2.2]))
        self.register_buffer("threshold", torch.tensor(0.5))
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        # Each 2x2 block of pixels becomes four channels, laid out channels-last, which a CPU convolves fastest.
        blocks = x[:, 0].unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).transpose(3, 4).flatten(4).contiguous()
        fine = self.fine(blocks.permute(0, 4, 1, 2, 3))
        middle = self.middle[0](fine) + self.scale(x[:, 1, 0, 0, :1])[:, :, None, None, None]
        middle = self.middle[1:](middle)
        middle = self.middle_again(self.to_middle(self.coarse(middle)).add_(middle))
        fine = self.fine_again(self.to_fine(middle).add_(fine))
        return self.head(fine.permute(0, 2, 3, 4, 1)).permute(0, 4, 1, 2, 3)
