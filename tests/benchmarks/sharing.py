"""`screening read lung` on sixteen patients' exams, from the command to the worklist."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from common.demo.chest import Ball, whole_chest
from common.demo.phantom import dicom_slices, write_slices
from tests.benchmarks.measuring import fastest, table
from tests.samples import read_csv

BIN = Path(sys.executable).parent


def run(folder):
    for number in range(16):
        phantom = whole_chest([Ball((80, 30, -20), 8 + number % 4), Ball((-84, -26, -8), 6)], slice_mm=1)
        write_slices(dicom_slices(phantom, PatientID=str(number)), folder / "in" / str(number))
    launchers = {"one": [], "two": [BIN / "torchrun", "--standalone", "--nproc-per-node", "2", "--no-python"]}
    read = [BIN / "screening", "read", "lung", folder / "in", "--output"]
    commands = [[*launcher, *read, folder / name] for name, launcher in launchers.items()]
    one, two = fastest([partial(subprocess.run, own, check=True, capture_output=True) for own in commands], 1)
    assert read_csv(folder / "one/exams.csv") == read_csv(folder / "two/exams.csv")
    table(["One process", "Two, under torchrun"], [[f"{one:.1f} s", f"{two:.1f} s"]])
