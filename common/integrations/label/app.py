"""The app that `monailabel start_server` loads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import HTTPException
from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.random import Random

from common import __version__
from common.catalog import DETECTOR, JUDGE, OUTLINER, all_bundles
from common.errors import InputError
from common.integrations.label.infer import Score
from common.integrations.label.served import Served
from common.integrations.label.train import FineTune, label_rows
from common.integrations.label.uncertain import MostUncertain


@contextmanager
def _bad_input_as_400() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(400, str(error)) from error


class ScreeningApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.served = {
            bundle.name: Served(bundle, Path(app_dir)) for bundle in all_bundles() if bundle.name != DETECTOR
        }
        super().__init__(app_dir, studies, conf, "screening-bundles", "For research only.", __version__)

    def init_infers(self) -> dict[str, Any]:
        return {name: Score(served) for name, served in self.served.items()}

    def init_trainers(self) -> dict[str, Any]:
        return {name: FineTune(served) for name, served in self.served.items() if name not in (OUTLINER, JUDGE)}

    def init_strategies(self) -> dict[str, Any]:
        ranked = {
            f"uncertain_{name}": MostUncertain(served, Path(self.studies))
            for name, served in self.served.items()
            if name not in (OUTLINER, JUDGE)
        }
        return {**ranked, "random": Random()}

    def infer(self, request: dict[str, Any], datastore: Any = None) -> Any:
        with _bad_input_as_400():
            return super().infer(request, datastore)

    def train(self, request: dict[str, Any]) -> Any:
        with _bad_input_as_400():
            return super().train(request)

    def next_sample(self, request: dict[str, Any]) -> Any:
        with _bad_input_as_400():
            return super().next_sample(request)

    def on_save_label(self, image_id: str, label_id: str) -> None:
        if image_id in self.datastore().get_labeled_images():
            with _bad_input_as_400():
                label_rows(self.datastore(), image_id)
