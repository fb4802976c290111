"""model.pt, a bare state dict, and model.json, the record beside it."""

import io
import json
import pickle
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import monai.networks.nets
import monai.transforms
import torch
from torch import Tensor, nn

from common.engine.config import differences, recipe_of, running_workflow
from common.errors import InputError
from common.io.files import content_hash, write_json, written_aside
from common.networks.classifier import Classifier
from common.outputs.predictions import ModelInfo

FORMAT_VERSION = 1
_TRUSTED_MODULES = ("common.networks", "common.transforms", "monai.networks.nets", "monai.transforms", "torch.nn")


def read_record(weights: str | Path, bundle: str | None = None) -> dict[str, Any]:
    """The model.json that belongs to a model.pt, which must be `bundle`'s if that is given."""
    weights = Path(weights)
    path = weights.with_suffix(".json")
    if not weights.is_file():
        found = "is a folder" if weights.is_dir() else "there is no such weights file"
        raise InputError(f"{weights}: {found}. Give the path of a model.pt.")
    try:
        record = json.loads(path.read_text("utf-8"))
        version, expected = record["format_version"], record["weights_hash"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: is missing or damaged. Keep the model.json that training wrote beside {weights.name}."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade.")
    if expected != content_hash(weights):
        raise InputError(f"{weights}: is damaged, or is not the file that {path.name} describes. Copy both again.")
    if bundle not in (None, record["bundle"]):
        raise InputError(f"{weights}: are weights of the {record['bundle']} bundle, not of {bundle}.")
    return record


def trusted_recipe(weights: Path, record: Mapping[str, Any]) -> dict[str, Any]:
    """The record's recipe, if it only names layers and transforms. A config can run code; weights must not."""

    def check(item: Any) -> None:
        if isinstance(item, dict) and "_target_" in item and not _is_layer_or_transform(item["_target_"]):
            raise InputError(
                f"{weights}: its recipe names {item['_target_']}, which is not a known layer or transform. If you "
                "trust it, run `python -m monai.bundle run` with the recipe.json beside it as an overlay."
            )
        if isinstance(item, str) and item.startswith(("$", "@", "%")):
            raise InputError(f"{weights}: its recipe holds the expression {item}, which is not evaluated here.")
        for part in item.values() if isinstance(item, dict) else item if isinstance(item, list) else ():
            check(part)

    recipe = {key: record["recipe"][key] for key in ("network_def", "reader", "to_input")}
    check(recipe)
    return recipe


def _is_layer_or_transform(target: str) -> bool:
    module, _, name = target.rpartition(".")
    if module and module not in _TRUSTED_MODULES:
        return False
    homes = [import_module(module)] if module else [monai.networks.nets, monai.transforms]
    found = next((getattr(home, name) for home in homes if hasattr(home, name)), None)
    return isinstance(found, type) and issubclass(found, nn.Module | monai.transforms.Transform)


def load_state(network: nn.Module, weights: str | Path) -> None:
    try:
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    except (RuntimeError, TypeError, pickle.UnpicklingError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{weights}: does not fit this network ({reason}). Use its own bundle and variant.") from error


def load_trained(network: Classifier, weights: str | Path, name: str, device: torch.device) -> Classifier:
    """For inference configs: load strictly, and only if the config is the recipe that the weights need."""
    record = read_record(weights, name)
    if changed := differences(recipe_of(running_workflow().parser), record["recipe"]):
        raise InputError(
            f"{weights}: were trained with another {', '.join(changed)}. "
            "Add the recipe.json that training wrote beside them to --config_file, after this config."
        )
    load_state(network, weights)
    return network.to(device)


def describe(network: Classifier, weights: str | Path) -> ModelInfo:
    record = read_record(weights)
    return ModelInfo(record["bundle"], float(network.threshold), record)


def round_to_half(network: nn.Module) -> None:
    """Give the parameters the values that they will have on disk."""
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.copy_(parameter.half())


def stored_state(network: nn.Module) -> dict[str, Tensor]:
    """Parameters in half precision; buffers, which hold statistics and the calibration, as they are."""
    halved = {name for name, _ in network.named_parameters()}
    return {
        name: (value.half() if name in halved else value).cpu().clone(memory_format=torch.contiguous_format)
        for name, value in network.state_dict().items()
    }


def serialised(state: Mapping[str, Any]) -> bytes:
    """Given a file, torch.save would write its name into it, and report a full disk as an internal error."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def save_weights(path: Path, network: nn.Module, record: Mapping[str, Any]) -> dict[str, Any]:
    """Write model.pt and model.json, and return the completed record."""
    with written_aside(path) as temporary:
        temporary.write_bytes(serialised(stored_state(network)))
        whole = {"format_version": FORMAT_VERSION, "weights_hash": content_hash(temporary), **record}
        write_json(path.with_suffix(".json"), whole)
    return whole


def as_parent(record: Mapping[str, Any]) -> dict[str, Any]:
    """What a record keeps of the weights that its own were made from."""
    return {key: record[key] for key in ("weights_hash", "command", "data", "parent")}


class Seen:
    """The images and patients that some weights were trained or validated on."""

    def __init__(self, records: Sequence[Mapping[str, Any]]) -> None:
        self.sides = {
            key: side
            for side in ("validation", "train")
            for record in records
            for key in (*record["seen"][side]["hashes"], *record["seen"][side]["patients"])
        }

    def side_of(self, *keys: str) -> str:
        """Where any of these hashes or ids was: "train", "validation" or ""."""
        return min((self.sides[key] for key in keys if key in self.sides), default="")
