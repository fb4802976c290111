"""The five papers' networks. They need only torch and MONAI."""

from common.networks.anisotropic import AnisotropicNet
from common.networks.attention_memory_net import AttentionMemoryNet, AttentionMemoryResNet
from common.networks.classifier import Classifier
from common.networks.cnn_elm import CnnElm, LeNetTrunk
from common.networks.dirlean import Dirlean
from common.networks.fusion_resnet import FusionResNet

__all__ = [
    "AnisotropicNet",
    "AttentionMemoryNet",
    "AttentionMemoryResNet",
    "Classifier",
    "CnnElm",
    "Dirlean",
    "FusionResNet",
    "LeNetTrunk",
]
