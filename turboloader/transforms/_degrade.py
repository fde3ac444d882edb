"""Steps that take detail away, before or after `ToTensor`. They leave masks alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step
from turboloader.transforms._color import sometimes


@dataclass(frozen=True, repr=False)
class GaussianBlur(Step):
    """Blurs the image with a Gaussian kernel of random strength.

    Args:
        kernel_size: The kernel's side, or its (width, height). These must be odd.
        sigma: The standard deviation, or the range from which it is drawn.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.GaussianBlur(23, sigma=(0.1, 2.0))
        ```
    """

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def _native(self) -> _core.GaussianBlur:
        sides = parse.sides(self.kernel_size, "kernel_size")
        if not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size!r}")
        sigma = self.sigma if isinstance(self.sigma, tuple) else (self.sigma,)
        sigmas = parse.bounds("sigma", sigma * 2 if len(sigma) == 1 else sigma, positive=True)
        return _core.GaussianBlur(_core.Size(sides[0], sides[-1]), sigmas)


@dataclass(frozen=True, repr=False)
class GaussianNoise(Step):
    """Adds normally distributed noise to each value.

    Args:
        mean: The mean of the noise. Its scale is from 0 to 1, even for uint8.
        sigma: The standard deviation, on the same scale.
        clip: Keep the result on that scale. Without this, uint8 values wrap around.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ToTensor() | T.GaussianNoise(sigma=0.05)
        ```
    """

    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def _native(self) -> _core.GaussianNoise:
        mean = parse.number("mean", self.mean, -math.inf, math.inf)
        sigma = parse.number("sigma", self.sigma, 0, math.inf)
        return _core.GaussianNoise(mean, sigma, bool(self.clip))

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        if not (spec.is_float or spec.dtype in (None, "uint8")):
            raise ValueError(
                f"GaussianNoise needs uint8 or floats, not {spec.dtype}; put ToTensor() before it"
            )
        return spec


@dataclass(frozen=True, repr=False)
class RandomErasing(Step):
    """Sometimes fills a random rectangle with a value or with noise.

    Args:
        p: The probability that the step applies.
        scale: The range of the rectangle's share of the area.
        ratio: The range of its height divided by its width.
        value: A number, one for each channel, or "random" for normal noise.
        inplace: Accepted as in torchvision. It changes nothing.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ToTensor() | T.RandomErasing(p=0.25, value="random")
        ```
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False

    def _native(self) -> _core.Choice:
        if isinstance(self.value, str) and self.value != "random":
            raise ValueError(f"value must be numbers or 'random', not {self.value!r}")
        is_noise = self.value == "random"
        erase = _core.RandomErase(
            parse.interval("scale", self.scale, 0, 1),
            parse.bounds("ratio", self.ratio, positive=True),
            None if is_noise else _core.PerChannel(parse.numbers("value", self.value)),
        )
        return sometimes(erase, self.p)

    def _per_channel(self) -> dict[str, Any]:
        return {"value": self.value}


@dataclass(frozen=True, repr=False)
class GridMask(Step):
    """Sometimes erases a regular grid of squares, at a random offset. Boxes and masks stay whole.

    Args:
        d: The distance from one square to the next in pixels, or the range from which it is drawn.
        ratio: The share of that distance that is kept, so a square's side is `d * (1 - ratio)`.
        p: The probability that the step applies.
        value: The number that fills the squares, or one for each channel.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomResizedCrop(224) | T.GridMask(d=(96, 224), ratio=0.6)
        ```
    """

    d: int | Sequence[int] = (96, 224)
    ratio: float = 0.6
    p: float = 0.5
    value: float | Sequence[float] = 0.0

    def _native(self) -> _core.Choice:
        periods = parse.sides(self.d, "d")
        if not 2 <= periods[0] <= periods[-1]:
            raise ValueError(
                f"d must be at least 2 pixels, or such a range in order, not {self.d!r}"
            )
        value = _core.PerChannel(parse.numbers("value", self.value))
        kept = parse.number("ratio", self.ratio, 0, 1)
        return sometimes(_core.GridMask(periods[0], periods[-1], kept, value), self.p)

    def _per_channel(self) -> dict[str, Any]:
        return {"value": self.value}
