"""From a fundus photograph to a square that holds the retina, if the judge finds one that can be graded."""

from pathlib import Path
from typing import Any

import numpy as np

from common.io.image import Picture
from common.transforms.arguments import switch
from common.transforms.eye.judge import Judge, load_judge
from common.transforms.eye.outlining import LoadPhotographd, open_photograph, place_retina, square_of
from common.transforms.outline import Placement
from common.transforms.pipeline import Data, Pipeline


class LoadFundusd(LoadPhotographd):
    """Find the retina in `image`, judge it, and stretch its bounding box to uint8 (size, size, 3).

    A retina that is clipped, or squashed by an earlier resize, gives the same square as the original.
    With `crop=False` the picture's central square is taken, as in the paper.

    A picture that cannot be graded raises UngradableError. A request may `keep_poor` photographs of a retina instead,
    or `keep_any` picture. It must then heed the `verdict` itself.

    Attributes:
        judge: the path of the judge's weights, if not the shipped ones.

    Example:
        >>> LoadFundusd(size=224)({"image": "retina.png"})["image"].shape
        (224, 224, 3)
    """

    def __init__(self, size: int = 224, crop: bool = True) -> None:
        super().__init__(size)
        self.crop = switch("crop", crop)
        self.judge: Path | None = None

    def cut(self, source: Picture, data: Data) -> dict[str, Any]:
        judge, placement = load_judge(self.judge), place_retina(source)
        is_coarse = self.size < judge.reader.size  # the judge must not take our own shrinking for a thumbnail
        verdict = judge.verdict(
            place_retina(open_photograph(data["image"], 4 * judge.reader.size)) if is_coarse else placement
        )
        if verdict.reason and not (data.get("keep_any") or (verdict.is_retina and data.get("keep_poor"))):
            raise verdict.refusal(source.name)
        box = placement.box if self.crop else _central_square(source.pixels)
        return {
            "image": square_of(source.pixels[box], self.size),
            "placement": Placement(placement.pixels, box),
            "verdict": verdict.as_array(),
        }


def judges_of(*pipelines: Pipeline) -> list[Judge]:
    return [load_judge(step.judge) for own in pipelines for step in own.reading if isinstance(step, LoadFundusd)]


def _central_square(pixels: np.ndarray) -> tuple[slice, slice]:
    side = min(pixels.shape[:2])
    top, left = ((n - side) // 2 for n in pixels.shape[:2])
    return slice(top, top + side), slice(left, left + side)
