"""One case's result as a DICOM TID 1500 measurement report, in the study of its source."""

import io
from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from common import __version__
from common.data.task import Task
from common.errors import InputError
from common.exams.finding import Finding, Region
from common.io.dicom_file import quiet_pydicom
from common.outputs.dicom_identity import identity_of
from common.outputs.predictions import joint_threshold, result_cells
from common.weights.record import ModelInfo

SCHEME = "99SCREENING"  # DICOM has no code for these scores, and "Probability of cancer" would misstate them


def _own(value: str, meaning: str) -> hd.sr.CodedConcept:
    return hd.sr.CodedConcept(value.upper(), SCHEME, meaning[:64])


_MM = codes.UCUM.Millimeter
_MEASURED = {
    "long_axis_mm": (codes.SCT.LongAxis, _MM),
    "short_axis_mm": (codes.SCT.ShortAxis, _MM),
    "volume_mm3": (codes.SCT.Volume, codes.UCUM.CubicMillimeter),
    "solid_part_mm": (_own("solid_part_mm", "Long axis of the solid part"), _MM),
    "spiculation": (_own("spiculation", "Spiculation score, for ranking only"), codes.UCUM.NoUnits),
    "p_nodule": (_own("p_nodule", "Probability that there is a nodule"), codes.UCUM.NoUnits),
}


def structured_report(finding: Finding, task: Task, models: Sequence[ModelInfo]) -> bytes:
    """Return a scored finding's report as a DICOM file. Raises InputError if its source cannot have one."""
    assert finding.probabilities is not None
    if not (region := finding.region()):
        raise InputError("it was not read from DICOM.")
    with quiet_pydicom():
        source, file = identity_of(region.header), io.BytesIO()
        frames = [region.frame + 1] if int(region.header.get("NumberOfFrames") or 1) > 1 else None
        try:
            image = hd.sr.SourceImageForMeasurement(source.SOPClassUID, source.SOPInstanceUID, frames)
            content = _findings(task, models, finding.probabilities, image)
            _describe(content, task, finding.cells(), image)
            _document(source, _group(region, source, frames, content), region).save_as(file)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"its header breaks a rule of DICOM ({type(error).__name__}).") from error
    return file.getvalue()


def _group(region: Region, source: Dataset, frames: list[int] | None, content: dict[str, Any]) -> Any:
    """The results, tied to a whole image or to a point: in the patient if there is a frame of reference."""
    image = source.SOPClassUID, source.SOPInstanceUID
    if region.kind is None or region.point_lps_mm is None or region.pixel is None:
        sources = [hd.sr.SourceImageForMeasurementGroup(*image)]
        return hd.sr.MeasurementsAndQualitativeEvaluations(source_images=sources, **content)
    if source.get("FrameOfReferenceUID"):
        point: Any = hd.sr.ImageRegion3D("POINT", region.point_lps_mm[None], source.FrameOfReferenceUID)
    else:
        point = hd.sr.ImageRegion("POINT", region.pixel[None] + 0.5, hd.sr.SourceImageForRegion(*image, frames))
    return hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        referenced_region=point, finding_type=hd.sr.CodedConcept(*region.kind), **content
    )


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
            *{f"outlines by weights {model.outliner}" for model in models if model.outliner},
            *{f"gradability by weights {model.judge}" for model in models if model.judge},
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


def _describe(content: dict[str, Any], task: Task, cells: dict[str, Any], image: Any) -> None:
    """Add a nodule's measurements, type and side."""
    for column, (name, unit) in _MEASURED.items():
        if cells.get(column) is not None and column != task.score_column:
            content["measurements"].append(hd.sr.Measurement(name, cells[column], unit, referenced_images=[image]))
    if "nodule_type" in cells:
        kind, calcified = cells["nodule_type"], codes.SCT.Yes if cells["calcified"] else codes.SCT.No
        content["qualitative_evaluations"] += [
            hd.sr.QualitativeEvaluation(_own("nodule_type", "Nodule type"), _own(kind, kind.capitalize())),
            hd.sr.QualitativeEvaluation(_own("calcified", "Calcified in a benign pattern"), calcified),
        ]
        side = {"left": codes.SCT.Left, "right": codes.SCT.Right}.get(cells["side"])
        content["finding_sites"] = [hd.sr.FindingSite(codes.SCT.Lung, laterality=side)]


def _document(source: Dataset, group: Any, region: Region) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID(), model_name="screening-bundles")
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    procedure = hd.sr.CodedConcept(*region.procedure)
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
