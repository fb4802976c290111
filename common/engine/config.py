"""Reading a running bundle's own config: to catch misspelt overrides, and to record what made a set of weights."""

import ctypes
import inspect
import platform
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

import torch
from monai.bundle import ConfigParser, ConfigWorkflow, ReferenceResolver

from common import __version__
from common.errors import InputError, refuse_all

RECIPE_IDS = ("network_def", "reader", "to_input")
_ENTRY_POINTS = {"_meta_", "imports", "run", "training", "inference", "evaluation", "initialize", "finalize"}
_READ_BY_MONAI = {"bundle_root", "dataset_dir", "device", "save_execute_config", "run_name", "experiment_name"}


def running_workflow() -> ConfigWorkflow:
    """The workflow that is resolving the calling config item. MONAI gives items no other way to reach it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise RuntimeError("this must be called from a config that a ConfigWorkflow is running")


def start_bundle(common_version: str) -> None:
    """A config's first step: check this package's version and the overrides. Reads no data and writes nothing."""
    if common_version != __version__:
        raise InputError(
            f"This bundle needs version {common_version} of the `common` package, but {__version__} is loaded. "
            "Use matching versions, and a separate process for bundles of another version."
        )
    _refuse_unused(running_workflow())
    prepare_process()


def prepare_process() -> None:
    torch.backends.cudnn.allow_tf32 = False  # or a GPU would score in less than float32
    keep_freed_memory()


def keep_freed_memory() -> None:
    """Stop glibc handing each large tensor back to the kernel: mapping it again doubles a CPU step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(mmap_max, 0)
        ctypes.CDLL(None).mallopt(trim_threshold, -1)


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _strings(item: Any) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, dict | list):
        for value in item.values() if isinstance(item, dict) else item:
            yield from _strings(value)


def _refuse_unused(workflow: ConfigWorkflow) -> None:
    """MONAI accepts any override. One that no file of the bundle defines, and nothing refers to, is a mistake."""
    config = workflow.parser.get()
    used = _ENTRY_POINTS | _READ_BY_MONAI | {workflow.run_id, workflow.init_id, workflow.final_id}
    for text in _strings(config):
        for reference in ReferenceResolver.match_refs_pattern(text.replace("%", "@", 1) if text[:1] == "%" else text):
            parts = ReferenceResolver.split_id(reference)
            used |= {parts[0], "#".join(parts[:2])}
    folder = workflow.config_root_path
    for file in (*folder.glob("variants/*.json"), *folder.glob("train.json")):
        defined = ConfigParser.load_config_file(file)
        used |= set(defined) if file.parent != folder or "training" in config else set()
    present = [*config, *(f"{section}#{key}" for section in ("train", "validate") for key in config.get(section, {}))]
    refuse_all(
        "The config has no such setting:",
        [
            f"'{key}'" + "".join(f"; did you mean '{near}'?" for near in get_close_matches(key, used & set(present), 1))
            for key in present
            if key not in used
        ],
    )


def resolved(parser: ConfigParser, item: Any) -> Any:
    """A config item with each plain `@` reference replaced by what it names, as JSON would hold it."""
    if isinstance(item, dict):
        return {key: resolved(parser, value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [resolved(parser, value) for value in item]
    if isinstance(item, str) and item.startswith("@"):
        return resolved(parser, parser[item[1:]])
    return item if item is None or isinstance(item, str | int | float) else str(item)


def recipe_of(parser: ConfigParser) -> dict[str, Any]:
    """The network and preprocessing that a set of weights needs."""
    return {key: resolved(parser, parser[key]) for key in RECIPE_IDS}


def differences(ours: Any, theirs: Any, prefix: str = "") -> list[str]:
    """The ids at which two config items differ. The fast and literal forms of a network count as the same."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        keys = sorted((ours.keys() | theirs.keys()) - {"fast"})
        return [found for key in keys for found in differences(ours.get(key), theirs.get(key), f"{prefix}#{key}")]
    return [] if ours == theirs else [prefix.lstrip("#")]
