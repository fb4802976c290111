"""The real MONAI Label server, in its own environment, on 127.0.0.1."""

import email
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import requests
import SimpleITK as sitk
from scipy.stats import entropy

from common import api
from common.catalog import all_bundles, find_bundle
from common.integrations.label import write_app
from tests.samples import ball, blurred, labelled_set, read_csv, retina, saved_picture, write_csv, write_nifti

pytestmark = pytest.mark.label
BIN = Path(__file__).parents[2] / ".venv-label/bin"
CENTRE = [24, 24, 6]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("label")
    studies = labelled_set(folder / "studies", "nodule", 12).parent
    for kind in ("retinopathy", "mammogram"):
        for image in labelled_set(folder / kind, kind, 3).parent.glob("*.png"):
            image.rename(studies / f"{kind}{image.name}")
    saved_picture(studies / "blurred.png", blurred(retina()))
    write_nifti(studies / "turned.nii.gz", *ball(6), (2, 0, 1), (-1, 1, -1))
    write_csv(studies / "candidates.csv", read_csv(studies / "labels.csv"))
    write_app(folder / "app")
    return folder


@pytest.fixture(scope="module")
def call(home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        BIN / "monailabel",
        "start_server",
        "--app",
        home / "app",
        "--studies",
        home / "studies",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "MONAI_LABEL_SESSION_PATH": str(home / "sessions"),
    }
    session = requests.Session()
    session.trust_env = False

    def request(method, route, **options):
        return session.request(method, f"http://127.0.0.1:{port}{route}", timeout=300, **options)

    with subprocess.Popen(command, env=environment, cwd=home) as server:
        try:
            for _ in range(360):
                assert server.poll() is None, "the server stopped"
                try:
                    request("GET", "/info/")
                    break
                except requests.ConnectionError:
                    time.sleep(0.5)
            yield request
        finally:
            server.kill()


def infer(call, name, image, output="json", **params):
    return call(
        "POST", f"/infer/{name}", params={"image": image, "output": output}, data={"params": json.dumps(params)}
    )


def submit(call, image, label):
    return call(
        "PUT",
        "/datastore/label",
        params={"image": image, "tag": "final"},
        files={"label": ("label.json", json.dumps(label))},
    )


def probabilities(model, result):
    return [result[f"p_{label}"] for label in model.task.labels]


@pytest.mark.parametrize("name", [bundle.name for bundle in all_bundles() if bundle.name != "detector"])
def test_each_bundle_gives_the_score_of_predict(call, home, name):
    model = api.load(name)
    if model.task.needs_point:
        # In the file the axes are (y, z reversed, x reversed), so this click is voxel (25, 22, 5) of the upright ball.
        answer = infer(call, name, "turned", foreground=[[22, 6, 22]])
        expected = model.score(home / "studies/turned.nii.gz", (1.2, -1.2, -0.75))
    else:
        image = {"judge": "retinopathy1", "breast_judge": "mammogram1"}.get(name, f"{name}1")
        answer, expected = infer(call, name, image), model.score(home / f"studies/{image}.png")
    assert [entry["score"] for entry in answer.json()["prediction"]] == pytest.approx(
        probabilities(model, expected), abs=1e-3
    )


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_a_click_comes_back_as_a_mask_on_the_scans_grid(call, home, tmp_path, suffix):
    assert call("GET", "/info/").json()["models"]["dirlean"]["type"] == "deepgrow"
    answer = infer(call, "dirlean", "turned", "image", foreground=[[22, 6, 22]], result_extension=suffix)
    (tmp_path / f"mask{suffix}").write_bytes(answer.content)
    mask, scan = sitk.ReadImage(tmp_path / f"mask{suffix}"), sitk.ReadImage(home / "studies/turned.nii.gz")
    drawn, dense = sitk.GetArrayFromImage(mask) == 1, sitk.GetArrayFromImage(scan) > -400
    assert (
        mask.IsSameImageGeometryAs(scan, 1e-4, 1e-4) and 2 * (drawn & dense).sum() / (drawn.sum() + dense.sum()) > 0.85
    )
    (result,) = infer(call, "dirlean", "turned", foreground=[[22, 6, 22]]).json()["results"]
    assert result["volume_mm3"] == pytest.approx(drawn.sum() * np.prod(mask.GetSpacing()), abs=0.1)


def test_a_click_can_come_back_as_a_markups_point_named_with_its_score(call):
    answer = infer(call, "dirlean", "turned", "all", foreground=[[22, 6, 22]], result_extension=".mrk.json")
    message = email.message_from_bytes(f"Content-Type: {answer.headers['content-type']}\n\n".encode() + answer.content)
    result, markups = (json.loads(part.get_payload()) for part in message.get_payload())
    (point,) = markups["markups"][0]["controlPoints"]
    assert point["position"] == pytest.approx([0, 0, 0], abs=0.6)
    assert f"{result['results'][0]['p_malignant']:.3f}" in point["label"]


def test_a_user_can_insist_on_a_click(call):
    (result,) = infer(call, "dirlean", "0", foreground=[[5, 5, 6]], insist=True).json()["results"]
    assert result["point_lps_mm"] == pytest.approx([-14.8, -14.8, 0.75]) and "long_axis_mm" not in result


def test_bad_requests_get_their_reason(call):
    for answer, reason in (
        (infer(call, "dirlean", "0"), "Click the nodule"),
        (infer(call, "dirlean", "0", foreground=[[900, 0, 0]]), "outside the scan"),
        (infer(call, "dirlean", "0", foreground=[[5, 5, 6]]), "has no nodule"),
        (infer(call, "retinopathy", "mammogram0"), "is grey"),
        (infer(call, "retinopathy", "blurred"), "focus: it is blurred"),
        (call("POST", "/train/mammogram", params={"run_sync": True}), "No label"),
    ):
        assert answer.status_code == 400 and reason in answer.text


def test_the_most_uncertain_unlabelled_image_comes_next(call, home):
    for name, images, at in (
        ("retinopathy", [f"retinopathy{i}.png" for i in range(3)], None),
        ("cnn_elm", [f"{i}.nii.gz" for i in range(12)], (0, 0, 0)),
    ):
        model = api.load(name)
        entropies = [entropy(probabilities(model, model.score(home / "studies" / image, at))) for image in images]
        first, second = (images[i].split(".")[0] for i in np.argsort(entropies)[:-3:-1])
        assert call("POST", f"/activelearning/uncertain_{name}").json()["id"] == first
        assert submit(call, first, {"label": 0}).status_code == 400, "a label needs its patient"
        assert submit(call, first, {"label": 0, "patient_id": "p", "model": "retinopathy"}).ok
        assert call("POST", f"/activelearning/uncertain_{name}").json()["id"] == second


def test_fine_tuning_splits_by_patient_and_leaves_the_shipped_weights(call, home):
    shipped = find_bundle("anisotropic").weights.read_bytes()
    before = infer(call, "anisotropic", "0", foreground=[CENTRE]).json()
    for i in range(12):
        assert submit(call, str(i), {"patient_id": f"p{i // 2}", "nodules": [{"point": CENTRE, "label": i % 2}]}).ok
    assert call("POST", "/train/anisotropic", json={"max_epochs": 1}).ok
    for _ in range(600):
        if (status := call("GET", "/train/").json())["status"] in ("DONE", "ERROR"):
            break
        time.sleep(0.5)
    assert status["status"] == "DONE", status
    run = home / "app/runs/anisotropic/0001"
    sides = {(row["patient_id"], row["split"]) for row in read_csv(run / "split.csv")}
    assert len(sides) == 6 and {side for _, side in sides} == {"train", "validation", "test"}
    tuned = api.load("anisotropic", run / "model.pt").score(home / "studies/0.nii.gz", CENTRE, "voxel")
    after = infer(call, "anisotropic", "0", foreground=[CENTRE]).json()
    assert after["weights_hash"] != before["weights_hash"]
    assert after["results"][0]["p_malignant"] == pytest.approx(tuned["p_malignant"], abs=1e-3)
    assert infer(call, "anisotropic", "0", foreground=[CENTRE], shipped_weights=True).json() == before
    assert find_bundle("anisotropic").weights.read_bytes() == shipped
