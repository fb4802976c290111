"""From a breast's grey values to a network's input."""

from typing import Any

import torch

from common.transforms.arguments import number
from common.transforms.breast.reading import LoadMammogramd
from common.transforms.pipeline import Data, ToInput


class ScaleMammogramd(ToInput):
    """Centre and scale a breast about as ImageNet's inputs are: uint8 (rows, columns) to float32 (channels, ...).

    Example:
        >>> ScaleMammogramd(channels=3)(LoadMammogramd()({"image": "breast.png"}))["image"].shape
        torch.Size([3, 512, 320])
    """

    READER = LoadMammogramd

    def __init__(self, channels: int = 1) -> None:
        self.channels = number("channels", channels, low=1, whole=True)

    def convert(self, data: Data) -> dict[str, Any]:
        image = (torch.as_tensor(data["image"]).float() / 255 - 0.45) / 0.225
        return {"image": image.repeat(self.channels, 1, 1)}
