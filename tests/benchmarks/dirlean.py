"""Milliseconds a sample for the paper's DIRLEAN, on batches of 8 cubes of 32 voxels."""

from functools import partial

import torch
from monai.networks.nets import DenseNet121

from common.io.processes import keep_freed_memory
from common.networks import Dirlean
from common.networks.layers.dirl import DIRLBlock
from common.networks.layers.lea import LEA
from tests.benchmarks.measuring import fastest, in_new_process, table

BATCH = 8


def train_step(network, x):
    network.train()(x).square().mean().backward()


@torch.no_grad()
def score(network, x):
    network.eval()(x)


def without(kind):
    """The fast form, less one of its own gradients."""
    for module in (network := Dirlean()).modules():
        if isinstance(module, kind) and kind is LEA:
            module.fast = False
        elif isinstance(module, kind):
            module._depthwise = module.depthwise.forward
    return network


def measure():
    keep_freed_memory()
    networks = {
        "The fast form, which is the default": Dirlean(),
        "MONAI's 3D DenseNet-121": DenseNet121(spatial_dims=3, in_channels=1, out_channels=2),
        "The literal form": Dirlean(fast=False),
        "The fast form without LEA's own gradient": without(LEA),
        "The fast form without the depthwise convolution's": without(DIRLBlock),
    }
    x = torch.randn(BATCH, 1, 32, 32, 32)
    times = [fastest([partial(job, own, x) for own in networks.values()], 4) for job in (train_step, score)]
    return [
        [name, *(f"{1000 * own / BATCH:.1f}" for own in both)] for name, *both in zip(networks, *times, strict=True)
    ]


def run(_folder):
    table(["Network", "Training", "Scoring"], in_new_process(measure))
