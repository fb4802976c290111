"""Reading one eye exam: judge and grade each photograph, and decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from common.data.listed_pictures import ListedPicture
from common.data.picture_visits import picture_visits_from
from common.data.visits import Visit
from common.errors import InputError, OtherKindError, UngradableError, find_input_error, plain_errors
from common.exams import Eye
from common.exams.drawing import jpeg_uri
from common.exams.eye.decision import Photograph
from common.exams.eye.result import EyeResult, Shot
from common.io.output_folder import OutputFolder
from common.outputs.eye_exam import eye_layout, write_exam
from common.scoring.cases import full_precision
from common.scoring.model import Model
from common.scoring.worklist import Past, reason_for
from common.transforms.eye.outlining import PHOTOGRAPHIC_MODALITIES

_SAME = 0.95
_TWICE = "it is the very picture that is given for the other eye. Check the sides."


@dataclass
class EyeReader:
    """The grader, with its judge."""

    UNREAD: ClassVar[Mapping[str, Any]] = {}

    model: Model

    def __post_init__(self) -> None:
        self.task, self.infos = self.model.task, [self.model.info]
        if not (self.task.graded and self.task.modality == "eye" and self.model.info.judge):
            raise InputError("`read` needs weights that give grades and call on the judge, as the shipped ones do.")
        self.layout = eye_layout(self.task)

    def visits(self, source: Path) -> list[Visit]:
        return picture_visits_from(source, PHOTOGRAPHIC_MODALITIES)

    def read(self, visit: Visit, past: Past = ()) -> EyeResult:
        if not visit.pictures:
            raise UngradableError("It holds no photograph, only other kinds of DICOM object.")
        met: list[tuple[str, np.ndarray]] = []
        shots = [self._shot(listed, met) for listed in visit.pictures]
        if visit.remark:
            shots.append(Shot("Another file", Photograph(is_unread=True), message=visit.remark))
        return EyeResult(self.task, self.model.info.threshold, shots)

    def write(
        self,
        output: OutputFolder,
        exam: Mapping[str, Any],
        findings: Sequence[Mapping[str, Any]],
        result: EyeResult | None,
        notes: Sequence[str],
    ) -> dict[str, str]:
        return write_exam(output, exam, result, notes)

    def _shot(self, listed: ListedPicture, met: list[tuple[str, np.ndarray]]) -> Shot:
        """`met` holds the side and the pattern of each photograph that has cleared an eye so far."""
        model, shot = self.model, Shot(listed.name, Photograph(listed.side, listed.view))
        try:
            if listed.problem:
                raise InputError(listed.problem)
            shot = replace(shot, photograph=(own := Photograph(*listed.side_and_view())))
            with plain_errors(), full_precision():
                prepared = model.prepare({"image": listed.file(), "keep_poor": True})
                eye = prepared.finding
                assert isinstance(eye, Eye)
                shot = replace(shot, picture=jpeg_uri(eye.close_up()))
                scores = model.cells(prepared.scored(self.task, [model.infer(prepared.inputs[0])], self.infos))
                if scores["referable"]:
                    heat = prepared.heat(self.task, [model.network])
                    shot = replace(shot, heat=jpeg_uri(replace(eye, heat=heat).close_up()))
                elif own.side:
                    pattern = eye.pattern()
                    if any(side != own.side and pattern @ other > _SAME for side, other in met):
                        raise UngradableError(_TWICE)
                    met.append((own.side, pattern))
        except Exception as error:
            is_unread = not find_input_error(error, (UngradableError, OtherKindError))
            message = reason_for(error).removeprefix(f"{listed.name}: ")
            return replace(shot, photograph=replace(shot.photograph, is_unread=is_unread), message=message)
        graded = replace(own, score=scores[self.task.score_column])
        return replace(shot, photograph=graded, scores=scores, message=scores.get("message", ""))
