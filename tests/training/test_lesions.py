"""What boxes teach the mammogram network."""

import torch
from torch.nn import functional as F

from common.networks import AttentionMemoryConvNeXt
from common.training.lesions import WithLesions


def test_boxes_raise_the_maps_inside_them_as_the_label_says_and_lower_them_elsewhere():
    loss, maps = WithLesions(AttentionMemoryConvNeXt(width=32)), torch.zeros(3, 2, 8, 8, requires_grad=True)
    lesions = torch.zeros(3, 8, 8)
    lesions[:2, 1, 1], lesions[2] = 1, torch.nan
    loss.batch, loss.kept["maps"] = {"lesions": lesions}, maps
    loss(torch.zeros(3, 2), F.one_hot(torch.tensor([1, 0, 1])).float()).backward()
    assert (maps.grad[:2, :, 1, 1] < 0).tolist() == [[True, True], [False, True]]  # cancer, and any mass
    assert (maps.grad[:2, :, 5, 5] > 0).all() and not maps.grad[2].any()
