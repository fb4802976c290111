"""Keeping the cases that weights have learnt from out of their evaluation."""

from collections.abc import Sequence

from common.data.manifest import Manifest, by_scan
from common.errors import InputError, refuse_all
from common.weights.record import ModelInfo
from common.weights.seen import Seen, file_hash

SEEN = "the weights were trained or validated on this patient or image, or calibrated on it"
SAME_IDS = "If they are other patients who happen to have the same ids, put the site's name before each id."
ALLOW = "Remove them, or pass --allow-seen (in a config, --allow_seen True) for metrics that are too good."


class LeakCheck:
    """Finds the labelled rows that some weights have seen, and refuses them unless they are `allowed`."""

    def __init__(self, manifest: Manifest, models: Sequence[ModelInfo], allowed: bool) -> None:
        self.manifest = manifest
        self.seen = Seen([model.record for model in models])
        self.allowed = allowed
        self.rows: set[int] = set()

    def check_table(self) -> None:
        """Look for known patients and files, before any image is read."""
        cases, by_id_alone = self.manifest.cases, False
        for index in by_scan(cases):
            if cases[index].label is not None and not cases[index].problem:
                by_file = self.seen.split_of(hashes=[file_hash(cases[index])])
                if by_file or self.seen.split_of(cases[index]):
                    self.rows.add(index)
                    by_id_alone |= not by_file
        if self.rows and not self.allowed:
            lines = [str(cases[index].line) for index in sorted(self.rows)]
            refuse_all(
                f"{self.manifest.path}: in {len(lines)} of {len(cases)} rows, {SEEN}. {ALLOW}",
                [f"rows {', '.join(lines[:20])}{', ...' * (len(lines) > 20)}", *[SAME_IDS] * by_id_alone],
            )

    def check_pixels(self, index: int, hashes: Sequence[str]) -> None:
        """Look for a known image that has been saved in another format."""
        case = self.manifest.cases[index]
        if case.label is not None and self.seen.split_of(hashes=hashes):
            self.rows.add(index)
            if not self.allowed:
                raise InputError(f"{case.image}: {SEEN}. {ALLOW}")
