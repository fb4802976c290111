"""The output of a bundle's reader, kept on disk so that each image is read once and not in each epoch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform

from common.io.files import written_aside


def write_cached(path: Path, loaded: Mapping[str, Any]) -> None:
    arrays: dict[str, Any] = {key: value for key, value in loaded.items() if isinstance(value, np.ndarray)}
    with written_aside(path) as temporary:
        np.savez(temporary, **arrays)


def read_cached(path: str | Path) -> dict[str, np.ndarray]:
    with np.load(path) as arrays:
        return dict(arrays)


class ReadCachedd(Transform):
    """Replaces `image`, the path of a cached case, with what the reader gave for it."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data, **read_cached(data["image"])}
