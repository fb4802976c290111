"""A bundle's network and preprocessing, ready to score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from common.data.sources import Point, cases_from
from common.data.task import Task
from common.engine.cohort import Reader, problem_from
from common.engine.results import Results
from common.errors import InputError
from common.networks.classifier import Classifier
from common.outputs.predictions import ModelInfo, result_cells


@dataclass(frozen=True)
class Model:
    info: ModelInfo
    task: Task
    reader: Reader
    to_input: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    network: Classifier

    def score(
        self, image: str | Path, at: Point | None = None, frame: str = "lps", series_uid: str = ""
    ) -> dict[str, Any]:
        """One case's result columns, such as `prediction` and `p_malignant`. Raises InputError for a bad case."""
        cases = cases_from(Path(image), self.task, [] if at is None else [at], frame, series_uid).cases
        if len(cases) != 1 or cases[0].problem:
            raise InputError(cases[0].problem or f"{image}: holds {len(cases)} cases. Use `predict` for several.")
        return result_cells(self.task, [self.info], self.probabilities(self.reader(cases[0].request()))[None])

    @torch.no_grad()
    def probabilities(self, loaded: Mapping[str, Any]) -> np.ndarray:
        image = self.to_input(loaded)["image"][None].to(self.network.scale.device)
        return self.network(image)[0].softmax(0).cpu().numpy()


def score_all(models: Sequence[Model], results: Results) -> None:
    """Score each pending case with every model before the next is read, so that a scan is read once."""
    results.open()
    for index in tqdm(results.pending(), desc="Scoring", unit="case", disable=None):
        case = results.cases[index]
        try:
            loaded = [model.reader(case.request()) for model in models]
        except Exception as error:
            results.fail(index, problem_from(error, case))
        else:
            probabilities = [model.probabilities(own) for model, own in zip(models, loaded, strict=True)]
            results.record(index, np.array(probabilities), loaded[0])
    results.close()
