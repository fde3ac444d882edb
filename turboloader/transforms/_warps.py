"""Steps that rotate, shear and slant. Angles are in degrees, and points are (x, y)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step
from turboloader.transforms._color import sometimes


def _as_float32(ends: tuple[float, float]) -> tuple[float, float]:
    """Rounds a range as torchvision does. If its ends are equal, the last bit can pick a pixel."""
    return float(np.float32(ends[0])), float(np.float32(ends[1]))


def _angles(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, tuple):
        value = (-parse.number(name, value, 0), value)
    return _as_float32(parse.interval(name, value))


def _center(value: Any) -> tuple[float, float] | None:
    return None if value is None else parse.pair("center", value)


@dataclass(frozen=True, repr=False)
class RandomRotation(Step):
    """Turns the image anticlockwise by a random angle.

    Args:
        degrees: The range of angles. A number x means from -x to x.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        expand: Enlarge the result to hold the whole image, if it turns about its middle.
        center: The (x, y) point to turn about. By default it is the middle of the image.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomRotation(15, interpolation="bilinear")
        ```
    """

    degrees: float | Sequence[float]
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: parse.Fill = 0

    def _native(self) -> _core.RandomRotation:
        return _core.RandomRotation(
            _angles("degrees", self.degrees),
            bool(self.expand),
            _center(self.center),
            parse.warp_interpolation(self.interpolation),
            parse.border(self.fill),
        )


@dataclass(frozen=True, repr=False)
class RandomAffine(Step):
    """Shears, turns clockwise, scales and shifts the image, each by a random amount.

    Args:
        degrees: The range of angles. A number x means from -x to x.
        translate: The longest shift, as shares of the width and the height.
        scale: The range of the factor by which the image is scaled.
        shear: The range of angles along x. Four values give ranges along x and along y.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.
        center: The (x, y) point to turn about. By default it is the middle of the image.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomAffine(10, translate=(0.1, 0.1), scale=(0.8, 1.2))
        ```
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Any = "nearest"
    fill: parse.Fill = 0
    center: Sequence[float] | None = None

    def _native(self) -> _core.RandomAffine:
        along_x, along_y = 0 if self.shear is None else self.shear, (0, 0)
        if isinstance(along_x, tuple) and len(parse.as_tuple("shear", along_x, (2, 4))) == 4:
            along_x, along_y = along_x[:2], along_x[2:]
        return _core.RandomAffine(
            _angles("degrees", self.degrees),
            (0, 0) if self.translate is None else parse.pair("translate", self.translate, 0, 1),
            (1, 1)
            if self.scale is None
            else _as_float32(parse.bounds("scale", self.scale, positive=True)),
            _angles("shear", along_x),
            _angles("shear", along_y),
            _center(self.center),
            parse.warp_interpolation(self.interpolation),
            parse.border(self.fill),
        )


@dataclass(frozen=True, repr=False)
class RandomPerspective(Step):
    """Sometimes slants the image, by moving each corner inwards by a random amount.

    Args:
        distortion_scale: The furthest that a corner moves, as a share of half the image.
        p: The probability that the step applies.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomPerspective(distortion_scale=0.3)
        ```
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: parse.Fill = 0

    def _native(self) -> _core.Choice:
        slant = _core.RandomPerspective(
            parse.number("distortion_scale", self.distortion_scale, 0, 1),
            parse.warp_interpolation(self.interpolation),
            parse.border(self.fill),
        )
        return sometimes(slant, self.p)
