import numpy as np
import pytest
import torch
from scipy.special import expit
from torch.nn import functional as F

from common.networks import AnisotropicNet, Classifier, CnnElm, FusionResNet
from common.networks.layers.anisotropic_conv import AnisotropicConv
from common.networks.layers.crop_nonlocal_pool import CropNonLocalPool
from common.networks.layers.cross_layer_fusion import CrossLayerFusion
from common.networks.layers.elm import ELM
from common.networks.layers.image_attention import CBAM


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, 0, 0.3)
    return module.eval().requires_grad_(False)


def size(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_anisotropic_convolution_works_within_slices_then_across():
    within, across = (unit[0].kernel_size for unit in AnisotropicConv(1, 2, 7))
    assert (within, across) == ((1, 7, 7), (7, 1, 1))
    assert size(AnisotropicNet(crop_nonlocal=False)) < 0.7 * size(
        AnisotropicNet(anisotropic=False, crop_nonlocal=False)
    )


def test_nonlocal_pooling_never_allocates_the_attention_matrix():
    x = torch.randn(1, 4, 16, 16, 16, requires_grad=True)
    with torch.profiler.profile(profile_memory=True) as profile:
        CropNonLocalPool(4, key_stride=1)(x).sum().backward()
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 4 * 4096**2 / 4


def test_elm_units_are_steps_and_reload_exactly():
    elm, other, features = ELM(8, 2, hidden=50), ELM(8, 2, hidden=50), torch.randn(6, 8)
    expected = features.numpy() @ elm.signs.numpy().T + elm.bias.numpy() >= 0
    np.testing.assert_array_equal(elm.hidden(features), expected)
    other.load_state_dict(elm.state_dict())
    np.testing.assert_array_equal(other.hidden(features), expected)


def test_cnn_elm_answers_from_the_elm_once_it_is_fitted():
    network, x = CnnElm(hidden=20).eval(), torch.randn(2, 1, 64, 64)
    torch.testing.assert_close(network(x), network.head(network.trunk(x)))
    network.elm.fits += 1
    network.elm.intercept += torch.tensor([1.0, 2.0])
    assert network(x).tolist() == [[1, 2], [1, 2]]


def test_fusion_parts_see_1_3_5_and_7_pixels():
    fusion, x = randomised(CrossLayerFusion(8)), torch.zeros(1, 8, 11, 11)
    x[..., 5, 5] = 1
    assert [int(part.abs().sum((0, 1, 2)).count_nonzero()) for part in fusion(x).split(2, 1)] == [1, 3, 5, 7]


def test_cbam_follows_its_equations():
    cbam, x = randomised(CBAM(32)), torch.randn(1, 32, 5, 6)
    first, second = (cbam.mlp[i].weight[:, :, 0, 0].numpy() for i in (0, 2))
    f = x[0].numpy()
    f = f * expit(sum(second @ (first @ pooled).clip(0) for pooled in (f.mean((1, 2)), f.max((1, 2)))))[:, None, None]
    spatial = F.conv2d(torch.from_numpy(np.stack([f.mean(0), f.max(0)])), cbam.spatial.weight, padding=3)
    np.testing.assert_allclose(cbam(x)[0], f * expit(spatial.numpy()), atol=1e-6)


def test_with_its_switches_off_the_fusion_network_is_resnet50():
    assert size(FusionResNet(1000, deep_stem=False, attention="none", scales=1)) == 25_557_032


@pytest.mark.parametrize(("attention", "scales"), [("cbam", 4), ("se", 2), ("eca", 8), ("nam", 16)])
def test_every_switch_trains(attention, scales):
    network = FusionResNet(attention=attention, scales=scales)
    network(torch.randn(2, 3, 33, 40)).sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_classifier_averages_mirrors_and_calibrates_only_in_eval_mode():
    backbone = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 2))
    network, x = Classifier(backbone, mirrors=[[1]]), torch.randn(4, 1, 2, 3)
    network.scale.fill_(2)
    network.shift.copy_(torch.tensor([0.0, 1.0]))
    torch.testing.assert_close(network(x), backbone(x) + backbone(x.flip(3)) + torch.tensor([0, 1]))
    torch.testing.assert_close(network.train()(x), backbone(x))
