"""Milliseconds a sample for DIRLEAN's literal and fast forms, as the paper has it and as it is shipped."""

import sys
import time

import torch

from common.engine.config import keep_freed_memory
from common.networks import Dirlean

BATCH = 8


def milliseconds(step, repeats=4):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * min(times) / BATCH


def measure(shape, fast):
    network, x = Dirlean(shape[0], wide_stem=shape[0] > 1, smooth=shape[0] > 1, fast=fast), torch.randn(BATCH, *shape)
    training = milliseconds(lambda: network(x)[0, 0].backward())
    with torch.no_grad():
        return training, milliseconds(lambda: network.eval()(x))


def main():
    shapes = [(1, 32, 32, 32), (3, 7, 32, 32)]
    stock = [measure(shape, fast=False) for shape in shapes]
    keep_freed_memory()
    print(f"{torch.get_num_threads()} threads, batches of {BATCH}, torch {torch.__version__}", file=sys.stderr)
    print("| Crop | Job | Literal, stock allocator | Literal | Fast | Literal / fast |\n|---|---|---|---|---|---|")
    for shape, plain in zip(shapes, stock, strict=True):
        rows = zip(("training", "scoring"), plain, measure(shape, False), measure(shape, True), strict=True)
        for job, first, literal, fast in rows:
            crop = "x".join(map(str, shape[1:]))
            print(f"| {crop} | {job} | {first:.1f} | {literal:.1f} | {fast:.1f} | {literal / fast:.1f} |")


if __name__ == "__main__":
    main()
