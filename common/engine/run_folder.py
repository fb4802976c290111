"""A training run's output folder, and the settings that it belongs to."""

import json
import logging
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from torch import distributed

from common.engine.cohort import Cohort
from common.engine.config import differences, recipe_of, resolved, running_workflow
from common.engine.processes import rank_and_size
from common.engine.weights import check_bundle
from common.errors import InputError
from common.io.files import write_json

logger = logging.getLogger(__name__)
# Where things are and how fast they go. The data itself is compared through the cohort's fingerprint.
_FREE_ON_RESUME = [
    "_meta_",
    "bundle_root",
    "manifest",
    "dataset_dir",
    "exclude",
    "weights",
    "output_dir",
    "cache_dir",
    "resume",
    "device",
    "amp",
    "num_workers",
    "score_test",
    "public_data",
    "score_meaning",
]
_RESULTS = ("model.pt", "model.json", "checkpoint.pt", "pretrained.pt", "predictions.csv", "metrics.json", "split.csv")


class RunFolder:
    """`open` must come before training. It refuses a folder that holds anything this run would write over."""

    def __init__(self, output_dir: str | Path, cohort: Cohort, name: str, resume: bool = False) -> None:
        if not isinstance(resume, bool):
            raise InputError(f"resume must be True or False, got {resume!r}.")
        self.path = Path(str(output_dir))
        self.cohort = cohort
        self.name = name
        self.resume = resume
        self.command = _own_command()
        self.recipe: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}

    def open(self) -> None:
        parser = running_workflow().parser
        self.recipe = recipe_of(parser)
        kept = {key: value for key, value in parser.get().items() if key not in _FREE_ON_RESUME}
        config = json.loads(json.dumps(kept, default=str))
        self.settings = {
            key: resolved(parser, config[key]) for key in ("variant", "seed", "epochs", "batch_size", "learning_rate")
        }
        for key in ("epochs", "batch_size"):
            if not isinstance(self.settings[key], int) or self.settings[key] < 1:
                raise InputError(f"{key} must be a whole number from 1, got {self.settings[key]!r}.")
        saved = self.path / "settings.json"
        self._refuse_to_overwrite(saved)
        if parent := self.cohort.parent:
            check_bundle(str(self.cohort.weights), parent, self.name)
        for line in self.cohort.describe():
            logger.info(line)
        config |= {"data": self.cohort.fingerprint(), "starting weights": parent and parent["weights_hash"]}
        if self.resume and saved.is_file() and (changed := differences(config, json.loads(saved.read_text("utf-8")))):
            raise InputError(
                f"{self.path}: the run there has another {', '.join(changed)}. "
                "Resume with the options it was started with, or choose another output folder."
            )
        if distributed.is_initialized():
            distributed.barrier()  # every process has looked at the folder before the first writes to it
        if rank_and_size()[0] == 0:
            write_json(saved, config)
            self.cohort.write_split(self.path / "split.csv")

    def _refuse_to_overwrite(self, saved: Path) -> None:
        found = [name for name in _RESULTS if (self.path / name).exists()]
        if saved.is_file() and (self.resume or found in ([], ["split.csv"])):
            return
        if found:
            advice = "Pass --resume to go on with it, or choose" if saved.is_file() else "Choose"
            raise InputError(f"{self.path}: already holds {found[0]}. {advice} another output folder.")


def _own_command() -> str:
    """The command line, with each absolute path cut to its last two parts: the record travels with the weights."""
    program = Path(sys.argv[0])
    start = ["python", "-m", "monai.bundle"] if program.parent.name == "bundle" else [program.name]
    return shlex.join(
        start + [re.sub(r"(?<![\w.])/(?:[^/'\",]+/)*([^/'\",]+/[^/'\",]+)", r"\1", a) for a in sys.argv[1:]]
    )
