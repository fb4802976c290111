"""MONAI dictionary transforms, by modality. Each has a reader, a transform to the input, and an augmentation."""

from common.transforms.cache import ReadCachedd
from common.transforms.fundus import EnhanceFundusd, LoadFundusd, RandFundusd
from common.transforms.mammogram import LoadMammogramd, RandMammogramd, ScaleMammogramd
from common.transforms.nodule_augment import RandSampleNoduled
from common.transforms.nodule_patch import LoadNoduled
from common.transforms.nodule_sampling import SampleNoduled

__all__ = [
    "EnhanceFundusd",
    "LoadFundusd",
    "LoadMammogramd",
    "LoadNoduled",
    "RandFundusd",
    "RandMammogramd",
    "RandSampleNoduled",
    "ReadCachedd",
    "SampleNoduled",
    "ScaleMammogramd",
]
