"""What lets MONAI's evaluator go through a manifest in which some rows fail."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from monai.transforms import Compose
from torch.utils.data import IterableDataset
from tqdm import tqdm

from common.data.manifest import Manifest, read_manifest
from common.data.task import Task
from common.engine.cases import problem_from
from common.engine.results import Results


def optional_manifest(path: str | Path | None, task: Task, **options: Any) -> Manifest:
    """`read_manifest`, or no cases when there is no path, so that a config can be inspected without data."""
    return Manifest(Path(), [], []) if path is None else read_manifest(path, task, **options)


class PendingCases(IterableDataset):
    """Batches of one case. One that cannot be read goes to `results` as a failure, and the rest go on.

    Args:
        transform: a Compose whose first step is the bundle's reader.
    """

    def __init__(self, results: Results, transform: Compose) -> None:
        self.results = results
        self.transform = transform

    def __iter__(self) -> Iterator[dict[str, Any]]:
        read: Callable[[Mapping[str, Any]], Any] = self.transform.transforms[0]
        for index in tqdm(self.results.pending(), desc="Scoring", unit="case", disable=None):
            case = self.results.cases[index]
            try:
                loaded = read(case.request())
                image = (
                    self.transform(loaded, start=1)["image"] if len(self.transform.transforms) > 1 else loaded["image"]
                )
            except Exception as error:
                self.results.fail(index, problem_from(error, case))
            else:
                yield {"image": image[None], "index": index, "loaded": loaded}


class RecordResults:
    """Hands each case's probabilities, the `pred` that postprocessing leaves, to `results`."""

    def __init__(self, results: Results) -> None:
        self.results = results

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        batch = engine.state.batch
        self.results.record(batch["index"], engine.state.output["pred"].detach().cpu().numpy(), batch["loaded"])
