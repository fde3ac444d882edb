"""Steps that change the colours of uint8 images. They leave alpha, and masks, alone."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader import _core
from turboloader._fields.image_spec import COLOUR_SPACES, ImageSpec
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step

_Spread: TypeAlias = float | Sequence[float] | None

MAX_FACTOR = 1e6  # This is far beyond any effect, yet the core's arithmetic cannot overflow.


def adjust(what: str, amount: float = 0) -> _core.Adjust:
    """Returns the core's step for one of its named adjustments, by a fixed amount."""
    return _core.Adjust(_core.Adjustment[what], (amount, amount))


def look_up(new_level: Callable[[int], int]) -> _core.MapLevels:
    """Returns the core's step that maps each level to a new one. Both are integers in 0 to 255."""
    return _core.MapLevels([new_level(level) for level in range(256)])


def sometimes(native: Any, p: float) -> _core.Choice:
    """Returns a step that applies the given one with probability `p`."""
    return _core.Choice([[native], []], [parse.probability(p), 1 - p])


@dataclass(frozen=True, repr=False)
class ColorStep(Step):
    """The base of steps that need grey or RGB images in uint8."""

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        name = type(self).__name__
        if spec.dtype not in (None, "uint8"):
            advice = "; put it before ToTensor and Normalize" if spec.conversion else ""
            raise ValueError(f"{name} needs uint8 images, but would get {spec.dtype}{advice}")
        if (spec.channels or 0) > 4 or spec.mode in COLOUR_SPACES:
            found = spec.mode or f"{spec.channels} channels"
            raise ValueError(f"{name} needs grey or RGB, with or without alpha, not {found}")
        return super()._image_spec(spec)


@dataclass(frozen=True, repr=False)
class ColorJitter(ColorStep):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: A number x means a factor from 1 - x to 1 + x. A pair gives the range itself.
        contrast: It is given as `brightness` is.
        saturation: It is given as `brightness` is.
        hue: A number x means a turn from -x to x of the colour wheel, where x is at most 0.5. A
            pair gives the range itself.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ColorJitter(brightness=0.4, contrast=0.4, hue=0.1)
        ```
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
class RandomPhotometricDistort(ColorStep):
    """Changes the colours as the SSD paper does, and sometimes puts their channels in a new order.

    Args:
        brightness: The range of the factor.
        contrast: The range of the factor. By chance it applies before or after the next two.
        saturation: The range of the factor.
        hue: The range of the turn, as a share of the colour wheel.
        p: The probability of each of the five changes.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomPhotometricDistort() | T.ToTensor()
        ```
    """

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def _native(self) -> _core.Choice:
        def change(name: str, least: float = 0, most: float = MAX_FACTOR) -> _core.Choice:
            amounts = parse.interval(name, getattr(self, name), least, most)
            return sometimes(_core.Adjust(_core.Adjustment[name], amounts), self.p)

        brightness, contrast = change("brightness"), change("contrast")
        colours = [change("saturation"), change("hue", -0.5, 0.5)]
        orders = [[_core.PermuteColors(order)] for order in itertools.permutations(range(3))]
        permute = sometimes(_core.Choice(orders, [1] * len(orders)), self.p)
        return _core.Choice(
            [[brightness, contrast, *colours, permute], [brightness, *colours, contrast, permute]],
            [1, 1],
        )


@dataclass(frozen=True, repr=False)
class Grayscale(ColorStep):
    """Replaces the colours with their luma.

    Args:
        num_output_channels: 1, or 3 to repeat the luma.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Grayscale(num_output_channels=3)
        ```
    """

    num_output_channels: int = 1

    def _native(self) -> _core.Grayscale:
        count = checks.integer("num_output_channels", self.num_output_channels)
        return _core.Grayscale(checks.one_of("num_output_channels", count, (1, 3)))

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        return dataclasses.replace(super()._image_spec(spec), channels=self.num_output_channels)


@dataclass(frozen=True, repr=False)
class RandomGrayscale(ColorStep):
    """Sometimes puts the luma in every colour channel.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomGrayscale(p=0.2)
        ```
    """

    p: float = 0.1

    def _native(self) -> _core.Choice:
        return sometimes(_core.Grayscale(0), self.p)


@dataclass(frozen=True, repr=False)
class RandomInvert(ColorStep):
    """Sometimes replaces each level with 255 minus that level.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomInvert(p=0.1)
        ```
    """

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(look_up(lambda level: 255 - level), self.p)


@dataclass(frozen=True, repr=False)
class RandomSolarize(ColorStep):
    """Sometimes inverts the levels at or above a threshold.

    Args:
        threshold: The lowest level that is inverted, out of 255.
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomSolarize(threshold=128, p=0.2)
        ```
    """

    threshold: float
    p: float = 0.5

    def _native(self) -> _core.Choice:
        threshold = parse.number("threshold", self.threshold, 0, math.inf)
        return sometimes(adjust("solarize", threshold), self.p)


@dataclass(frozen=True, repr=False)
class RandomPosterize(ColorStep):
    """Sometimes keeps only the highest bits of each level.

    Args:
        bits: How many bits to keep, from 0 to 8.
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomPosterize(bits=4)
        ```
    """

    bits: int
    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("posterize", checks.integer("bits", self.bits, 0, 8)), self.p)


@dataclass(frozen=True, repr=False)
class RandomAutocontrast(ColorStep):
    """Sometimes stretches each channel to reach from 0 to 255.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomAutocontrast(p=0.3)
        ```
    """

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("autocontrast"), self.p)


@dataclass(frozen=True, repr=False)
class RandomEqualize(ColorStep):
    """Sometimes flattens the histogram of each channel.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomEqualize(p=0.3)
        ```
    """

    p: float = 0.5

    def _native(self) -> _core.Choice:
        return sometimes(adjust("equalize"), self.p)


@dataclass(frozen=True, repr=False)
class RandomAdjustSharpness(ColorStep):
    """Sometimes softens or sharpens the image.

    Args:
        sharpness_factor: 0 softens the image, 1 leaves it as it is, and more sharpens it.
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomAdjustSharpness(sharpness_factor=2)
        ```
    """

    sharpness_factor: float
    p: float = 0.5

    def _native(self) -> _core.Choice:
        factor = parse.number("sharpness_factor", self.sharpness_factor, 0, MAX_FACTOR)
        return sometimes(adjust("sharpness", factor), self.p)
