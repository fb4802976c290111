"""A breast as a finding."""

from dataclasses import dataclass

from common.exams.picture_finding import PictureFinding


@dataclass(frozen=True, kw_only=True)
class Breast(PictureFinding):
    """The breast in one mammogram."""

    @property
    def view(self) -> str:
        """The view that DICOM's ViewPosition gives, such as CC or MLO, or "" if it gives none."""
        return self.source.says("ViewPosition")
