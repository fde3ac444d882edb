"""Image transforms with the names, arguments and results of torchvision's. Join them with `|`."""

from turboloader.transforms._adapters import Albumentations, Pillow
from turboloader.transforms._arguments import InterpolationMode
from turboloader.transforms._base import Compose, Lambda, Transform
from turboloader.transforms._boxes import (
    ClampBoundingBoxes,
    ConvertBoundingBoxFormat,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
)
from turboloader.transforms._channels import RGB
from turboloader.transforms._color import (
    ColorJitter,
    Grayscale,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPhotometricDistort,
    RandomPosterize,
    RandomSolarize,
)
from turboloader.transforms._containers import RandomApply, RandomChoice, Views
from turboloader.transforms._degrade import GaussianBlur, GaussianNoise, GridMask, RandomErasing
from turboloader.transforms._geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResize,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from turboloader.transforms._mixing import CutMix, MixUp
from turboloader.transforms._mosaic import Mosaic
from turboloader.transforms._policies import (
    AutoAugment,
    AutoAugmentPolicy,
    RandAugment,
    TrivialAugmentWide,
)
from turboloader.transforms._rescaling import (
    LetterBox,
    RandomShortestSize,
    RandomZoomOut,
    ScaleJitter,
)
from turboloader.transforms._run import single as _single
from turboloader.transforms._sound import (
    AmplitudeToDB,
    FrequencyMasking,
    MelSpectrogram,
    Resample,
    TimeMasking,
)
from turboloader.transforms._torchvision import as_ours as _as_ours
from turboloader.transforms._values import Normalize, ToTensor
from turboloader.transforms._warps import RandomAffine, RandomPerspective, RandomRotation

# These functions import the declarations, which therefore cannot import them.
Transform._runner = _single.run
Views._translate = _as_ours

__all__ = [
    "RGB",
    "Albumentations",
    "AmplitudeToDB",
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ColorJitter",
    "Compose",
    "ConvertBoundingBoxFormat",
    "CutMix",
    "FrequencyMasking",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "GridMask",
    "InterpolationMode",
    "Lambda",
    "LetterBox",
    "MelSpectrogram",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "Pillow",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resample",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TimeMasking",
    "ToTensor",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]
