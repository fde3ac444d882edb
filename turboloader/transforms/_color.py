"""Steps that change the colours of uint8 images. They leave alpha, and masks, alone."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step

_Spread: TypeAlias = float | Sequence[float] | None

MAX_FACTOR = 1e6  # Far beyond any effect, and the core's arithmetic cannot overflow.


def adjust(what: str, amount: float = 0) -> _core.Adjust:
    return _core.Adjust(_core.Adjustment[what], (amount, amount))


def sometimes(native: Any, p: float) -> _core.Choice:
    return _core.Choice([[native], []], [parse.probability(p), 1 - p])


@dataclass(frozen=True, repr=False)
class ColorStep(Step):
    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        name = type(self).__name__
        if spec.dtype not in (None, "uint8"):
            advice = "; put it before ToTensor and Normalize" if spec.conversion else ""
            raise ValueError(f"{name} needs uint8 images, but would get {spec.dtype}{advice}")
        if (spec.channels or 0) > 4 or spec.mode in ("CMYK", "YCbCr", "HSV"):
            found = spec.mode or f"{spec.channels} channels"
            raise ValueError(f"{name} needs grey or RGB, with or without alpha, not {found}")
        return super()._image_spec(spec)


@dataclass(frozen=True, repr=False)
class ColorJitter(ColorStep):
    """Changes each by a random amount, in a random order.

    A number x means factors from 1 - x to 1 + x, and for `hue` a turn from -x to x of the colour
    wheel. A pair gives the range itself.
    """

    brightness: _Spread = None
    contrast: _Spread = None
    saturation: _Spread = None
    hue: _Spread = None

    def _native(self) -> _core.Shuffle:
        branches = []
        for name in ("brightness", "contrast", "saturation", "hue"):
            given = 0 if (given := getattr(self, name)) is None else given
            neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, MAX_FACTOR)
            if not isinstance(given, tuple):
                spread = parse.number(name, given, 0, most - neutral)
                given = (max(neutral - spread, least), neutral + spread)
            if (amounts := parse.interval(name, given, least, most)) != (neutral, neutral):
                branches.append([_core.Adjust(_core.Adjustment[name], amounts)])
        return _core.Shuffle(branches)


@dataclass(frozen=True, repr=False)
class Grayscale(ColorStep):
    """The luma, in 1 or 3 channels."""

    num_output_channels: int = 1

    def _native(self) -> _core.Grayscale:
        count = checks.integer("num_output_channels", self.num_output_channels)
        return _core.Grayscale(checks.one_of("num_output_channels", count, (1, 3)))

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        return dataclasses.replace(super()._image_spec(spec), channels=self.num_output_channels)


@dataclass(frozen=True, repr=False)
class RandomGrayscale(ColorStep):
    """With probability `p`, the luma in every channel of colour."""

    p: float = 0.1

    def _native(self) -> _core.Choice:
        return sometimes(_core.Grayscale(0), self.p)


@dataclass(frozen=True, repr=False)
class RandomInvert(ColorStep):
    """With probability `p`, 255 minus each level."""

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("solarize", 0), self.p)


@dataclass(frozen=True, repr=False)
class RandomSolarize(ColorStep):
    """With probability `p`, inverts the levels from `threshold` up, which is out of 255."""

    threshold: float
    p: float = 0.5

    def _native(self) -> _core.Choice:
        threshold = parse.number("threshold", self.threshold, 0, math.inf)
        return sometimes(adjust("solarize", threshold), self.p)


@dataclass(frozen=True, repr=False)
class RandomPosterize(ColorStep):
    """With probability `p`, keeps only the highest `bits` of each level."""

    bits: int
    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("posterize", checks.integer("bits", self.bits, 0, 8)), self.p)


@dataclass(frozen=True, repr=False)
class RandomAutocontrast(ColorStep):
    """With probability `p`, stretches each channel to reach from 0 to 255."""

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("autocontrast"), self.p)


@dataclass(frozen=True, repr=False)
class RandomEqualize(ColorStep):
    """With probability `p`, flattens each channel's histogram."""

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("equalize"), self.p)


@dataclass(frozen=True, repr=False)
class RandomAdjustSharpness(ColorStep):
    """With probability `p`, softens (0), keeps (1) or sharpens (more)."""

    sharpness_factor: float
    p: float = 0.5

    def _native(self) -> _core.Choice:
        factor = parse.number("sharpness_factor", self.sharpness_factor, 0, MAX_FACTOR)
        return sometimes(adjust("sharpness", factor), self.p)
