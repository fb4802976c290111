"""A 4288x2848 fundus JPEG to the network's input."""

import cv2
import numpy as np
from PIL import Image

from common import api
from tests.benchmarks.measuring import fastest, table
from tests.samples import retina


def at_full_size(path):
    """The paper's steps in its order, with OpenCV. Its blur of 10 pixels is left at 10, which is the cheapest."""
    image = cv2.imread(str(path))
    margin = (image.shape[1] - image.shape[0]) // 2
    lab = cv2.cvtColor(image[:, margin:-margin], cv2.COLOR_BGR2LAB)
    lab[..., 0] = cv2.createCLAHE(2, (8, 8)).apply(lab[..., 0])
    image = cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)
    image = cv2.addWeighted(image, 4, cv2.GaussianBlur(image, (0, 0), 10), -4, 128)
    return cv2.resize(image, (384, 384), interpolation=cv2.INTER_AREA)


def run(folder):
    pixels = np.pad(retina(2848), [(0, 0), (720, 720), (0, 0)])
    noisy = pixels + np.random.default_rng(0).normal(0, 2, pixels.shape[:2])[..., None] * (pixels > 0)
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(path := folder / "eye.jpg", quality=85)
    model = api.load("retinopathy", device="cpu")
    own, peer = fastest([lambda: model.prepare({"image": path}), lambda: at_full_size(path)], 8)
    row = [f"{path.stat().st_size / 1e6:.1f} MB", f"{1000 * own:.0f} ms", f"{1000 * peer:.0f} ms", f"{peer / own:.1f}"]
    table(["File", "Ours", "Decoded and filtered at full size", "Times faster"], [row])
