"""Plain data that describes images and masks at one point of a pipeline, before any is read."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# The types that the core's steps work on. Images of other types become float32.
PIXEL_TYPES = [np.dtype(name) for name in ("uint8", "uint16", "int16", "float32")]

# The modes that an image can be decoded to, and their channels. All but the last two are Pillow's.
CHANNELS = {
    "RGB": 3,
    "L": 1,
    "RGBA": 4,
    "LA": 2,
    "CMYK": 4,
    "YCbCr": 3,
    "HSV": 3,
    "I;16": 1,
    "F": 1,
    "RGB;16": 3,
    "RGBA;16": 4,
}
MODES_WITH_ALPHA = ("RGBA", "LA")
COLOUR_SPACES = ("CMYK", "YCbCr", "HSV")  # These modes are neither grey nor RGB.


def type_of_mode(mode: str | None) -> np.dtype[Any]:
    return np.dtype("float32" if mode == "F" else "uint16" if ";16" in (mode or "") else "uint8")


class Conversion(NamedTuple):
    """The type and memory layout that `ToTensor` gives an image."""

    dtype: str = "float32"
    channels_last: bool = False
    is_hwc: bool = False  # The channels are last in the shape too.


class Normalization(NamedTuple):
    """The mean and standard deviation of one `Normalize` step."""

    mean: float | Sequence[float]
    std: float | Sequence[float]


@dataclass(frozen=True)
class ImageSpec:
    """What is known about an image. None means that it is not known."""

    channels: int | None = None
    dtype: str | None = None
    mode: str | None = None  # The Pillow mode, if the user asked for one.
    has_views: bool = False
    conversion: Conversion | None = None  # This is None until a step converts to floats.
    normalizations: tuple[Normalization, ...] = ()

    @property
    def is_float(self) -> bool:
        return "float" in (self.dtype or "")

    def converted(self, conversion: Conversion) -> "ImageSpec":
        return dataclasses.replace(self, dtype=conversion.dtype, conversion=conversion)


@dataclass(frozen=True)
class MaskSpec:
    """What is known about a mask."""

    dtype: str | None = None  # The stored type, or None if each file has its own.
    is_widened: bool = False  # A fill might not fit the stored type, so the mask becomes int64.
    cast: str | None = None  # The type in which the user asked to get the mask.
