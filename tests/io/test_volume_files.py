"""Volume files whose geometry or values are in doubt."""

import gzip

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from common.demo.phantom import SPICULATED_LPS_MM
from common.errors import InputError
from common.io.scan import open_scan
from common.transforms import LoadNoduled
from tests.io.test_ct import AFFINE, HU, assert_is_the_volume
from tests.samples import ball, write_nifti

RAS = np.diag([-1, -1, 1, 1]) @ AFFINE


def with_header(tmp_path, name, edit):
    sitk.WriteImage(sitk.ReadImage(write_nifti(tmp_path / "source.nii", HU, AFFINE)), tmp_path / name)
    (tmp_path / name).write_text("\n".join(filter(None, map(edit, (tmp_path / name).read_text().splitlines()))) + "\n")
    return tmp_path / name


@pytest.mark.parametrize("other", [np.diag([-1, 1, 1, 1]), nib.affines.from_matvec(np.eye(3), [0, 0, 8])])
def test_a_qform_and_sform_that_disagree_are_refused(tmp_path, other):
    image = nib.Nifti1Image(HU, RAS)
    image.set_qform(other @ RAS, 1)
    image.set_sform(RAS, 1)
    nib.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match="qform and sform"):
        open_scan(tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.hdr", "a.img"])
def test_a_header_and_image_pair(tmp_path, name):
    nib.save(nib.Nifti1Pair(HU, RAS), tmp_path / "a.img")
    assert_is_the_volume(open_scan(tmp_path / name))


@pytest.mark.parametrize(("name", "field"), [("a.mhd", "ElementSpacing"), ("a.nhdr", "space")])
def test_no_spacing_is_refused(tmp_path, name, field):
    with pytest.raises(InputError, match=r"gives no (voxel spacing|orientation)"):
        open_scan(with_header(tmp_path, name, lambda line: "" if line.startswith(field) else line))


def test_nrrd_space_units(tmp_path):
    def in_centimetres(line):
        if line.startswith("space directions"):
            return 'space directions: (0.07,0,0) (0,0.09,0) (0,0,0.25)\nspace units: "cm" "cm" "cm"'
        return "space origin: (-1,2,-30)" if line.startswith("space origin") else line

    assert_is_the_volume(open_scan(with_header(tmp_path, "a.nhdr", in_centimetres)))


@pytest.mark.parametrize("radius_mm", [2, 6, 14])
@pytest.mark.parametrize("shift", [-1024, 1024])
def test_a_crop_that_is_shifted_by_1024_is_refused(tmp_path, radius_mm, shift):
    hu, affine = ball(radius_mm)
    with pytest.raises(InputError, match="Hounsfield units"):
        LoadNoduled()({"image": write_nifti(tmp_path / "a.nii", hu + shift, affine), "point": (0, 0, 0)})


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nii"])
def test_more_voxels_than_the_header_describes_are_refused(tmp_path, name, packed):
    path = tmp_path / name
    sitk.WriteImage(sitk.ReadImage(write_nifti(tmp_path / "source.nii", HU, AFFINE)), path, packed)
    assert_is_the_volume(open_scan(path))
    content = path.read_bytes().replace(b"40 36 8", b"38 36 8").replace(b"\3\0\x28\0\x24\0", b"\3\0\x26\0\x24\0", 1)
    if name == "a.nii" and packed:
        path, content = tmp_path / "a.nii.gz", gzip.compress(content)
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged or incomplete"):
        open_scan(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: hu + 1024,
        lambda hu: hu - 1024,
        lambda hu: hu + 500,
        lambda hu: 2 * hu + 1024,
        lambda hu: hu + 1024 * (np.arange(hu.shape[2]) == 20),
    ],
)
def test_a_scan_on_another_scale_is_refused_for_that(phantom, change):
    hu = phantom.hu.copy()
    hu[:5, :5] = -2000  # padding, which an offset can move to where air should be
    with pytest.raises(InputError, match="expected Hounsfield units"):
        LoadNoduled()({"image": change(hu), "index_to_lps": phantom.index_to_lps, "point": SPICULATED_LPS_MM})


def test_slices_that_are_too_far_apart_are_refused(phantom):
    affine = phantom.index_to_lps @ np.diag([1, 1, 4, 1])
    with pytest.raises(InputError, match=r"8\.0 mm apart"):
        LoadNoduled()({"image": phantom.hu[..., ::4], "index_to_lps": affine, "point": SPICULATED_LPS_MM})
