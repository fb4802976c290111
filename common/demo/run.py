"""Scoring the built-in samples."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from skimage import data

from common import api
from common.demo.mammogram import synthetic_mammogram
from common.demo.phantom import SMALL_LPS_MM, SPICULATED_LPS_MM, chest_phantom, dicom_slices, write_slices
from common.scoring.results import Results

_SYNTHETIC = "This sample is synthetic: its score shows that the software runs, and says nothing of its accuracy."


def run_demo(output: Path) -> Iterator[tuple[str, Results]]:
    """Write the samples under `output`, score each, and give its title and results as it is done."""
    samples = output / "samples"
    scan = write_slices(dicom_slices(chest_phantom()), samples / "synthetic_ct")
    points = [SPICULATED_LPS_MM, SMALL_LPS_MM]
    yield (
        "A synthetic CT phantom, with a spiculated 22 mm nodule and a smooth 5 mm one",
        api.predict("dirlean,anisotropic,cnn_elm", scan, output / "nodules", at=points, notes=[_SYNTHETIC]),
    )
    Image.fromarray(data.retina()).save(samples / "retina.png")
    credit = "A real photograph of a normal retina, by Mikael Häggström (CC0), from scikit-image."
    yield credit, api.predict("retinopathy", samples / "retina.png", output / "retinopathy", notes=[credit])
    Image.fromarray(synthetic_mammogram()).save(samples / "synthetic_mammogram.png")
    yield (
        "A synthetic mammogram with a dense mass",
        api.predict("mammogram", samples / "synthetic_mammogram.png", output / "mammogram", notes=[_SYNTHETIC]),
    )
