"""A bundle's network and preprocessing, ready to score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.data.sources import Point, cases_from
from common.data.task import Task
from common.engine.cases import Reader
from common.engine.grad_cam import grad_cam
from common.errors import InputError
from common.networks.classifier import Classifier
from common.outputs.heatmaps import on_source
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

    def batch_of(self, loaded: Mapping[str, Any]) -> torch.Tensor:
        """What the reader gave for one case, as the network takes it."""
        return self.to_input(loaded)["image"][None].to(self.network.scale.device)

    @torch.no_grad()
    def probabilities(self, loaded: Mapping[str, Any]) -> np.ndarray:
        return self.network(self.batch_of(loaded))[0].softmax(0).cpu().numpy()

    def heat(self, loaded: Mapping[str, Any]) -> np.ndarray:
        """Grad-CAM, on the grid of what the reader gave."""
        cam = grad_cam(self.network, self.batch_of(loaded)[0], self.task.first_positive, self.task.needs_point)
        return on_source(cam, loaded, self.to_input)

    def input_shape(self) -> tuple[int, ...]:
        """(channels, ...) of one case, found by passing a blank one through `to_input`."""
        if self.task.needs_point:
            blank = {"image": np.zeros((2, 2, 2), np.float32), "index_to_offset_mm": np.eye(4)}
        else:
            size = self.info.record["recipe"]["reader"]["size"]
            blank = {"image": np.zeros((size, size, 3) if isinstance(size, int) else size, np.uint8)}
        return tuple(self.to_input(blank)["image"].shape)
