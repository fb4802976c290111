"""A lung nodule as a finding."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from common.exams.exam import Exam
from common.exams.finding import Finding, Region
from common.exams.lung.pictures import CAPTION, three_planes, write_heat_volume
from common.io.volume import Volume
from common.transforms.lung.sampling import resample

_CT_PROCEDURE = ("25045-6", "LN", "CT unspecified body region")
_NODULE = ("27925004", "SCT", "Nodule")


@dataclass(frozen=True, kw_only=True)
class Nodule(Finding):
    """The nodule at a point. `pixels` and `heat` are the scan's own voxels around it, as (slices, rows, columns).

    Attributes:
        index_to_offset_mm: 4x4, from an index in `pixels` to millimetres from the point along (superior, posterior,
            left).
    """

    HEATMAP_SUFFIX: ClassVar[str] = ".nii.gz"
    HEAT_PER_LOCATION: ClassVar[bool] = True
    CAPTION: ClassVar[str] = CAPTION
    WIDE_PICTURE: ClassVar[bool] = True

    source: Volume
    point_lps_mm: np.ndarray
    index_to_offset_mm: np.ndarray

    @classmethod
    def from_reader(cls, read: Mapping[str, Any]) -> Self:
        geometry = {key: read[key] for key in ("source", "point_lps_mm", "index_to_offset_mm")}
        return cls(exam=Exam((read["source"],)), pixels=read["image"], **geometry)

    def hashes(self) -> list[str]:
        return [*super().hashes(), *filter(None, [self.source.signature])]

    def picture(self) -> np.ndarray:
        return three_planes(self.pixels, self.index_to_offset_mm, self.heat)

    def locate_heat(self, cam: np.ndarray, input_to_offset_mm: np.ndarray | None) -> np.ndarray:
        if input_to_offset_mm is None:
            return super().locate_heat(cam, None)
        slices = cam.reshape(-1, *cam.shape[-2:])
        values, inside = resample(slices, input_to_offset_mm, self.index_to_offset_mm, self.pixels.shape)
        return values * inside

    def write_heatmap(self, path: Path) -> None:
        """Write the map as a NIfTI volume on the scan's own grid."""
        assert self.heat is not None
        offset_to_lps = np.eye(4)[[2, 1, 0, 3]]
        offset_to_lps[:3, 3] = self.point_lps_mm
        write_heat_volume(path, self.source, self.heat, offset_to_lps @ self.index_to_offset_mm)

    def region(self) -> Region | None:
        if self.source.dicom_slice is None:
            return None
        index = self.source.to_index(self.point_lps_mm)
        header, frame = self.source.dicom_slice(int(np.clip(np.rint(index[2]), 0, self.source.shape[2] - 1)))
        return Region(header, _CT_PROCEDURE, frame, _NODULE, self.point_lps_mm, index[:2])
