"""Starting points made from ImageNet weights. These are the only code that downloads anything."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import trange

from common.networks.fusion_resnet import FusionResNet
from common.networks.judge_net import JudgeNet


def copy_imagenet(trunk: nn.Module, model: str = "timm/resnet50.a1_in1k") -> None:
    """Copy into `trunk` each tensor of a Hugging Face model that has its name and shape there."""
    own = trunk.state_dict()
    source = load_file(hf_hub_download(model, "model.safetensors"))
    fitting = {name: value for name, value in source.items() if name in own and own[name].shape == value.shape}
    if not fitting:
        raise ValueError(f"no tensor of {model} fits {type(trunk).__name__}")
    trunk.load_state_dict(fitting, strict=False)


def copy_resnet18(network: JudgeNet, _batches: Iterable[Mapping[str, Any]]) -> None:
    copy_imagenet(network.trunk, "timm/resnet18.a1_in1k")


def _crops(batches: Iterable[Mapping[str, Any]], size: int) -> Iterator[Tensor]:
    for _ in itertools.count():
        for batch in batches:
            images = batch["image"]
            edge = min(size, *images.shape[2:])
            top, left = (int(torch.randint(n - edge + 1, ())) for n in images.shape[2:])
            yield images[..., top : top + edge, left : left + edge]


def match_resnet50(
    network: FusionResNet,
    batches: Iterable[Mapping[str, Any]],
    steps: int = 900,
    crop_px: int = 96,
    learning_rate: float = 2e-3,
) -> None:
    """Copy what fits from ImageNet's ResNet-50, then teach each block of `network` to match ResNet-50's block.

    For the first third of the steps a block gets the teacher's input. After that it gets its own predecessor's
    output, and so learns to make up for the errors before it. No label is used.
    """
    device = next(network.parameters()).device
    teacher = FusionResNet(deep_stem=False, attention="none", scales=1).to(device).eval()
    copy_imagenet(teacher.trunk)
    copy_imagenet(network.trunk)
    if not steps:
        return
    for module in (teacher, network):
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.Adam(network.trunk.parameters(), learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=steps, pct_start=0.05)
    network.train()
    progress = trange(steps, desc="Matching ResNet-50", mininterval=5, disable=None)
    for step, crops in zip(progress, _crops(batches, crop_px), strict=False):
        own = wanted = crops.to(device, memory_format=torch.channels_last)
        errors = []
        for block, model in zip(network.blocks(), teacher.blocks(), strict=True):
            own = block(wanted if step < steps // 3 else own)
            with torch.no_grad():
                wanted = model(wanted)
            errors.append(F.mse_loss(own, wanted) / wanted.var())
        loss = torch.stack(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        progress.set_postfix(error=loss.item(), last=errors[-1].item(), refresh=False)
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
