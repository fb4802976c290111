"""Options in, `common.api` called, errors without tracebacks. Heavy imports wait until a command runs."""

import logging
import sys
from typing import Annotated

import typer

from common import __version__
from common.catalog import all_bundles
from common.cli import importing, reading, scoring, serving, shipping, training
from common.errors import InputError

app = typer.Typer(
    help="Trained classifiers for lung nodules, diabetic retinopathy and mammograms. For research only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(reading.app)
app.add_typer(serving.app)
app.add_typer(scoring.app)
app.add_typer(training.app)
app.add_typer(importing.app, name="import")
app.add_typer(shipping.app)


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


@app.command("list")
def list_bundles() -> None:
    """Show the bundles, their variants and their folders."""
    for bundle in all_bundles():
        print(f"{bundle.name}\n  {bundle.metadata['description']}")
        print(f"  variants: {', '.join(bundle.variants) or 'none'}\n  folder: {bundle.root}")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
