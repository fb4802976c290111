"""Submitted labels, and POST /train/NAME."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.train import TrainTask

from common import api
from common.data.manifest import POINT_COLUMNS
from common.errors import InputError
from common.integrations.label.served import Served
from common.io.table import write_table
from common.weights.record import read_record

_DEFAULTS = {"max_epochs": 10, "learning_rate": 1e-4}


def label_rows(datastore: Datastore, image_id: str) -> list[dict[str, Any]]:
    """An image's final label as manifest rows, with points as voxel indices."""
    try:
        label = json.loads(Path(datastore.get_label_uri(image_id, "final")).read_text("utf-8-sig"))
        if not str(label["patient_id"] or "").strip():
            raise KeyError("patient_id")
        shared = {
            "image": datastore.get_image_uri(image_id),
            "patient_id": label["patient_id"],
            "model": label.get("model"),
        }
        if "nodules" not in label:
            return [shared | {"label": label["label"]}]
        return [
            shared | dict(zip(POINT_COLUMNS, n["point"], strict=True)) | {"label": n["label"]} for n in label["nodules"]
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The label of {image_id} cannot be used for training. Submit a JSON file with a patient_id, and either "
            'a label or "nodules": [{"point": [i, j, k], "label": ...}].'
        ) from error


class FineTune(TrainTask):
    """Each run starts from the shipped weights, uses every label so far, and goes to a new folder."""

    def __init__(self, served: Served) -> None:
        super().__init__(f"Fine-tune {served.bundle.name} on the submitted labels, split by patient")
        self.served = served

    def config(self) -> dict[str, Any]:
        return dict(_DEFAULTS)

    def stats(self) -> dict[str, Any]:
        if self.served.weights == self.served.bundle.weights:
            return {}
        record = read_record(self.served.weights)
        return {key: record[key] for key in ("weights_hash", "best_epoch", "data", "validation", "test")}

    def __call__(self, request: Mapping[str, Any], datastore: Datastore) -> dict[str, Any]:
        bundle, needs_point = self.served.bundle, self.served.model(shipped=True).task.needs_point
        rows = [
            row
            for image_id in sorted(datastore.get_labeled_images())
            for row in label_rows(datastore, image_id)
            if ("coordX" in row) == needs_point and (needs_point or row["model"] in (None, bundle.name))
        ]
        if not rows:
            raise InputError(f"No label for {bundle.name} has been submitted yet.")
        run = self.served.new_run()
        write_table(run / "labels.csv", [column for column in rows[0] if column != "model"], rows)
        options = _DEFAULTS | dict(request)
        settings = {
            "epochs": int(options["max_epochs"]),
            "learning_rate": float(options["learning_rate"]),
            "frame": "voxel",
        }
        settings["cache_dir"] = str(self.served.runs.absolute() / "cache")
        api.train(bundle.root, run / "labels.csv", run, weights=bundle.weights, settings=settings)
        return self.stats()
