"""Milliseconds for one input of each shipped classifier, with its mirror views."""

import torch

from common import api
from tests.benchmarks.measuring import fastest, table
from tests.benchmarks.throughput import in_onnxruntime

NAMES = (*api.NODULE_BUNDLES, "outliner", "judge", "retinopathy", "breast_judge", "mammogram")
RUNS = 20  # in a row, since each library's idle threads spin for a while and slow the other's first


def row(name):
    model = api.load(name, device="cpu")
    image = torch.rand(1, *model.input_shape())
    jobs = [lambda: [model.infer(image) for _ in range(RUNS)], in_onnxruntime(model.network, image.shape[1:], RUNS)]
    return name, "x".join(map(str, image.shape[1:])), *(f"{1000 * own / RUNS:.1f}" for own in fastest(jobs, 3))


def run(_folder):
    table(["Bundle", "Input", "PyTorch", "onnxruntime"], map(row, NAMES))
