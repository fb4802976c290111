"""A manifest made ready for training: every row checked, every image read once, every patient given a side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.data.manifest import GROUP_COLUMNS, Case, Manifest, read_manifest
from common.data.splits import SIDES, Member, Split
from common.data.targets import Targets
from common.data.task import Task
from common.engine.cases import Reader, file_hash, pixel_hash, visit_all
from common.engine.weights import Seen, read_record
from common.errors import InputError
from common.io.files import short_hash
from common.io.table import read_table, write_table
from common.transforms.cache import read_cached, reader_key, write_cached


@dataclass(frozen=True)
class Entry:
    case: Case
    target: np.ndarray
    cached: Path
    hashes: tuple[str, str]
    side: str = ""


@dataclass
class Cohort:
    """Nothing is read until it is asked for. Without a manifest it is empty, so that a config can be inspected.

    Attributes:
        exclude: a table whose patients are kept out of all three sides.
        weights: the weights that training starts from, whose cases cannot be test cases.
    """

    manifest: str | Path | None
    task: Task
    reader: Reader
    split: Split
    cache_dir: str | Path
    targets: Targets = Targets()  # noqa: RUF009 (frozen)
    frame: str = "lps"
    dataset_dir: str | Path | None = None
    exclude: str | Path | None = None
    weights: str | Path | None = None

    def __post_init__(self) -> None:
        self.left_out: Counter[str] = Counter()
        self._reader_key = reader_key(self.reader)

    @cached_property
    def table(self) -> Manifest:
        if self.manifest is None:
            raise InputError("Training needs a manifest. Pass --manifest labels.csv.")
        table = read_manifest(self.manifest, self.task, self.frame, self.dataset_dir, labelled=True)
        table.require("label", purpose="training")
        table.require(*GROUP_COLUMNS, purpose="keeping each patient on one side of the split")
        return table

    @cached_property
    def parent(self) -> dict[str, Any] | None:
        return read_record(self.weights) if self.weights else None

    @cached_property
    def entries(self) -> list[Entry]:
        if self.manifest is None:
            return []
        sides = self.split.assign(self.members())
        entries = [replace(entry, side=side) for entry, side in zip(self.usable, sides, strict=True)]
        for side in ("train", "validation"):
            if not self.task.has_both_sides(e.case.label for e in entries if e.side == side):
                raise InputError(
                    f"{self.manifest}: the {side} side would not have both positive and negative cases. "
                    "Add patients of each class that the starting weights, if any, were not trained on."
                )
        return entries

    @property
    def split_is_given(self) -> bool:
        return any(entry.case.cells.get("split") for entry in self.usable)

    def members(self) -> list[Member]:
        """The usable cases, as a split needs them."""
        seen = Seen([self.parent] if self.parent else [])
        return [
            Member(
                e.case.line,
                e.case.groups,
                e.hashes,
                e.case.label,
                e.case.cells.get("split", ""),
                seen.side_of(*e.hashes, *e.case.groups),
            )
            for e in self.usable
        ]

    def on(self, side: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.side == side]

    def data(self, side: str) -> list[dict[str, Any]]:
        """Items for a MONAI dataset: `image` is a cached case, `label` the class probabilities to teach."""
        return [
            {
                "image": str(e.cached),
                "label": torch.from_numpy(e.target),
                "class": -1 if e.case.label is None else e.case.label,
            }
            for e in self.on(side)
        ]

    def counts(self) -> dict[str, dict[str, Any]]:
        return {
            side: {
                "cases": len(self.on(side)),
                "patients": len({e.case.groups[0] for e in self.on(side)}),
                "classes": {
                    name: sum(e.case.label == i for e in self.on(side)) for i, name in enumerate(self.task.labels)
                },
            }
            for side in SIDES
        }

    def describe(self) -> list[str]:
        lines = []
        for side, count in self.counts().items():
            classes = [f"{name}: {n}" for name, n in count["classes"].items()]
            if rated_only := count["cases"] - sum(count["classes"].values()):
                classes.append(f"ratings only: {rated_only}")
            lines.append(f"{side}: {count['cases']} cases of {count['patients']} patients ({', '.join(classes)})")
        return lines + [f"left out: {n} {reason}" for reason, n in self.left_out.items()]

    def fingerprint(self) -> str:
        return short_hash([(e.hashes, e.side, e.target.tolist()) for e in self.entries])

    def write_split(self, path: Path) -> None:
        write_split(path, self.table.columns, [(entry.case, entry.side) for entry in self.entries])

    def _excluded(self) -> set[str]:
        if not self.exclude:
            return set()
        column = next(name for name in GROUP_COLUMNS if name in self.table.columns)
        return {row.cells[column].casefold() for row in read_table(Path(self.exclude), column).rows}

    @cached_property
    def usable(self) -> list[Entry]:
        """Every case with something to teach, read and cached, and as yet without a side."""
        entries, excluded = [], self._excluded()

        def add(case: Case) -> None:
            case = replace(case, label=self.targets.label(case))
            target = self.targets.distribution(case, len(self.task.classes))
            if target is None:
                self.left_out["without a label"] += 1
            elif not case.groups:
                raise InputError("its patient_id or group_id is blank.")
            elif excluded.intersection(case.groups):
                self.left_out["of excluded patients"] += 1
            else:
                entries.append(self._read(case, target))

        visit_all(self.table, add, "Reading")
        return sorted(entries, key=lambda entry: entry.case.line)

    def _read(self, case: Case, target: np.ndarray) -> Entry:
        files = file_hash(case)
        key = short_hash(self._reader_key, case.request() | {"image": files})
        cached = Path(self.cache_dir) / f"{key}.safetensors"
        if not cached.is_file():
            write_cached(cached, self.reader(case.request()))
        return Entry(case, target, cached, (files, pixel_hash(read_cached(cached))))


def write_split(path: Path, columns: Sequence[str], sides: Iterable[tuple[Case, str]]) -> None:
    """Cases and their sides, as a manifest that repeats this split from any folder."""
    rows = (case.portable_cells() | {"split": side} for case, side in sides)
    write_table(path, list(dict.fromkeys([*columns, "split"])), rows)
