"""Measure the shipped weights on the data that training does not score, and print the model cards' metrics.

    python scripts/measure_shipped.py nodules|idrid|inbreast|mias DATA RUNS

DATA and RUNS are as in train_shipped.sh. External results also go into model.json, from which reports quote them.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from common import api
from common.catalog import find_bundle
from common.data import Case, Split, read_manifest
from common.io.files import write_json
from common.metrics.summary import summarise
from common.outputs.report import format_estimate
from common.scoring.model import Model
from common.weights.record import read_record

NODULE_BUNDLES = ("dirlean", "anisotropic", "cnn_elm")


def show(title: str, summary: dict[str, Any]) -> None:
    print(f"\n{title}: {summary['cases']} cases, {summary['patients']} patients")
    for name, estimate in (summary["metrics"] | summary["baselines"]).items():
        print(f"  {name} {format_estimate(estimate)}")


def keep(bundle: str, title: str, summary: dict[str, Any]) -> None:
    show(f"{bundle}, {title}", summary)
    weights = find_bundle(bundle).weights
    record = read_record(weights)
    record.setdefault("other_tests", {})[title] = summary
    write_json(weights.with_suffix(".json"), record)


def scores(model: Model, cases: list[Case]) -> np.ndarray:
    return np.array([model.infer(model.prepare(case.request()).inputs[0])[0].cpu().numpy() for case in cases])


def metrics(
    model: Model, cases: list[Case], probabilities: np.ndarray, threshold: float | None = None, values: str = ""
) -> dict[str, Any]:
    chosen = [i for i, case in enumerate(cases) if case.label is not None and values in ("", case.cells.get("values"))]
    return summarise(model.task, [cases[i] for i in chosen], probabilities[chosen], threshold or model.info.threshold)


def at_slab_spacing(cube: Case, slab: Case, folder: Path) -> Case:
    """A cube resampled from 1 mm back to its scan's spacing, for the network that takes the scan's own voxels."""
    image, spacing = sitk.ReadImage(cube.image), np.array(sitk.ReadImage(slab.image).GetSpacing())
    half = (25 // spacing).astype(int)
    origin = (np.array(cube.point) - half * spacing).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    resampled = sitk.Resample(
        image,
        (2 * half + 1).tolist(),
        sitk.Transform(),
        sitk.sitkLinear,
        origin,
        spacing.tolist(),
        image.GetDirection(),
        -1000,
    )
    sitk.WriteImage(resampled, folder / cube.image.name)
    return replace(cube, image=folder / cube.image.name)


def nodules(data: Path, runs: Path) -> None:
    models = {name: api.load(name) for name in NODULE_BUNDLES}
    first = models["dirlean"]
    slabs, cubes = (
        read_manifest(data / f"lidc/{kind}/labels.csv", first.task, labelled=True).cases for kind in ("slabs", "cubes")
    )
    by_id = {case.cells["nodule_id"]: case for case in slabs}
    twins = [by_id[cube.cells["nodule_id"]] for cube in cubes]
    excluded = {cube.groups for cube in cubes}
    test = [
        c for c in slabs if Split().split_of(c.groups[0]) == "test" and c.groups not in excluded and c.label is not None
    ]
    directions = np.random.default_rng(0).normal(size=(len(cubes), 3))
    offsets = 2 * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    on_test: dict[str, np.ndarray] = {}
    on_cubes: dict[str, np.ndarray] = {}
    for name, model in models.items():
        on_test[name], on_twins = scores(model, test), scores(model, twins)[:, 1]
        for values in ("", "exact", "approximate"):
            show(f"{name}, test slabs {values}", metrics(model, test, on_test[name], values=values))
        forms = {"Whole 1 mm cubes of LIDC-IDRI": cubes}
        if name == "anisotropic":
            forms["The cubes at their scans' spacing"] = [
                at_slab_spacing(c, s, runs / "cubes") for c, s in zip(cubes, twins, strict=True)
            ]
        for title, form in forms.items():
            centred = scores(model, form)
            on_cubes.setdefault(name, centred)
            moved = scores(model, [replace(c, point=tuple(c.point + o)) for c, o in zip(form, offsets, strict=True)])
            keep(name, title, metrics(model, form, centred))
            print(f"  mean p(cube) - p(slab) {np.mean(centred[:, 1] - on_twins):+.3f}")
            print(f"  mean change for a 2 mm click {np.abs(moved - centred)[:, 1].mean():.3f}")
    threshold = float(np.mean([model.info.threshold for model in models.values()]))
    for title, cases, own in (("test slabs", test, on_test), ("cubes", cubes, on_cubes)):
        show(f"ensemble, {title}", metrics(first, cases, np.mean(list(own.values()), 0), threshold))

    elm = models["cnn_elm"]
    elm.network.get_buffer("backbone.elm.fits").zero_()
    gain = metrics(
        elm, [replace(c, diameter_mm=p) for c, p in zip(test, scores(elm, test)[:, 1], strict=True)], on_test["cnn_elm"]
    )
    print("\nThe CNN's own head on the test slabs: AUC", format_estimate(gain["baselines"]["diameter_auc"]))
    print("ELM minus head:", format_estimate(gain["baselines"]["auc_minus_diameter_auc"]))


def external(bundle: str, title: str, manifest: Path, runs: Path) -> None:
    results = api.evaluate(bundle, manifest, runs / f"{bundle}_external")
    results.raise_if_failed()
    assert results.summary is not None
    keep(bundle, title, results.summary)


def idrid(data: Path, runs: Path) -> None:
    external("retinopathy", "IDRiD, another clinic and camera", data / "idrid/labels.csv", runs)


def inbreast(_data: Path, runs: Path) -> None:
    """From the mammogram study of run_studies.sh."""
    study = json.loads((runs / "study_mammogram/metrics.json").read_text("utf-8"))
    majority = study["models"]["majority class"]["metrics"]["accuracy"]
    summary = {key: study[key] for key in ("cases", "patients")} | {
        "metrics": study["models"]["mammogram:imagenet"]["metrics"],
        "baselines": {"majority_accuracy": majority},
    }
    keep("mammogram", "The same recipe in five-fold cross-validation on INbreast", summary)


def mias(data: Path, runs: Path) -> None:
    external("mammogram", "MIAS, scanned films", data / "mias/labels.csv", runs)


if __name__ == "__main__":
    {"nodules": nodules, "idrid": idrid, "inbreast": inbreast, "mias": mias}[sys.argv[1]](*map(Path, sys.argv[2:4]))
