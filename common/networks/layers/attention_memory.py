"""The attention memory module. For each channel R of an image, with its rows as time steps::

F = linear(R)
M = biGRU(dropout(F))                                          the memory, 2 x units wide
A = sigmoid(linear(relu(linear(mean of F over each row, repeated to 2 x units))))
out = R + linear(M * A)
"""

import torch
from torch import Tensor, nn


class _Channel(nn.Module):
    def __init__(self, width: int, units: int, dropout: float) -> None:
        super().__init__()
        self.enter = nn.Linear(width, width)
        self.dropout = nn.Dropout1d(dropout)
        self.memory = nn.GRU(width, units, batch_first=True, bidirectional=True)
        self.attention = nn.Sequential(
            nn.Linear(2 * units, 2 * units), nn.ReLU(), nn.Linear(2 * units, 2 * units), nn.Sigmoid()
        )
        self.leave = nn.Linear(2 * units, width)
        nn.init.zeros_(self.leave.weight)  # the identity at first, so that a pretrained trunk sees a clean image
        nn.init.zeros_(self.leave.bias)

    def forward(self, r: Tensor) -> Tensor:
        f = self.enter(r)
        # As in Keras, one mask over the GRU's inputs serves every time step.
        m, _ = self.memory(self.dropout(f.transpose(1, 2)).transpose(1, 2))
        a = self.attention(f.mean(2, keepdim=True).expand_as(m))
        return r + self.leave(m * a)


class AttentionMemory(nn.Module):
    """Adds to an image a gated memory of its rows.

    Keeps (N, channels, rows, width). Each channel has its own weights.

    Example:
        >>> AttentionMemory(3, width=50)(torch.rand(2, 3, 40, 50)).shape
        torch.Size([2, 3, 40, 50])
    """

    def __init__(self, channels: int, width: int, units: int = 64, dropout: float = 0.5) -> None:
        super().__init__()
        self.channels = nn.ModuleList(_Channel(width, units, dropout) for _ in range(channels))

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for i, channel in enumerate(self.channels):
            outputs.append(channel(x[:, i]))
        return torch.stack(outputs, 1)
