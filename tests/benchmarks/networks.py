"""Milliseconds for one input of each shipped classifier, with its mirror views."""

from functools import partial

import torch

from common import api
from tests.benchmarks.measuring import fastest, table
from tests.benchmarks.throughput import in_onnxruntime

NAMES = (*api.NODULE_BUNDLES, "outliner", "judge", "retinopathy", "breast_judge", "mammogram")


def row(name):
    model = api.load(name, device="cpu")
    image = torch.rand(1, *model.input_shape())
    ours, theirs = fastest([partial(model.infer, image), in_onnxruntime(model.network, image.shape[1:], 1)], 5)
    return name, "x".join(map(str, image.shape[1:])), f"{1000 * ours:.1f}", f"{1000 * theirs:.1f}"


def run(_folder):
    table(["Bundle", "Input", "PyTorch", "onnxruntime"], map(row, NAMES))
