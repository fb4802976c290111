"""The files that each case can get besides its row: a heatmap, and a DICOM structured report."""

from collections.abc import Collection, Sequence
from pathlib import Path

from common.data.manifest import Case
from common.data.task import Task
from common.errors import InputError, refuse_all, require_extra
from common.exams import Finding
from common.io.dicom_file import is_dicom
from common.io.files import written_aside
from common.io.output_folder import ATTACHMENT_PATTERN
from common.weights.record import ModelInfo


def check_sr_sources(cases: Sequence[Case]) -> None:
    """Refuse a job whose cases cannot have DICOM reports, before any is scored."""
    require_extra("sr", "highdicom")
    files = {case.image for case in cases if case.image.is_file() and case.image.suffix.lower() != ".zip"}
    others = sorted(str(path) for path in files if not is_dicom(path))
    refuse_all("--dicom-sr needs DICOM input, and these are not:", others[:20])


def write_attachments(
    folder: Path, stem: str, kinds: Collection[str], finding: Finding, task: Task, models: Sequence[ModelInfo]
) -> tuple[dict[str, str], str]:
    """Write a finding's files of these kinds. Returns their paths within `folder`, and why any is missing."""
    files = {}
    if "heatmap" in kinds:
        files["heatmap"] = f"heatmap/{stem}{finding.HEATMAP_SUFFIX}"
        with written_aside(folder / files["heatmap"]) as path:
            finding.write_heatmap(path)
    if "dicom_sr" in kinds:
        from common.outputs.dicom_sr import structured_report  # highdicom is an extra

        try:
            report = structured_report(finding, task, models)
        except InputError as error:
            return files, f"was scored, but has no DICOM report: {error}"
        files["dicom_sr"] = f"dicom_sr/{stem}.dcm"
        with written_aside(folder / files["dicom_sr"]) as path:
            path.write_bytes(report)
    return files, ""


def remove_other_attachments(folder: Path, current: Collection[str]) -> None:
    """Delete an earlier job's attachments, which must not be sent on with this one's."""
    found = {path for kind in ("heatmap", "dicom_sr") for path in folder.glob(f"{kind}/{ATTACHMENT_PATTERN}")}
    for path in found - {folder / name for name in current}:
        if "".join(path.suffixes) in (".dcm", ".png", ".nii.gz"):
            path.unlink()
