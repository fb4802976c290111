"""Milliseconds a sample for DIRLEAN's literal and fast forms, at the paper's size."""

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


def measure(fast):
    network, x = Dirlean(fast=fast), torch.randn(BATCH, 1, 32, 32, 32)
    training = milliseconds(lambda: network(x)[0, 0].backward())
    with torch.no_grad():
        return training, milliseconds(lambda: network.eval()(x))


def main():
    stock = measure(fast=False)
    keep_freed_memory()
    print(f"{torch.get_num_threads()} threads, batches of {BATCH}, torch {torch.__version__}")
    print("| Job | Literal, stock allocator | Literal | Fast |\n|---|---|---|---|")
    for job, *times in zip(("Training", "Scoring"), stock, measure(False), measure(True), strict=True):
        print(f"| {job} | {' | '.join(f'{value:.1f}' for value in times)} |")


if __name__ == "__main__":
    main()
