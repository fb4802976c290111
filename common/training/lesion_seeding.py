"""A starting point for the mammogram network, for when there are only a few hundred image-level labels.

Such labels alone cannot say which of an image's 640 locations matters. So the location scorer first learns from lesions
drawn into benign training images, where the locations are known, and then from the real ones that it finds.
"""

from typing import Any

import numpy as np
import torch
from monai.networks import eval_mode
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from tqdm import tqdm

from common.networks.attention_memory_net import AttentionMemoryResNet
from common.training.imagenet import copy_imagenet
from common.transforms.breast.scaling import ScaleMammogramd
from common.transforms.breast.synthetic_lesions import add_lesions
from common.transforms.cache import read_cached

_MAX_IMAGES = 1500  # their features are held in memory, 1.3 MB each
_REAL_WEIGHT = 3


def seed_lesion_scorer(network: AttentionMemoryResNet, loader: Any, drawn_images: int = 120, lesions: int = 6) -> None:
    """Copy ImageNet's ResNet-50 into the trunk, and fit the head on the cases of the training `loader`.

    Args:
        drawn_images: how many benign images get `lesions` drawn lesions each.
    """
    copy_imagenet(network.trunk)
    random = np.random.RandomState(int(torch.randint(2**31, ())))
    cases = [loader.dataset.data[i] for i in random.permutation(len(loader.dataset))[:_MAX_IMAGES]]
    benign: list[Tensor] = []
    suspicious: list[Tensor] = []
    drawn: list[Tensor] = []

    def locations(image: np.ndarray) -> Tensor:
        return network.locations(ScaleMammogramd()({"image": image})["image"][None].to(network.centre.device))[0].cpu()

    with eval_mode(network):
        for case in tqdm(cases, desc="Seeding the lesion scorer", mininterval=5, disable=None):
            image = read_cached(case["image"])["image"]
            image = np.ascontiguousarray(image[::-1]) if random.rand() < 0.5 else image
            (suspicious if case["class"] else benign).append(locations(image).half())
            if not case["class"] and len(drawn) < drawn_images:
                image, centres = add_lesions(image, random, lesions)
                grid = -(-np.array(image.shape) // network.STRIDE)
                nearest = np.minimum(np.rint(centres / network.STRIDE).astype(int), grid - 1)
                drawn.append(locations(image)[np.ravel_multi_index(tuple(nearest.T), tuple(grid))])
        _fit_head(network, benign, suspicious, torch.cat(drawn), random)


def _fit_head(
    network: AttentionMemoryResNet,
    benign: list[Tensor],
    suspicious: list[Tensor],
    drawn: Tensor,
    random: np.random.RandomState,
) -> None:
    """Logistic regression on locations. Each round adds the benign images' most suspicious locations as negatives."""
    negatives = torch.cat([image[random.choice(len(image), 16)] for image in benign]).float()
    centre, spread = negatives.mean(0), negatives.std(0) + 0.1 * negatives.std(0).mean()

    def fit(positives: Tensor) -> Tensor:
        features = (torch.cat([positives, negatives]) - centre) / spread
        labels = [1] * len(positives) + [0] * len(negatives)
        model = LogisticRegression(C=0.003, class_weight="balanced", tol=1e-3).fit(features.numpy(), labels)
        return torch.from_numpy(model.coef_[0]).float()

    def best(images: list[Tensor], weight: Tensor, count: int) -> Tensor:
        return torch.cat([image[(image.float() @ (weight / spread)).topk(count).indices] for image in images]).float()

    weight = fit(drawn)
    for round_ in range(3):
        negatives = torch.cat([negatives, best(benign, weight, 5)])
        weight = fit(torch.cat([drawn, best(suspicious, weight, 2).repeat(_REAL_WEIGHT, 1)]) if round_ else drawn)

    pooled = [
        float(((best(images, weight, network.top) - centre) / spread @ weight).mean())
        for images in (benign, suspicious)
    ]
    network.centre.copy_(centre)
    network.spread.copy_(spread)
    network.head.weight.copy_(weight)
    network.head.bias.fill_(np.log(len(suspicious) / len(benign)) - sum(pooled) / 2)
