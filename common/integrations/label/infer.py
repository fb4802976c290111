"""POST /infer/NAME."""

import json
import tempfile
from collections.abc import Mapping
from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from common.errors import InputError
from common.integrations.label.served import Served
from common.io.opening import as_volume

_MARKUPS_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


class Score(InferTask):
    """Gives MONAI Label's `prediction` list for the image or the last click, and `results` for every click."""

    def __init__(self, served: Served) -> None:
        self.served = served
        metadata = served.bundle.metadata
        classes = list(metadata["network_data_format"]["outputs"]["pred"]["channel_def"].values())
        dimension = 3 if metadata["image_classes"] == "CT" else 2
        super().__init__(
            InferType.CLASSIFICATION, classes, dimension, metadata["description"], {"shipped_weights": False}
        )

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
        model, image = self.served.model(shipped=bool(request.get("shipped_weights"))), request["image"]
        if not image:
            raise InputError("There is no such image in the datastore.")
        task, markups = model.task, None
        if task.needs_point:
            clicks = request.get("foreground")
            if not clicks or not isinstance(clicks, list) or not all(isinstance(click, list) for click in clicks):
                raise InputError('Click the nodule: send params {"foreground": [[i, j, k]]}, in voxel indices.')
            scan = as_volume(image)
            results = [model.score(scan, click, frame="voxel") for click in clicks]
            for click, result in zip(clicks, results, strict=True):
                result["point_lps_mm"] = scan.to_lps([*map(float, click)]).tolist()
            markups = _write_markups(results, task.score_column)
        else:
            results = [model.score(image)]
        prediction = [
            {"idx": index, "label": name, "score": results[-1][f"p_{label}"]}
            for index, (label, name) in enumerate(zip(task.labels, task.classes, strict=True))
        ]
        about = {key: model.info.record[key] for key in ("weights_hash", "score_meaning")}
        return markups, {"prediction": prediction, "results": results, "threshold": model.info.threshold, **about}


def _write_markups(results: list[dict[str, Any]], score_column: str) -> str:
    """A 3D Slicer point list, each point named with its score. The server deletes the file once it is sent."""
    points = [
        {
            "id": str(number),
            "label": f"{result['prediction']} ({score_column} {result[score_column]:.3f})",
            "position": result["point_lps_mm"],
            "positionStatus": "defined",
        }
        for number, result in enumerate(results, 1)
    ]
    content = {
        "@schema": _MARKUPS_SCHEMA,
        "markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".mrk.json", delete=False, encoding="utf-8") as file:
        json.dump(content, file)
    return file.name
