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
    """As torchvision draws from them. Where they are equal, the last bit decides ties of pixels."""
    return float(np.float32(ends[0])), float(np.float32(ends[1]))


def _angles(name: str, value: Any) -> tuple[float, float]:
    if not isinstance(value, tuple):
        value = (-parse.number(name, value, 0), value)
    return _as_float32(parse.interval(name, value))


def _center(value: Any) -> tuple[float, float] | None:
    return None if value is None else parse.pair("center", value)


@dataclass(frozen=True, repr=False)
class RandomRotation(Step):
    """Anticlockwise, by an angle from the range `degrees`, or from -`degrees` to `degrees`.

    `expand` makes the image large enough to hold all of it, if it turns about its middle.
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
    """Shears, turns clockwise, scales and shifts, each by a random amount.

    Args:
        translate: The longest shift, as shares of the width and the height.
        scale: The range of the factor.
        shear: The range of angles along x; or with four values, along x and along y.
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
    """With probability `p`, moves each corner inwards, by up to that share of half the image."""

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
