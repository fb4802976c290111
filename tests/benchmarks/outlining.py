"""What each nodule costs once its scan is open: outlining and measuring it, and writing its mask and picture."""

from common import api
from common.demo.phantom import SMALL_LPS_MM, SPICULATED_LPS_MM
from common.exams import Exam
from tests.benchmarks.ct_input import write_series
from tests.benchmarks.measuring import fastest, table


def row(model, exam, folder, title, point):
    nodule = model.find(exam, point)
    jobs = [lambda: model.find(exam, point), lambda: nodule.write_mask(folder / "mask.nii.gz"), nodule.picture]
    return title, *(f"{seconds:.2f} s" for seconds in fastest(jobs, 3))


def run(folder):
    model, exam = api.load("anisotropic", device="cpu"), Exam.from_ct(write_series(folder / "scan", 133, 2.5))
    nodules = ("5 mm", SMALL_LPS_MM), ("22 mm", SPICULATED_LPS_MM)
    table(["Nodule", "Outline and score", "Mask", "Picture"], (row(model, exam, folder, *own) for own in nodules))
