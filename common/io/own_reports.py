"""The structured reports that this package made earlier, when they come back with a study."""

from dataclasses import dataclass

from pydicom.dataset import Dataset
from pydicom.uid import ComprehensiveSRStorage

from common.io.dicom_file import sop_class, text_of

KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SeriesNumber", "CompletionFlagDescription")
COMPARED = "Compared with an earlier exam"  # such a report's CompletionFlagDescription


@dataclass(frozen=True)
class OwnReport:
    study_uid: str
    series_uid: str
    instance_uid: str
    series_number: int
    is_compared: bool


def own_report(header: Dataset) -> OwnReport | None:
    """From one of this package's results, if that is an exam's report."""
    study, series, instance, number, remark = (text_of(header, keyword) for keyword in KEYWORDS)
    is_report = sop_class(header) == ComprehensiveSRStorage and number.isdecimal() and series and instance
    return OwnReport(study, series, instance, int(number), remark == COMPARED) if is_report else None
