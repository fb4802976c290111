"""One case's result as a DICOM TID 1500 measurement report, in the study of its source."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from common import __version__
from common.data.task import Task
from common.errors import InputError
from common.io.dicom_pixels import read_header
from common.io.files import written_aside
from common.io.scan import open_scan
from common.outputs.predictions import ModelInfo, joint_threshold, result_cells

SCHEME = "99SCREENING"  # DICOM has no code for these scores, and "Probability of cancer" would misstate them
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)


def _own(value: str, meaning: str) -> hd.sr.CodedConcept:
    return hd.sr.CodedConcept(value.upper(), SCHEME, meaning)


def write_sr(
    path: Path,
    task: Task,
    models: Sequence[ModelInfo],
    probabilities: np.ndarray,
    loaded: Mapping[str, Any],
    request: Mapping[str, Any],
) -> None:
    with warnings.catch_warnings(action="ignore"):  # their text may quote the patient's name
        source, frames, region = _place(loaded, request)
        image = hd.sr.SourceImageForMeasurement(source.SOPClassUID, source.SOPInstanceUID, frames)
        content = _findings(task, models, probabilities, image)
        if region is None:
            sources = [hd.sr.SourceImageForMeasurementGroup(source.SOPClassUID, source.SOPInstanceUID)]
            group: Any = hd.sr.MeasurementsAndQualitativeEvaluations(source_images=sources, **content)
        else:
            group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
                referenced_region=region, finding_type=codes.SCT.Nodule, **content
            )
        report = _document(source, group, task)
        with written_aside(path) as temporary:
            report.save_as(temporary)


def _source(path: Path) -> Dataset:
    """A header with the attributes that anonymisers remove put back, empty."""
    header = read_header(path)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
        if not header.get(keyword):
            raise InputError(f"{path}: has no {keyword}, so no report can refer to it. Leave out --dicom-sr.")
    for keyword in _MAY_BE_EMPTY:
        if keyword not in header:
            setattr(header, keyword, "")
    return header


def _place(loaded: Mapping[str, Any], request: Mapping[str, Any]) -> tuple[Dataset, list[int] | None, Any]:
    """The image that the case lies in, its frame if it has several, and a nodule's position."""
    if "point_lps_mm" not in loaded:
        return _source(Path(request["image"])), None, None
    volume, point = open_scan(Path(request["image"]), request["series_uid"]), loaded["point_lps_mm"]
    index = volume.to_index(point)
    file, frame = volume.slice_files[int(np.clip(np.rint(index[2]), 0, volume.shape[2] - 1))]
    source = _source(file)
    frames = [frame + 1] if int(source.get("NumberOfFrames") or 1) > 1 else None
    if source.get("FrameOfReferenceUID"):
        return source, frames, hd.sr.ImageRegion3D("POINT", point[None], source.FrameOfReferenceUID)
    image = hd.sr.SourceImageForRegion(source.SOPClassUID, source.SOPInstanceUID, frames)
    return source, frames, hd.sr.ImageRegion("POINT", index[None, :2] + 0.5, image)


def _findings(task: Task, models: Sequence[ModelInfo], probabilities: np.ndarray, image: Any) -> dict[str, Any]:
    cells = result_cells(task, models, probabilities)
    predicted = task.labels.index(cells["prediction"])
    named = {
        f"p_{label}": f"Probability of class: {name}" for label, name in zip(task.labels, task.classes, strict=True)
    }
    named |= {task.score_column: "Probability of a referable grade"} if task.graded else {}
    values = [(column, meaning, cells[column]) for column, meaning in named.items()]
    values.append(("threshold", "Operating threshold", round(joint_threshold(models), 6)))
    algorithm = hd.sr.AlgorithmIdentification(
        name="screening-bundles " + ", ".join(model.name for model in models),
        version=__version__,
        parameters=[
            "For research only. Not a medical device.",
            *dict.fromkeys(model.record["score_meaning"] for model in models),
            *(f"{model.name} weights {model.record['weights_hash']}" for model in models),
        ],
    )
    finding = _own(
        f"grade_{predicted}" if task.graded else task.labels[predicted], task.classes[predicted].capitalize()
    )
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(hd.UID(), "screening-bundles result"),
        "algorithm_id": algorithm,
        "measurements": [
            hd.sr.Measurement(_own(code, meaning), value, codes.UCUM.NoUnits, referenced_images=[image])
            for code, meaning, value in values
        ],
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(_own("prediction", "Predicted class"), finding)],
    }


def _document(source: Dataset, group: Any, task: Task) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID(), model_name="screening-bundles")
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    procedure = codes.LN.CTUnspecifiedBodyRegion if task.needs_point else codes.SCT.ImagingProcedure
    content = hd.sr.MeasurementReport(context, procedure, [group], title=codes.DCM.ImagingMeasurementReport)
    return hd.sr.Comprehensive3DSR(
        evidence=[source],
        content=content,
        series_instance_uid=hd.UID(),
        series_number=900,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="screening-bundles",
        software_versions=__version__,
        series_description="RESEARCH ONLY: screening-bundles result",
        is_complete=True,
        is_final=False,
        is_verified=False,
        specific_character_set="ISO_IR 192",
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, name="screening-bundles")],
    )
