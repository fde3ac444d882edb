"""Image transforms with the names, arguments and results of torchvision's. Join them with `|`."""

from turboloader.transforms._arguments import InterpolationMode
from turboloader.transforms._base import Compose, Lambda, Transform
from turboloader.transforms._geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)
from turboloader.transforms._values import Normalize, ToTensor

__all__ = [
    "CenterCrop",
    "Compose",
    "InterpolationMode",
    "Lambda",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "Transform",
]
