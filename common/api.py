"""The Python interface: load a bundle, predict, evaluate, calibrate, check and train.

A bundle is named by its short name, full name or folder. Bad input raises `common.errors.InputError`.
"""

import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser, ConfigWorkflow

from common.catalog import Bundle, find_bundle
from common.data.manifest import read_manifest
from common.data.sources import Point, cases_from
from common.engine.config import default_device, prepare_process
from common.engine.model import Model
from common.engine.recalibration import recalibrate
from common.engine.results import Results
from common.engine.scoring import score_all
from common.engine.weights import load_state, read_record, trusted_recipe
from common.errors import InputError, find_input_error
from common.outputs.predictions import ModelInfo

PathLike = str | Path


def load(bundle: PathLike, weights: PathLike | None = None, device: str | torch.device | None = None) -> Model:
    """A bundle with its shipped weights, or with others and the network and preprocessing that those record."""
    found = find_bundle(bundle)
    path = Path(weights or found.weights)
    record = read_record(path, found.name)
    parser = ConfigParser(ConfigParser.load_config_files(found.config_files("inference")))
    parser.update(trusted_recipe(path, record))
    task, reader, to_input, network = map(parser.get_parsed_content, ("task", "reader", "to_input", "network_def"))
    load_state(network, path)
    prepare_process()
    info = ModelInfo(found.name, float(network.threshold), record)
    return Model(info, task, reader, to_input, network.to(device or default_device()))


def _load_all(bundles: PathLike, weights: PathLike | Sequence[PathLike] | None) -> list[Model]:
    names = [bundles] if Path(bundles).is_dir() else [name.strip() for name in str(bundles).split(",")]
    files = [weights] if isinstance(weights, str | Path) else list(weights or [None] * len(names))  # type: ignore[list-item]
    if len(files) != len(names):
        raise InputError(f"Got {len(files)} weights for {len(names)} bundles. Give one for each, in the same order.")
    models = [load(name, file) for name, file in zip(names, files, strict=True)]
    if len({model.info.name for model in models}) < len(models):
        raise InputError(f"'{bundles}' names a bundle twice.")
    if len(models) > 1 and not all(model.task.needs_point for model in models):
        raise InputError(f"'{bundles}' cannot be combined: only the nodule bundles answer the same question.")
    return models


def predict(
    bundles: PathLike,
    source: PathLike,
    output: PathLike,
    *,
    at: Sequence[Point] = (),
    frame: str = "lps",
    series_uid: str = "",
    weights: PathLike | Sequence[PathLike] | None = None,
    resume: bool = False,
    explain: bool = False,
    dicom_sr: bool = False,
    notes: Sequence[str] = (),
) -> Results:
    """Write predictions.csv and report.html. A case that fails gets an error row, and is in the result's `messages`.

    Args:
        bundles: one, or several nodule bundles joined by commas.
        source: a manifest; a CT, with the points `at`; or a 2D image or a folder of them.
        explain: add Grad-CAM to the report, and a heatmap file for each case.
        dicom_sr: write a DICOM structured report for each case.
        notes: sentences to show at the top of the report.
    """
    models = _load_all(bundles, weights)
    manifest = cases_from(Path(source), models[0].task, at, frame, series_uid)
    attachments = ["heatmap"] * explain + ["dicom_sr"] * dicom_sr
    infos = [model.info for model in models]
    results = Results(manifest, models[0].task, infos, output, resume=resume, notes=notes, attachments=attachments)
    score_all(models, results)
    return results


def evaluate(
    bundles: PathLike,
    manifest: PathLike,
    output: PathLike,
    *,
    frame: str = "lps",
    weights: PathLike | Sequence[PathLike] | None = None,
    allow_seen: bool = False,
    resume: bool = False,
) -> Results:
    """As `predict`, for a labelled manifest, adding metrics.json. Its content is the result's `summary`."""
    models = _load_all(bundles, weights)
    table = read_manifest(manifest, models[0].task, frame, labelled=True)
    infos = [model.info for model in models]
    results = Results(table, models[0].task, infos, output, evaluate=True, allow_seen=allow_seen, resume=resume)
    score_all(models, results)
    return results


def calibrate(
    bundle: PathLike,
    manifest: PathLike,
    output: PathLike,
    *,
    sensitivity: float | None = None,
    frame: str = "lps",
    weights: PathLike | None = None,
) -> Path:
    """Refit the calibration and threshold to a site's labelled cases, and return the path of the new model.pt.

    Args:
        sensitivity: the share of new positive cases that the threshold is to catch, such as 0.95.
    """
    model = load(bundle, weights)
    return recalibrate(model, read_manifest(manifest, model.task, frame, labelled=True), Path(output), sensitivity)


def train(
    bundle: PathLike,
    manifest: PathLike,
    output: PathLike,
    *,
    variant: str | None = None,
    weights: PathLike | None = None,
    resume: bool = False,
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Run the bundle's train.json, and return the path of the new model.pt.

    Args:
        weights: fine-tune these, with the network and preprocessing that they record.
        settings: config overrides, such as `{"epochs": 20, "seed": 1}`.
    """
    overrides = {"output_dir": _literal(output), "resume": resume, **(settings or {})}
    with training_config(find_bundle(bundle), manifest, variant, weights, overrides) as workflow:
        workflow.run()
    return Path(output) / "model.pt"


def check(
    bundle: PathLike,
    manifest: PathLike,
    *,
    variant: str | None = None,
    weights: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> list[str]:
    """A dry run of `train`: reads every case, and describes the split or raises one error listing every bad row."""
    with tempfile.TemporaryDirectory() as scratch:
        overrides = {"output_dir": scratch, **(settings or {})}
        with training_config(find_bundle(bundle), manifest, variant, weights, overrides) as workflow:
            return workflow.parser.get_parsed_content("cohort").describe()


def _literal(path: PathLike) -> str:
    """An absolute path, which a config cannot mistake for an expression or a reference."""
    return str(Path(path).absolute())


@contextmanager
def training_config(
    bundle: Bundle, manifest: PathLike, variant: str | None, weights: PathLike | None, overrides: Mapping[str, Any]
) -> Iterator[ConfigWorkflow]:
    """The bundle's train.json, initialised and not yet run. Errors inside the block lose MONAI's wrapping."""
    inherited: dict[str, Any] = {}
    if weights:
        record = read_record(weights, bundle.name)
        recipe = {} if variant else trusted_recipe(Path(weights), record)
        inherited = {"weights": _literal(weights), **recipe}
    if variant:
        inherited["variant"] = variant
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)  # it remarks on overlays in another folder
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="monai.bundle")
        workflow = ConfigWorkflow(bundle.config_files("train", variant), logging_file=False)
    given = {"bundle_root": _literal(bundle.root), "manifest": _literal(manifest), **inherited, **overrides}
    for key, value in given.items():
        try:
            workflow.parser[key] = value
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"The config has no such setting: '{key}'.") from error
    try:
        workflow.initialize()
        yield workflow
    except Exception as error:
        if known := find_input_error(error, (InputError, OSError)):
            raise known from None
        if str(error).startswith("Failed to instantiate") and isinstance(error.__cause__, TypeError | ValueError):
            raise InputError(f"A setting cannot be used: {error.__cause__}") from error
        raise
