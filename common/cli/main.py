"""Options in, `common.api` called, errors without tracebacks. Heavy imports wait until a command runs."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from common import __version__
from common.catalog import all_bundles
from common.cli import importing, shipping
from common.cli.show import show_results, show_study
from common.errors import InputError

app = typer.Typer(
    help="Trained classifiers for lung nodules, diabetic retinopathy and mammograms. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(importing.app, name="import")
app.add_typer(shipping.app)

BundleName = Annotated[str, typer.Argument(help="A name from `screening list`, or a bundle's folder.")]
BundleNames = Annotated[str, typer.Argument(help="A bundle, or several nodule bundles joined by commas.")]
Labels = Annotated[Path, typer.Argument(help="A manifest with labels: CSV, xlsx or a MONAI datalist.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
Frame = Annotated[str, typer.Option(help="What points are in: lps or ras millimetres, or voxel indices.")]
Weights = Annotated[list[Path] | None, typer.Option(help="A model.pt to use instead of the shipped one; one a bundle.")]
Start = Annotated[Path | None, typer.Option("--weights", help="A model.pt to fine-tune.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from where a job in this folder stopped.")]
Variant = Annotated[str | None, typer.Option(help="A recipe from `screening list`, or several joined by commas.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="By default, the recipe's own.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Decides the split, the first weights and the augmentation.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override an item of train.json.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("common").setLevel(logging.INFO)


@app.command()
def predict(
    bundle: BundleNames,
    source: Annotated[Path, typer.Argument(help="A CT, an image, a folder of images, or a manifest.")],
    output: Output = Path("output"),
    at: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,Z", help="A nodule's centre, or a Slicer markups file. Repeatable.")
    ] = None,
    frame: Frame = "lps",
    series: Annotated[str, typer.Option(metavar="UID", help="The series to read, if the folder has several.")] = "",
    weights: Weights = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add Grad-CAM heatmaps.")] = False,
    dicom_sr: Annotated[bool, typer.Option("--dicom-sr", help="Write a DICOM structured report a case.")] = False,
    resume: Resume = False,
) -> None:
    """Score cases, and write predictions.csv and report.html."""
    from common import api

    show_results(
        api.predict(
            bundle,
            source,
            output,
            at=at or (),
            frame=frame,
            series_uid=series,
            weights=weights,
            explain=explain,
            dicom_sr=dicom_sr,
            resume=resume,
        )
    )


@app.command()
def evaluate(
    bundle: BundleNames,
    manifest: Labels,
    output: Output = Path("output"),
    frame: Frame = "lps",
    weights: Weights = None,
    allow_seen: Annotated[bool, typer.Option("--allow-seen", help="Accept cases that the weights have seen.")] = False,
    resume: Resume = False,
) -> None:
    """Score labelled cases, and add figures with their intervals."""
    from common import api

    show_results(
        api.evaluate(bundle, manifest, output, frame=frame, weights=weights, allow_seen=allow_seen, resume=resume)
    )


@app.command()
def train(
    bundle: BundleName,
    manifest: Labels,
    output: Output,
    epochs: Epochs = None,
    variant: Variant = None,
    weights: Start = None,
    seed: Seed = None,
    frame: Frame = "lps",
    resume: Resume = False,
    overrides: Set = None,
) -> None:
    """Train or fine-tune, calibrate, and score the test patients."""
    from common import api

    settings = _settings(overrides, epochs=epochs, seed=seed, frame=frame)
    api.train(bundle, manifest, output, variant=variant, weights=weights, resume=resume, settings=settings)


@app.command()
def study(
    manifest: Labels,
    models: Annotated[list[str], typer.Argument(help="Each a bundle, or BUNDLE:VARIANT such as dirlean:densenet121.")],
    output: Output,
    folds: Annotated[int, typer.Option(min=1, help="The number of folds; 1 is a single split.")] = 5,
    fold: Annotated[
        list[int] | None, typer.Option(min=0, help="Train only this fold, counted from 0. Repeatable.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Report subgroups by this column. Repeatable.")
    ] = None,
    epochs: Epochs = None,
    seed: Seed = None,
    frame: Frame = "lps",
    overrides: Set = None,
) -> None:
    """Cross-validate models on the same folds, and compare them. Run it again to resume."""
    from common.study import run_study

    settings = _settings(overrides, epochs=epochs, seed=seed, frame=frame)
    show_study(
        run_study(manifest, models, output, folds=folds, only_folds=fold, by=by or (), settings=settings), output
    )


@app.command()
def calibrate(
    bundle: BundleName,
    manifest: Labels,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the new weights.")] = Path(
        "calibrated"
    ),
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of positives that the threshold is to catch, such as 0.95.")
    ] = None,
    weights: Annotated[Path | None, typer.Option(help="A model.pt to use instead of the shipped one.")] = None,
    frame: Frame = "lps",
) -> None:
    """Refit the probabilities and the threshold to your own labelled cases, as new weights."""
    from common import api

    api.calibrate(bundle, manifest, output, sensitivity=sensitivity, frame=frame, weights=weights)


@app.command()
def check(
    bundle: BundleName,
    manifest: Labels,
    variant: Variant = None,
    weights: Start = None,
    seed: Seed = None,
    frame: Frame = "lps",
    overrides: Set = None,
) -> None:
    """Rehearse training: read every case, show the split, and list every bad row or leak."""
    from common import api

    settings = _settings(overrides, seed=seed, frame=frame)
    print(*api.check(bundle, manifest, variant=variant, weights=weights, settings=settings), sep="\n")
    print("Every row can be used, and no patient or image is on two sides.")


@app.command("list")
def list_bundles() -> None:
    """Show the bundles, their variants and their folders."""
    for bundle in all_bundles():
        print(f"{bundle.name}\n  {bundle.metadata['description']}")
        print(f"  variants: {', '.join(bundle.variants)}\n  folder: {bundle.root}")


@app.command()
def demo(output: Output = Path("output/demo")) -> None:
    """Score built-in samples with every bundle."""
    from common.demo.run import run_demo

    for title, results in run_demo(output):
        print(f"\n{title}")
        show_results(results)


def _settings(overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    settings = {key: value for key, value in options.items() if value is not None}
    for override in overrides or ():
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, got '{override}'.")
        try:
            settings[key] = json.loads(text.lower() if text.lower() in ("true", "false", "null") else text)
        except json.JSONDecodeError:
            settings[key] = text
    return settings


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
