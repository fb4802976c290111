"""The bottleneck that folds its batch norms gives what MONAI's gives."""

import pytest
import torch
from monai.networks.nets.resnet import ResNetBottleneck
from torch import nn

from common.networks.layers.bottleneck import Bottleneck


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("channels", "stride", "side"), [(32, 1, 12), (32, 1, 2), (16, 2, 12)])
def test_it_equals_monais(channels, stride, side, training):
    torch.manual_seed(0)
    shortcut = nn.Sequential(nn.Conv2d(channels, 32, 1, stride, bias=False), nn.BatchNorm2d(32)) if stride > 1 else None
    theirs, ours = (kind(channels, 8, 2, stride, shortcut).train(training) for kind in (ResNetBottleneck, Bottleneck))
    for value in theirs.state_dict().values():
        if value.dim() == 1:
            value.uniform_(0.5, 2)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, channels, side, side)
    with torch.no_grad():
        torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)
