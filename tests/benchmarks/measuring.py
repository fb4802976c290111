"""Timing, memory and tables. Memory is read from /proc, so the benchmarks need Linux."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def fastest(jobs, repeats):
    """Each job's best time in seconds. They take turns, so that a busy spell of the machine meets them all."""
    times = [[] for _ in jobs]
    for _ in range(repeats):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def memory_mb(field):
    """This process's resident memory: VmRSS is now, and VmHWM the peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_new_process(function, *arguments):
    """In a fresh interpreter, which starts its own workers as this one would."""
    as_here = {"initializer": multiprocessing.set_start_method, "initargs": (multiprocessing.get_start_method(), True)}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), **as_here) as pool:
        return pool.submit(function, *arguments).result()


def table(header, rows):
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
