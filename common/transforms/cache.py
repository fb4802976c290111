"""The output of a bundle's reader, kept on disk so that each image is read once and not in each epoch."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform
from safetensors.numpy import load, save

from common.io.files import short_hash, written_aside

_PACKAGE = Path(__file__).parents[1]


def reader_key(reader: Any) -> str:
    """A hash that changes with the reader's settings, its own source file, and this package's code for reading."""
    sources = {*_PACKAGE.glob("io/*.py"), *_PACKAGE.glob("transforms/*.py")}

    def settings(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return [settings(item) for item in part]
        if not hasattr(part, "__dict__") or isinstance(part, type):
            return repr(part)
        named = part if inspect.isfunction(part) else type(part)
        sources.add(Path(getattr(inspect.getmodule(named), "__file__", None) or ""))
        return [named.__qualname__, {key: settings(value) for key, value in vars(part).items()}]

    return short_hash(settings(reader), *sorted(path.read_bytes() for path in sources if path.is_file()))


def write_cached(path: Path, loaded: Mapping[str, Any]) -> None:
    arrays = {key: np.ascontiguousarray(value) for key, value in loaded.items() if isinstance(value, np.ndarray)}
    with written_aside(path) as temporary:
        temporary.write_bytes(save(arrays))


def read_cached(path: str | Path) -> dict[str, np.ndarray]:
    return load(Path(path).read_bytes())


class ReadCachedd(Transform):
    """Replaces `image`, the path of a cached case, with what the reader gave for it."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data, **read_cached(data["image"])}
