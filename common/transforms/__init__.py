"""MONAI dictionary transforms, by modality. Each has a reader, a transform to the input, and an augmentation."""

from common.exports import lazy_exports

__all__, __getattr__ = lazy_exports(
    {
        "common.transforms.breast.augment": "RandBreastd RandMammogramd",
        "common.transforms.breast.judge_input": "LoadRadiographd ViewRadiographd",
        "common.transforms.breast.judge_lessons": "RandSpoilMammogramd",
        "common.transforms.breast.reading": "LoadMammogramd",
        "common.transforms.breast.scaling": "ScaleMammogramd",
        "common.transforms.breast.transplant": "RandTransplantd",
        "common.transforms.breast.windows": "RandWindowsd",
        "common.transforms.cache": "ReadCachedd",
        "common.transforms.chest.reading": "LoadChestd",
        "common.transforms.chest.scenes": "RandSearchScened",
        "common.transforms.chest.views": "ViewChestd",
        "common.transforms.eye.augment": "RandFundusd",
        "common.transforms.eye.cameras": "RandCamerad",
        "common.transforms.eye.enhancement": "EnhanceFundusd",
        "common.transforms.eye.judge_input": "ScalePhotographd",
        "common.transforms.eye.judge_lessons": "RandSpoilPhotographd",
        "common.transforms.eye.outlining": "LoadPhotographd",
        "common.transforms.eye.reading": "LoadFundusd",
        "common.transforms.lung.augment": "RandSampleNoduled",
        "common.transforms.lung.reading": "LoadNoduled",
        "common.transforms.lung.sampling": "SampleNoduled",
        "common.transforms.lung.scenes": "RandOutlineScened",
    }
)
