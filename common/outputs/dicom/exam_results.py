"""An exam's results in its own study: a TID 1500 report, a summary picture and, for nodules, their outlines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import ComprehensiveSRStorage

from common.data.visits import Visit
from common.errors import InputError
from common.exams.lung.finding import CT_PROCEDURE
from common.exams.lung.result import LungResult
from common.exams.picture_finding import IMAGING_PROCEDURE
from common.io.dicom_kinds import MARK
from common.outputs.dicom import content, nodules, sides
from common.outputs.dicom.identity import encoded, sound_headers
from common.outputs.dicom.sources import images_of
from common.outputs.dicom.summary import Tile, secondary_capture, summary_sheet
from common.weights.record import ModelInfo

Filed = dict[str, Any]  # of a study's latest result: its `version`, and the `series` and `instance` UIDs of its report
_KINDS = {
    "lung": ("Lung screening", 9100),
    "eye": ("Diabetic eye screening", 9200),
    "breast": ("Mammography screening", 9300),
    "other": ("Screening", 9400),
}
_PARTS, _NUMBERS_A_KIND = ("report", "outlines", "summary"), 100
_NOT_NEGATIVE = "This is not a negative result. The exam needs a person's reading, or to be taken again."


@dataclass
class ExamResults:
    """What was found in one exam. `result` is None if it could not be read."""

    kind: str
    visit: Visit
    exam: Mapping[str, Any]
    findings: Sequence[Mapping[str, Any]]
    result: Any
    models: Sequence[ModelInfo]

    def files(self, before: Mapping[str, Filed]) -> tuple[dict[str, bytes], dict[str, Filed]]:
        """Return the files by name, and what is then filed under each study's UID. An InputError says why none can be.

        An exam that lies in several studies is answered in each. A result supersedes its study's latest: the one
        in `before`, or one that came with the images.
        """
        files, filed = dict[str, bytes](), {}
        with sound_headers():
            self._images = images_of(self.visit, self.result.choice.candidate.uid if self._is_lung else "")
            if len({str(image.PatientID) for image in self._images.values()}) > 1:
                raise InputError("its files have different PatientIDs.")
            studies = {str(image.StudyInstanceUID): image for image in reversed(self._images.values())}
            for number, (uid, source) in enumerate(reversed(studies.items()), 1):
                last = max([before.get(uid, {"version": 0}), *self._held_in(uid)], key=lambda own: own["version"])
                made = self._objects(source, version := last["version"] + 1, last)
                files |= {f"{part}{f'_{number}' * (number > 1)}.dcm": encoded(own) for part, own in made.items()}
                report = made["report"]
                filed[uid] = {"version": version, "series": report.SeriesInstanceUID, "instance": report.SOPInstanceUID}
        return files, filed

    def _held_in(self, study_uid: str) -> Iterator[Filed]:
        first = _KINDS[self.kind][1] + 1
        for own in self.visit.reports:
            if own.study_uid == study_uid and first <= own.series_number < first + _NUMBERS_A_KIND:
                version = (own.series_number - first) // len(_PARTS) + 1
                yield {"version": version, "series": own.series_uid, "instance": own.instance_uid}

    @property
    def _is_lung(self) -> bool:
        return isinstance(self.result, LungResult)

    def _objects(self, source: Dataset, version: int, before: Filed) -> dict[str, Dataset]:
        title, first = _KINDS[self.kind]
        series: dict[str, Any] = {
            part: {
                "series_number": first + len(_PARTS) * (version - 1) + number,
                "series_description": f"{part.capitalize()}{f' v{version}' * (version > 1)}: {self.kind} {MARK}",
            }
            for number, part in enumerate(_PARTS, 1)
        }
        said = self._paragraphs(f"It replaces version {version - 1} of this result." * ("instance" in before))
        outlines = nodules.outlines_of(self.result, self.findings, **series["outlines"]) if self._is_lung else None
        if self._is_lung and not outlines and any(entry.found.nodule for entry in self.result.entries):
            said.append("It has no outlines, since the scan's headers give them no place to lie.")
        evidence = [source, *(own for own in self._images.values() if own is not source), *filter(None, [outlines])]
        report = content.document(hd.sr.ComprehensiveSR, evidence, self._report(outlines, said), **series["report"])
        if "instance" in before:
            report.PredecessorDocumentsSequence = [_predecessor(source.StudyInstanceUID, before)]
        sheet = summary_sheet(title, self.exam["decision"], said, self._tiles())
        summary = secondary_capture(source, sheet, **series["summary"])
        return ({"outlines": outlines} if outlines else {}) | {"summary": summary, "report": report}

    def _paragraphs(self, history: str) -> list[str]:
        exam, message = self.exam, self.exam["message"]
        for folder in sorted({own.archive or name for own in self.visit.series for name in own.names}, key=str)[::-1]:
            message = message.replace(f"{folder}/", "").replace(f"{folder}: ", "")
        said = [_NOT_NEGATIVE * (exam["decision"] == "ungradable" and self.kind != "other"), exam.get("summary", "")]
        if self._is_lung:
            earlier = f"the exam of {self.result.earlier.date}" if self.result.earlier else "no earlier exam"
            said.append(f"Lung-RADS {exam['lung_rads']}. Suggested: {exam['follow_up']}. Compared with {earlier}.")
        return list(filter(None, [*said, message, history]))

    def _tiles(self) -> list[Tile]:
        if self._is_lung:
            return nodules.tiles_of(self.result, self.findings)
        return sides.tiles_of(self.result) if self.result else []

    def _report(self, outlines: Dataset | None, paragraphs: Sequence[str]) -> Any:
        algorithm, groups, decided = content.algorithm(self.models), [], [sides.decision(self.exam["decision"])]
        if self._is_lung:
            groups = nodules.groups_of(self.result, self.findings, outlines, algorithm)
            decided.append(nodules.category(self.exam["lung_rads"]))
        elif self.result:
            groups = list(sides.groups_of(self.result, self.findings, self._images, self.visit.patient, algorithm))
        images = list(self._images.values())
        whole = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), "Whole exam"),
            hd.sr.ImageRegion(*content.box_in(images[0])),
            finding_type=sides.finding(self.exam["decision"]),
            finding_sites=content.site(self.kind, "") or [hd.sr.FindingSite(codes.SCT.EntireBody)],
            algorithm_id=algorithm,
        )
        procedure = CT_PROCEDURE if self.kind == "lung" else IMAGING_PROCEDURE
        report = content.measurement_report(procedure, images, groups or [whole])
        summary = hd.sr.TextContentItem(codes.DCM.Summary, " ".join([*paragraphs, content.RESEARCH]), "CONTAINS")
        name = hd.sr.CodedConcept("C0034375", "UMLS", "Qualitative Evaluations")
        report[0].ContentSequence.append(content.container(name, [*(own[0] for own in decided), summary]))
        return report


def _predecessor(study_uid: str, before: Filed) -> Dataset:
    instance, series, study = Dataset(), Dataset(), Dataset()
    instance.ReferencedSOPClassUID, instance.ReferencedSOPInstanceUID = ComprehensiveSRStorage, before["instance"]
    series.SeriesInstanceUID, series.ReferencedSOPSequence = before["series"], [instance]
    study.StudyInstanceUID, study.ReferencedSeriesSequence = study_uid, [series]
    return study
