import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space
from pydicom.uid import JPEG2000Lossless, JPEGBaseline8Bit, JPEGLSLossless

from common.errors import InputError
from common.io.image import read_image
from tests.samples import dicom_image, retina, saved

COLOUR = retina(128)[:96]
RAMP = np.linspace(0, 1, 64 * 96).reshape(64, 96)


def read(path):
    return read_image(path, 1000).pixels


def assert_colour(path, error=0.002):
    assert np.abs(read(path) - COLOUR / 255).mean() < error


@pytest.mark.parametrize(
    ("mode", "name", "error"),
    [("RGBA", "a.png", 0.002), ("P", "a.png", 0.02), ("RGB", "a.tif", 0.002), ("CMYK", "a.jpg", 0.02)],
)
def test_colour_files(tmp_path, mode, name, error):
    Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert_colour(tmp_path / name, error)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("white", [4095, 65535])
def test_sixteen_bit_files(tmp_path, name, white):
    cv2.imwrite(str(tmp_path / name), np.rint(COLOUR[..., ::-1] / 255 * white).astype(np.uint16))
    assert_colour(tmp_path / name)
    cv2.imwrite(str(tmp_path / name), np.rint(RAMP * white).astype(np.uint16))
    np.testing.assert_allclose(read(tmp_path / name)[..., 0], RAMP, atol=1e-3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / name, exif=exif)
    assert_colour(tmp_path / name, 0.02)


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(("dtype", "bits"), [(np.uint16, 12), (np.uint16, 16), (np.int16, 16)])
def test_the_window_acts_after_rescale_and_before_inversion(tmp_path, inverted, dtype, bits):
    stored = np.rint(RAMP * 4000).astype(dtype)
    tags = {"WindowCenter": [2100, 10], "WindowWidth": [2000, 10], "RescaleSlope": 2, "RescaleIntercept": 100}
    data = dicom_image(stored, photometric="MONOCHROME1" if inverted else "MONOCHROME2", bits=bits, **tags)
    expected = ((stored * 2.0 + 100 - 1100) / 2000).clip(0, 1)
    np.testing.assert_allclose(
        read(saved(data, tmp_path / "image"))[..., 0], 1 - expected if inverted else expected, atol=2e-3
    )


def test_voi_lut(tmp_path):
    lut = Dataset()
    lut.add_new("LUTDescriptor", "US", [4096, 0, 16])
    lut.add_new("LUTData", "OW", (np.linspace(0, 1, 4096) ** 2 * 65535).astype("<u2").tobytes())
    data = dicom_image(np.rint(RAMP * 4095).astype(np.uint16), VOILUTSequence=[lut])
    np.testing.assert_allclose(read(saved(data, tmp_path / "image"))[..., 0], RAMP**2, atol=2e-3)


def test_ybr_colour(tmp_path):
    assert_colour(
        saved(dicom_image(convert_color_space(COLOUR, "RGB", "YBR_FULL"), "OP", "YBR_FULL", 8), tmp_path / "image"),
        0.005,
    )


@pytest.mark.parametrize(
    ("syntax", "photometric", "options"),
    [
        (JPEGBaseline8Bit, "YBR_FULL_422", {"format": "JPEG", "quality": 95, "subsampling": 1}),
        (JPEG2000Lossless, "RGB", {"format": "JPEG2000", "no_jp2": True}),
        (JPEG2000Lossless, "YBR_RCT", {"format": "JPEG2000", "no_jp2": True, "mct": 1}),
    ],
)
def test_compressed_colour(tmp_path, syntax, photometric, options):
    data, stream = dicom_image(COLOUR, "OP", photometric, 8), io.BytesIO()
    Image.fromarray(COLOUR).save(stream, **options)
    data.PixelData, data.file_meta.TransferSyntaxUID = encapsulate([stream.getvalue()]), syntax
    assert_colour(saved(data, tmp_path / "image"), 0.01)


def test_jpeg_ls_monochrome1(tmp_path):
    data = dicom_image(
        np.rint(RAMP * 4095).astype(np.uint16), photometric="MONOCHROME1", WindowCenter=1024, WindowWidth=2048
    )
    data.compress(JPEGLSLossless)
    np.testing.assert_allclose(read(saved(data, tmp_path / "image"))[..., 0], 1 - (2 * RAMP).clip(0, 1), atol=2e-3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_blank_and_cut_files_are_refused(tmp_path, name):
    Image.new("RGB", (99, 99), (200, 80, 20)).save(tmp_path / name)
    with pytest.raises(InputError, match="blank"):
        read(tmp_path / name)
    Image.fromarray(COLOUR).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(InputError, match="not a whole"):
        read(tmp_path / name)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    with pytest.raises(InputError, match="above the limit"):
        read(saved(dicom_image(np.ones((4, 4), np.uint16), Rows=30000, Columns=30000), tmp_path / "image"))
