"""Reading a model.json of format 1, which did not state its task or its input's shape. Both follow from the rest."""

from typing import Any

import numpy as np

_MODALITY_OF_READER = {"LoadNoduled": "lung", "LoadFundusd": "eye", "LoadMammogramd": "breast"}
_RETINOPATHY_GRADES = ["no retinopathy", "mild", "moderate", "severe", "proliferative"]


def from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record in format 2."""
    task = _task(record)
    meaning = record["score_meaning"].replace("labelled malignant in the", f"labelled {task['classes'][1]} in the")
    meaning = meaning.replace("Referable means grade 2", f"Referable means grade {task['referable_from']}")
    return record | {
        "format_version": 2,
        "recipe": {"task": task, **record["recipe"]},
        "input_shape": _input_shape(record["recipe"]),
        "score_meaning": meaning,
        "patient_salt": None,
        "seen": {split: seen | {"patient_digests": []} for split, seen in record["seen"].items()},
    }


def _task(record: dict[str, Any]) -> dict[str, Any]:
    """The record counts its training cases by class, or by number for grades."""
    labels, reader = list(record["data"]["train"]["classes"]), str(record["recipe"]["reader"])
    modality = next((kind for name, kind in _MODALITY_OF_READER.items() if name in reader), "image")
    summary = record["validation"] or record["calibration"]["before"]
    graded = "quadratic_kappa" in summary["metrics"]
    if graded:
        is_retinopathy = record["bundle"] == "retinopathy" and len(labels) == len(_RETINOPATHY_GRADES)
        labels = _RETINOPATHY_GRADES if is_retinopathy else [f"grade {label}" for label in labels]
    return {
        "_target_": "common.data.Task",
        "classes": labels,
        "needs_point": modality == "lung",
        "referable_from": _referable_from(record, summary["threshold"]) if graded else 1 if len(labels) > 2 else None,
        "modality": modality,
    }


def _referable_from(record: dict[str, Any], threshold: float) -> int:
    """Training set the threshold to the share of positives, in validation alone or together with training."""
    train, validation = (np.array(list(record["data"][split]["classes"].values())) for split in ("train", "validation"))
    fitting = [
        grade
        for grade in range(1, len(train))
        if any(
            abs(counts[grade:].sum() / counts.sum() - threshold) < 1e-5 for counts in (validation, train + validation)
        )
    ]
    return min(2, len(train) - 1) if 2 in fitting or not fitting else fitting[0]


def _input_shape(recipe: dict[str, Any]) -> list[int] | None:
    reader, to_input = recipe["reader"], recipe["to_input"]
    match str(to_input.get("_target_")).rpartition(".")[2]:
        case "SampleNoduled":
            return [3 if to_input.get("distance_channels") else 1, *to_input.get("shape", [32, 32, 32])]
        case "EnhanceFundusd":
            return [3, reader.get("size", 224), reader.get("size", 224)]
        case "ScaleMammogramd":
            return [to_input.get("channels", 1), *reader.get("size", [512, 320])]
    return None
