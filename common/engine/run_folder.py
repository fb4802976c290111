"""A training run's output folder, and the settings that it belongs to."""

import json
import logging
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import distributed

from common.engine.cohort import Cohort
from common.engine.config import differences, recipe_of, resolved, running_workflow
from common.engine.processes import rank_and_size
from common.engine.weights import as_parent, read_record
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
_RESULTS = (
    "model.pt",
    "model.json",
    "checkpoint.pt",
    "pretrained.pt",
    "predictions.csv",
    "metrics.json",
    "split.csv",
    "study.json",
)


def results_in(folder: Path) -> list[str]:
    """The files in `folder` that some job has made and that another must not replace."""
    return [name for name in _RESULTS if (folder / name).exists()]


def binding_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The items of a training config that decide its result, as JSON holds them."""
    return json.loads(json.dumps({k: v for k, v in config.items() if k not in _FREE_ON_RESUME}, default=str))


class RunFolder:
    """`open` must come before training. It refuses a folder that holds anything this run would write over."""

    def __init__(self, output_dir: str | Path, cohort: Cohort, name: str, resume: bool = False) -> None:
        if not isinstance(resume, bool):
            raise InputError(f"resume must be True or False, got {resume!r}.")
        self.path = Path(str(output_dir))
        self.cohort = cohort
        self.name = name
        self.resume = resume
        self.command = own_command()
        self.recipe: dict[str, Any] = {}
        self.settings: dict[str, Any] = {}
        self.parent: dict[str, Any] | None = None

    def open(self) -> None:
        parser = running_workflow().parser
        self.recipe = recipe_of(parser)
        config = binding_settings(parser.get())
        self.settings = {
            key: resolved(parser, config[key]) for key in ("variant", "seed", "epochs", "batch_size", "learning_rate")
        }
        for key in ("epochs", "batch_size"):
            if not isinstance(self.settings[key], int) or self.settings[key] < 1:
                raise InputError(f"{key} must be a whole number from 1, got {self.settings[key]!r}.")
        saved = self.path / "settings.json"
        self._refuse_to_overwrite(saved)
        earlier = json.loads(saved.read_text("utf-8")) if self.resume and saved.is_file() else {}
        self.parent = self._starting_weights(earlier.get("starting weights"))
        for line in self.cohort.describe():
            logger.info(line)
        config |= {"data": self.cohort.fingerprint(), "starting weights": self.parent and self.parent["weights_hash"]}
        if earlier and (changed := differences(config, earlier)):
            raise InputError(
                f"{self.path}: the run there has another {', '.join(changed)}. "
                "Resume with the options it was started with, or choose another output folder."
            )
        if distributed.is_initialized():
            distributed.barrier()  # every process has looked at the folder before the first writes to it
        if rank_and_size()[0] == 0:
            write_json(saved, config)
            self.cohort.write_split(self.path / "split.csv")

    def _starting_weights(self, started_from: str | None) -> dict[str, Any] | None:
        """The configured weights' record or, for a run that is under way, that of the ancestor it started from.

        A release's weights can be its predecessor's, trained further. A checkpoint does not need those again.
        """
        if not self.cohort.weights:
            return None
        ancestor = own = as_parent(read_record(self.cohort.weights, self.name))
        while ancestor and ancestor["weights_hash"] != started_from:
            ancestor = ancestor["parent"]
        return ancestor if ancestor and (self.path / "checkpoint.pt").is_file() else own

    def _refuse_to_overwrite(self, saved: Path) -> None:
        found = results_in(self.path)
        if saved.is_file() and (self.resume or found in ([], ["split.csv"])):
            return
        if found:
            advice = "Pass --resume to go on with it, or choose" if saved.is_file() else "Choose"
            raise InputError(f"{self.path}: already holds {found[0]}. {advice} another output folder.")


def own_command() -> str:
    """The command line, with each absolute path cut to its last two parts: the record travels with the weights."""
    program = Path(sys.argv[0])
    start = ["python", "-m", "monai.bundle"] if program.parent.name == "bundle" else [program.name]
    return shlex.join(
        start + [re.sub(r"(?<![\w.])/(?:[^/'\",]+/)*([^/'\",]+/[^/'\",]+)", r"\1", a) for a in sys.argv[1:]]
    )
