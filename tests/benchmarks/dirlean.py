"""Milliseconds a sample for the paper's DIRLEAN, on batches of 8 cubes of 32 voxels."""

from functools import partial

import torch
from monai.networks.nets import DenseNet121

from common.networks import Dirlean
from common.training.processes import keep_freed_memory
from tests.benchmarks.measuring import fastest, in_new_process, table

BATCH = 8


def train_step(network, x):
    network.train()(x).square().mean().backward()


@torch.no_grad()
def score(network, x):
    network.eval()(x)


def measure(tuned):
    networks = [Dirlean(fast=False)]
    if tuned:
        keep_freed_memory()
        networks += [Dirlean(fast=True), DenseNet121(spatial_dims=3, in_channels=1, out_channels=2)]
    x = torch.randn(BATCH, 1, 32, 32, 32)
    return [
        fastest([partial(job, network, x) for network in networks], 7 if tuned else 3) for job in (train_step, score)
    ]


def run(_folder):
    rows = []
    measured = zip(("Training", "Scoring"), in_new_process(measure, False), in_new_process(measure, True), strict=True)
    for job, (stock,), (literal, fast, densenet) in measured:
        times = [f"{1000 * seconds / BATCH:.1f}" for seconds in (fast, stock, literal, densenet)]
        rows.append([job, times[0], f"{times[1]} ({stock / fast:.1f})", f"{times[2]} ({literal / fast:.1f})", times[3]])
    table(["Job", "Fast", "Literal, in stock PyTorch", "Literal, memory kept", "MONAI's 3D DenseNet-121"], rows)
