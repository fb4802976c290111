"""An eye as a finding."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np

from common.exams.drawing import fitted, overlay
from common.exams.eye.decision import is_graded
from common.exams.picture_finding import PictureFinding
from common.transforms.eye.judge import Verdict
from common.transforms.outline import disc, resize

_PAGE_PX = 768


@dataclass(frozen=True, kw_only=True)
class Eye(PictureFinding):
    """The retina in one fundus photograph."""

    verdict: Verdict = field(default_factory=Verdict)

    @classmethod
    def from_reader(cls, read: Mapping[str, Any]) -> Self:
        return replace(super().from_reader(read), verdict=Verdict.from_array(read.get("verdict")))

    def check_score(self, score: float, threshold: float) -> None:
        if not is_graded(self.verdict, score, threshold):
            raise self.verdict.refusal(self.source.name)

    def cells(self) -> dict[str, Any]:
        return {"message": self.verdict.proviso} if self.verdict.reason else {}

    def pattern(self) -> np.ndarray:
        """Its vessels as a unit vector. A copy in another format has nearly the same, and no other photograph does."""
        green = resize(self.placement.pixels[self.placement.box][..., 1], 96, 96)
        fine = (green - cv2.GaussianBlur(green, (0, 0), 2))[disc(96, 0.7)]
        return fine / max(np.linalg.norm(fine), 1e-9)

    def close_up(self) -> np.ndarray:
        """The retina alone, large enough to see lesions in, under its heat if it has any."""
        retina = fitted(self.placement.pixels[self.placement.box], _PAGE_PX)
        return retina if self.heat is None else overlay(retina, fitted(self.heat[self.placement.box], _PAGE_PX))
