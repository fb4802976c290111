"""The prediction loop of `screening predict` and `evaluate`."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from common.engine.cases import problem_from
from common.engine.model import Model
from common.engine.results import Results
from common.errors import refuse_all, require_extra
from common.io.dicom_pixels import is_dicom
from common.outputs.heatmaps import write_heatmap
from common.transforms.nodule_sampling import resample


def score_all(models: Sequence[Model], results: Results) -> None:
    """Score each pending case with every model before the next is read, so that a scan is read once."""
    if "dicom_sr" in results.attachments:
        require_extra("sr", "highdicom")
        others = {case.image for case in results.cases if case.image.is_file() and not is_dicom(case.image)}
        refuse_all("--dicom-sr needs DICOM input, and these are not:", sorted(map(str, others))[:20])
    results.open()
    for index in tqdm(results.pending(), desc="Scoring", unit="case", disable=None):
        try:
            _score(models, results, index)
        except Exception as error:
            results.fail(index, problem_from(error, results.cases[index]))
    results.close()


def _score(models: Sequence[Model], results: Results, index: int) -> None:
    request = results.cases[index].request()
    readers = {str(model.info.record["recipe"]["reader"]): model.reader for model in models}
    by_reader = {recipe: reader(request) for recipe, reader in readers.items()}
    read = [(model, by_reader[str(model.info.record["recipe"]["reader"])]) for model in models]
    probabilities = np.array([model.probabilities(loaded) for model, loaded in read])
    shown = dict(read[0][1])
    if "heatmap" in results.attachments:
        maps = [read[0][0].heat(shown)]
        for model, loaded in read[1:]:  # another model's patch may be of another size
            geometry = loaded["index_to_offset_mm"], shown["index_to_offset_mm"]
            values, inside = resample(model.heat(loaded), *geometry, maps[0].shape)
            maps.append(values * inside)
        total = np.sum(maps, axis=0)
        shown["heat"] = total / max(float(total.max()), 1e-12)
        write_heatmap(results.folder / results.attachment(index, "heatmap"), shown, request)
    if "dicom_sr" in results.attachments:
        from common.outputs.dicom_sr import write_sr

        path = results.folder / results.attachment(index, "dicom_sr")
        write_sr(path, results.task, results.models, probabilities, shown, request)
    results.record(index, probabilities, shown)
