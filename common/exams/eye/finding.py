"""An eye as a finding."""

from dataclasses import dataclass

from common.exams.picture_finding import PictureFinding


@dataclass(frozen=True, kw_only=True)
class Eye(PictureFinding):
    """The retina in one fundus photograph."""
