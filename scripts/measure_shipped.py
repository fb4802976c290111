"""Measure the mammogram weights on other data sets, and print their model card's metrics.

    python scripts/measure_shipped.py inbreast|mias DATA RUNS

DATA and RUNS are as in train_shipped.sh. External results also go into model.json, from which reports quote them.
"""

import json
import sys
from pathlib import Path
from typing import Any

from common import api
from common.catalog import find_bundle
from common.io.files import write_json
from common.outputs.report import format_estimate
from common.weights.record import read_record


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


def external(bundle: str, title: str, manifest: Path, runs: Path) -> None:
    results = api.evaluate(bundle, manifest, runs / f"{bundle}_external")
    results.raise_if_failed()
    assert results.summary is not None
    keep(bundle, title, results.summary)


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
    {"inbreast": inbreast, "mias": mias}[sys.argv[1]](*map(Path, sys.argv[2:4]))
