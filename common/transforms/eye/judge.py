"""The judge's verdict on a picture: whether it is a retina that can be graded and, if not, why."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from common.catalog import JUDGE, find_bundle
from common.errors import InputError, UngradableError
from common.io.files import change_stamp
from common.networks.judge_net import REASONS, JudgeNet
from common.transforms.eye.judge_input import ScalePhotographd
from common.transforms.eye.outlining import EXPECTED, LoadPhotographd, square_of
from common.transforms.outline import Placement, disc, resize
from common.weights.listed import NotListedError, build
from common.weights.record import read_record
from common.weights.seen import Seen
from common.weights.state import load_state

# Each is beyond the worst photograph in training.
_FEWEST_PX = (135, 190)  # along a retina's shorter and longer side
_NARROWEST, _LEAST_FILLED = 0.62, 0.72  # its box's proportions, and the share of the box that it fills
_DARKEST_GREEN, _DARKEST_MIDDLE = 14 / 255, 0.6
_SOME_DETAIL = 0.2
_WORDS = {
    "focus": "focus: it is blurred or hazy. Focus on the vessels, clean the lens, and take it again",
    "exposure": "exposure: it is too dark, too bright, grainy or in shadow. Adjust the flash, and take it again",
    "glare": "glare: reflections hide the retina. Correct the camera's distance, and take it again",
    "field": "field: too little of the retina is in view. Centre the camera, lift the lid, and take it again",
    "size": "too small: small lesions do not show at this size. Use the full-size photograph",
    "processed": f"it looks enhanced, filtered or recoloured; {EXPECTED} as the camera saved it. Use the original",
    "other": f"no retina can be made out in it; {EXPECTED}. Check the file, or take it again",
}
_CODES = ("", *_WORDS)


@dataclass(frozen=True)
class Verdict:
    """What the judge says of one picture.

    Attributes:
        reason: why it cannot clear an eye, or "" if it can: one of the network's `REASONS`, or "size".
        detail: the share of a retina's detail that it shows.
    """

    reason: str = ""
    detail: float = 1.0

    @property
    def is_retina(self) -> bool:
        return self.reason not in ("processed", "other")

    @property
    def can_show_disease(self) -> bool:
        return not self.reason or (self.is_retina and self.detail >= _SOME_DETAIL)

    @property
    def words(self) -> str:
        return f"{_WORDS[self.reason]}." if self.reason else ""

    @property
    def proviso(self) -> str:
        """What is said of a poor photograph that is graded all the same."""
        return f"Disease shows, though the photograph is poor ({self.words.partition(':')[0]}). The grade is uncertain."

    def refusal(self, name: object) -> UngradableError:
        return UngradableError(f"{name}: {self.words}")

    def as_array(self) -> np.ndarray:
        """The form in which a reader gives it, and the training cache keeps it."""
        return np.array([_CODES.index(self.reason), self.detail])

    @classmethod
    def from_array(cls, values: np.ndarray | None) -> "Verdict":
        return cls() if values is None else cls(_CODES[int(values[0])], float(values[1]))


class Judge:
    """The judge's weights, ready for use. It runs on the CPU, so that every device gives the same verdict."""

    def __init__(self, weights: Path) -> None:
        self.record = read_record(weights, JUDGE)
        parts = [self.record["recipe"].get(part) for part in ("network_def", "reader", "to_input")]
        try:
            with torch.random.fork_rng([]):
                self.network, self.reader, self.to_input = build(parts)
        except (NotListedError, TypeError, ValueError) as error:
            raise InputError(f"{weights}: its recipe cannot be built ({error}). Check model.json.") from error
        kinds = type(getattr(self.network, "backbone", None)), type(self.reader), type(self.to_input)
        if kinds != (JudgeNet, LoadPhotographd, ScalePhotographd):
            raise InputError(f"{weights}: a judge must have the network and the preprocessing of its bundle.")
        load_state(self.network, weights)
        self.seen = Seen([self.record])

    @torch.no_grad()
    def verdict(self, placement: Placement) -> Verdict:
        retina = placement.pixels[placement.box]
        image = self.to_input.convert({"image": square_of(retina, self.reader.size)})["image"]
        classes, reasons, detail = self.network.backbone.look(image[None])
        is_poor = not self.network.probabilities(classes)[0, 1] < float(self.network.threshold)
        verdict = Verdict(REASONS[int(reasons.argmax())] * is_poor, float(detail.sigmoid()))
        fault = _plain_fault(retina, max(placement.pixels.shape)) if verdict.is_retina else ""
        return Verdict(fault, verdict.detail) if fault == "size" or (fault and not is_poor) else verdict


def _plain_fault(retina: np.ndarray, frame_px: int) -> str:
    """A fault of size, shape or darkness. The network's input is stretched and brightened, so it can miss these."""
    sides, inside = sorted(retina.shape[:2]), retina.any(axis=2)
    is_small = any(own < fewest for own, fewest in zip(sides, _FEWEST_PX, strict=True))
    is_cut = sides[0] < _NARROWEST * sides[1] or inside.mean() < _LEAST_FILLED
    if is_cut or (is_small and frame_px > 2 * _FEWEST_PX[1]):
        return "field"
    green = resize(retina[..., 1], 64, 64)
    middle, whole = (np.median(green[disc(64, radius)]) for radius in (0.3, 0.8))
    return "size" if is_small else "exposure" * bool(whole < _DARKEST_GREEN or middle < _DARKEST_MIDDLE * whole)


def load_judge(weights: Path | None = None) -> Judge:
    """The shipped judge, or another. It is loaded once while its file is unchanged."""
    path = Path(weights or find_bundle(JUDGE).weights).absolute()
    return _loaded(path, change_stamp(path) if path.is_file() else "")


@lru_cache(maxsize=2)
def _loaded(path: Path, _stamp: str) -> Judge:
    return Judge(path)
