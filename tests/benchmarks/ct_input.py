"""A DICOM series of 512x512 slices and a point, to DIRLEAN's input."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from monai import transforms

from common.demo.phantom import SPICULATED_LPS_MM, Phantom, chest_phantom, dicom_slices, write_slices
from common.transforms import LoadNoduled, SampleNoduled
from tests.benchmarks.measuring import fastest, in_new_process, memory_mb, table

SCANS = ((133, 2.5), (300, 1.25), (1000, 0.5))


def write_series(folder, count, thickness_mm):
    """The phantom, repeated above and below itself."""
    phantom = chest_phantom((0.7, 0.7, thickness_mm))
    before = (np.array([512, 512, count]) - phantom.hu.shape) // 2
    margins = np.column_stack([before, [512, 512, count] - before - phantom.hu.shape])
    hu = np.pad(np.pad(phantom.hu, [*margins[:2], (0, 0)], constant_values=-1000), [(0, 0), (0, 0), margins[2]], "wrap")
    affine = phantom.index_to_lps.copy()
    affine[:3, 3] -= affine[:3, :3] @ before
    return write_like_a_scanner(Phantom(hu, affine), folder)


def write_like_a_scanner(phantom, folder):
    """Each header gets 100 private elements."""
    slices = dicom_slices(phantom)
    for data in slices:
        block = data.private_block(0x0019, "SYNTHETIC", create=True)
        for offset in range(100):
            block.add_new(offset, "DS", "1.5")
    return write_slices(slices, folder)


def ours(folder):
    next(Path(folder).iterdir()).touch()  # or the scan would still be open from the last repeat
    patch = LoadNoduled()({"image": folder, "point": SPICULATED_LPS_MM})
    return SampleNoduled((7, 32, 32), (1.5, 0.8, 0.8), distance_channels=True)(patch)["image"][0]


def monai(folder):
    image = transforms.LoadImage(reader="PydicomReader", ensure_channel_first=True)(folder)
    image = transforms.Spacing((0.8, 0.8, 1.5))(image)
    centre = torch.linalg.solve(
        image.affine, torch.tensor([*SPICULATED_LPS_MM, 1]).double() * torch.tensor([-1, -1, 1, 1])
    )
    crop = transforms.SpatialCrop(centre[:3].round().int().tolist(), (32, 32, 7))(image)
    return transforms.ScaleIntensityRange(-1000, 400, -1, 1, clip=True)(crop)[0].permute(2, 1, 0)


def measure(own, folder):
    read = partial(ours if own else monai, folder)
    at_start = memory_mb("VmRSS")
    crop = read().numpy().ravel()
    peak_mb = memory_mb("VmHWM") - at_start
    return fastest([read], 2)[0], peak_mb, crop


def row(folder, count, thickness_mm):
    series = write_series(folder / str(count), count, thickness_mm)
    (own_s, own_mb, own), (peer_s, peer_mb, peer) = (in_new_process(measure, own, series) for own in (True, False))
    assert np.corrcoef(own, peer)[0, 1] > 0.9, "the two crops do not show the same nodule"
    return count, f"{own_s:.2f} s, {own_mb:.0f} MB", f"{peer_s:.2f} s, {peer_mb:.0f} MB", f"{peer_s / own_s:.1f}"


def run(folder):
    header = ["Slices", "Ours", "MONAI's LoadImage, Spacing and crop", "Times faster"]
    table(header, (row(folder, *scan) for scan in SCANS))
