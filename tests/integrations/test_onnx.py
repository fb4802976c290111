import json

import numpy as np
import onnxruntime
import pytest

from common import api
from common.catalog import all_bundles
from common.data import read_manifest
from tests.samples import labelled_set


@pytest.mark.parametrize("name", [bundle.name for bundle in all_bundles()])
def test_onnxruntime_gives_the_same_probabilities_for_a_batch(name, screening, tmp_path):
    assert screening("export", name, "--output", tmp_path)[0] == 0
    model, session = api.load(name), onnxruntime.InferenceSession(tmp_path / f"{name}.onnx")
    loaded = [model.reader(case.request()) for case in read_manifest(labelled_set(tmp_path, name, 2), model.task).cases]
    (found,) = session.run(["probabilities"], {"image": np.stack([model.to_input(case)["image"] for case in loaded])})
    np.testing.assert_allclose(found, [model.probabilities(case) for case in loaded], atol=1e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["threshold"]) == model.info.threshold
