import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import expit
from torch.utils.flop_counter import FlopCounterMode

from common.networks import Dirlean
from common.networks.layers import lea
from common.networks.layers.dirl import DIRLBlock


def lea_by_hand(x, lam=1e-4):
    out = np.empty_like(x)
    for index in np.ndindex(x.shape[:2]):
        v, m = x[index], x[index].mean()
        w = 2 * (v - m) / ((v - m) ** 2 + 2 * v.var() + 2 * lam)
        out[index] = v * expit((v - w * expit(v) - (v + m) * w / 2) ** 2 + w / 2)
    return out


def dirl_by_hand(block, x):
    weights = {name: value.numpy() for name, value in block.state_dict().items()}

    def pw(name, *parts, stride=1):
        joined = np.concatenate(parts, 1)[:, :, ::stride, ::stride, ::stride]
        return np.einsum("oc,ncdhw->nodhw", weights[f"{name}.weight"][:, :, 0, 0, 0], joined)

    def bn(name, v):
        gain, bias = (weights[f"{name}.{part}"][:, None, None, None] for part in ("weight", "bias"))
        return (v - v.mean((0, 2, 3, 4), keepdims=True)) / np.sqrt(
            v.var((0, 2, 3, 4), keepdims=True) + 1e-5
        ) * gain + bias

    s = block.stride
    xm = pw("halve", x, stride=s) if s > 1 else x
    x1d = pw("dense1", xm, pw("expand", bn("norm_in", x).clip(0), stride=s))
    active, kernels = bn("norm1", x1d).clip(0), weights["depthwise.weight"][:, 0]
    x2 = np.array(
        [[ndimage.correlate(v, k, mode="constant") for v, k in zip(one, kernels, strict=True)] for one in active]
    )
    x2d = pw("dense2", xm, x1d, x2)
    x4 = bn("norm_out", pw("project", pw("dense3", xm, x1d, x2d, lea_by_hand(bn("norm2", x2d)))))
    return x4 + (x if x4.shape == x.shape else pw("shortcut", x, stride=s).clip(0))


def assert_follows(module, by_hand, x):
    """The values, and the gradient along a random direction against finite differences of the formula."""
    out = module(x.requires_grad_())
    np.testing.assert_allclose(out.detach(), by_hand(x.detach().numpy()), atol=1e-9)
    weight, direction = torch.randn_like(out), torch.randn_like(x).numpy()
    (gradient,) = torch.autograd.grad(out, x, weight)
    ahead, behind = ((by_hand(x.detach().numpy() + e * direction) * weight.numpy()).sum() for e in (1e-7, -1e-7))
    assert (gradient.numpy() * direction).sum() == pytest.approx((ahead - behind) / 2e-7, rel=1e-5)


@pytest.mark.parametrize("fast", [True, False])
def test_lea_follows_its_equations(fast, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(lea, "_CHUNK_VALUES", 400)
    assert_follows(lea.LEA(fast=fast), lea_by_hand, torch.randn(5, 3, 3, 4, 5).double() * 2 + 1)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("out_channels", "stride"), [(2, 1), (3, 1), (3, 2)])
def test_dirl_block_follows_its_equations(fast, out_channels, stride):
    torch.manual_seed(0)
    block = DIRLBlock(2, out_channels, stride, fast=fast).double()
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, 0.2, 0.5)
    assert_follows(block, lambda x: dirl_by_hand(block, x), torch.randn(2, 2, 5, 4, 6).double())


@pytest.mark.parametrize("wide_stem", [False, True])
@pytest.mark.parametrize(("dirl", "attention"), [(True, True), (True, False), (False, True), (False, False)])
def test_fast_network_trains_and_scores_as_the_literal_one(dirl, attention, wide_stem):
    torch.manual_seed(0)
    literal, fast = (
        Dirlean(dirl=dirl, attention=attention, wide_stem=wide_stem, smooth=wide_stem, fast=form).double()
        for form in (False, True)
    )
    fast.load_state_dict(literal.state_dict())
    x = torch.randn(3, 1, 8, 16, 12).double()
    for network in (literal, fast):
        network(x).square().sum().backward()
    torch.testing.assert_close([p.grad for p in fast.parameters()], [p.grad for p in literal.parameters()])
    torch.testing.assert_close(fast.state_dict(), literal.state_dict())
    torch.testing.assert_close(fast.eval()(x), literal.eval()(x))
    with torch.no_grad():
        torch.testing.assert_close(fast(x), literal(x))


@pytest.mark.parametrize("wide_stem", [False, True])
def test_size_is_the_papers(wide_stem):
    network = Dirlean(wide_stem=wide_stem, fast=False).eval()
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 1, 32, 32, 32))
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(2.85e6, rel=0.05)
    assert wide_stem or counter.get_total_flops() / 2 == pytest.approx(0.63e9, rel=0.05)


def test_a_step_under_mixed_precision_is_finite():
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.bfloat16)
    network = Dirlean().to(device)
    with torch.autocast(device, dtype):
        loss = network(torch.randn(2, 1, 8, 16, 16, device=device)).float().square().mean()
    loss.backward()
    assert all(p.grad.isfinite().all() for p in network.parameters())
