"""Evaluating anisotropic weights that do not outline on many rows, from reading the manifest to writing the report."""

import resource
import shutil
import time

from common import api
from tests.benchmarks.measuring import in_new_process, memory_mb, table
from tests.samples import labelled_set, read_csv, write_csv


def measure(manifest, weights, output):
    start = time.perf_counter()
    results = api.evaluate("anisotropic", manifest, output, weights=weights)
    assert len(results.probabilities) == len(results.cases)
    seconds, workers_mb = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return seconds, max(memory_mb("VmHWM"), workers_mb), (output / "report.html").stat().st_size / 1e6


def row(folder, count, weights):
    """Every row has a file and a patient of its own."""
    samples, rows = read_csv(labelled_set(folder, "nodule", 20)), []
    for i in range(count):
        shutil.copyfile(folder / samples[i % 20]["image"], folder / f"copy{i}.nii.gz")
        rows.append(samples[i % 20] | {"image": f"copy{i}.nii.gz", "patient_id": i})
    seconds, peak_mb, report_mb = in_new_process(measure, write_csv(folder / "many.csv", rows), weights, folder / "out")
    return f"{count:,}", f"{seconds:.1f} s", f"{peak_mb:.0f} MB", f"{report_mb:.1f} MB"


def run(folder):
    others = labelled_set(folder / "others", "nodule", seed=1)
    weights = api.train("anisotropic", others, folder / "run", variant="labels_only", settings={"epochs": 1})
    table(
        ["Rows", "Time", "Peak memory of a process", "Report"],
        (row(folder / str(count), count, weights) for count in (1000, 10_000)),
    )
