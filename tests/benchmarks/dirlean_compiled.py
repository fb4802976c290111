"""Milliseconds a sample to train the paper's DIRLEAN under torch.compile, and in bfloat16. It needs a C++ compiler."""

import os
from functools import partial

import torch

from common.io.processes import keep_freed_memory
from common.networks import Dirlean
from tests.benchmarks.dirlean import BATCH, train_step
from tests.benchmarks.measuring import fastest, in_new_process, table


def measure():
    keep_freed_memory()
    x = torch.randn(BATCH, 1, 32, 32, 32)
    steps = [partial(train_step, network, x) for network in (Dirlean(), torch.compile(Dirlean()))]
    (compiling,), (halved,) = fastest(steps[1:], 1), fastest([torch.autocast("cpu", torch.bfloat16)(steps[0])], 1)
    return [*(f"{1000 * own / BATCH:.1f}" for own in (*fastest(steps, 4), halved)), f"{compiling:.0f} s"]


def run(folder):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)  # so that it compiles from nothing
    table(["As it is", "Compiled", "In bfloat16", "Compiling takes"], [in_new_process(measure)])
