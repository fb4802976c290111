"""Starting the command."""

import subprocess
import sys
from functools import partial

from tests.benchmarks.measuring import fastest, table


def run(_folder):
    commands = [["from common.cli.main import main; main()", "--help"], ["import torch, monai"]]
    jobs = [partial(subprocess.run, [sys.executable, "-c", *c], check=True, capture_output=True) for c in commands]
    table(["`screening --help`", "`import torch, monai`"], [[f"{seconds:.2f} s" for seconds in fastest(jobs, 2)]])
