"""Steps that move pixels. Sizes are (height, width), as in torchvision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader import _core
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step

_Pixels: TypeAlias = int | Sequence[int]


class _Resizing(Step):
    interpolation: Any
    antialias: bool | None

    def __post_init__(self) -> None:
        super().__post_init__()
        parse.check_antialias(self.antialias, self.interpolation)


@dataclass(frozen=True, repr=False)
class Resize(_Resizing):
    """To (height, width); or, given one number, the shorter side to that and the other in ratio.

    `max_size` then limits the longer side. With `size=None` it sets the longer side.
    """

    size: _Pixels | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def _native(self) -> _core.Resize | _core.ResizeKeepingRatio:
        interpolation = parse.interpolation(self.interpolation)
        limit = 0 if self.max_size is None else parse.length("max_size", self.max_size)
        if self.size is None and not limit:
            raise ValueError("Resize needs a size, or else a max_size")
        sides = [0] if self.size is None else parse.sides(self.size)
        if limit and (len(sides) == 2 or limit <= sides[0]):
            raise ValueError(
                f"max_size goes with one size that is smaller, not {self.size!r} and {limit}"
            )
        if len(sides) == 2:
            return _core.Resize(parse.size(self.size), interpolation)
        return _core.ResizeKeepingRatio(sides[0], limit, interpolation)


@dataclass(frozen=True, repr=False)
class RandomResize(_Resizing):
    """The shorter side to a length from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _native(self) -> _core.RandomResize:
        low, high = parse.length("min_size", self.min_size), parse.length("max_size", self.max_size)
        if low >= high:
            raise ValueError(f"min_size must be less than max_size, not {low} and {high}")
        return _core.RandomResize(low, high, parse.interpolation(self.interpolation))


@dataclass(frozen=True, repr=False)
class CenterCrop(Step):
    """The middle of the image. A smaller image is padded with zeros."""

    size: _Pixels

    def _native(self) -> _core.CenterCrop:
        return _core.CenterCrop(parse.size(self.size))


@dataclass(frozen=True, repr=False)
class RandomCrop(Step):
    """A crop at a uniformly random place, after padding as `Pad` does."""

    size: _Pixels
    padding: _Pixels | None = None
    pad_if_needed: bool = False
    fill: parse.Fill = 0
    padding_mode: str = "constant"

    def _native(self) -> _core.RandomCrop:
        return _core.RandomCrop(
            parse.size(self.size),
            parse.margins(0 if self.padding is None else self.padding),
            bool(self.pad_if_needed),
            parse.border(self.fill, self.padding_mode),
        )


@dataclass(frozen=True, repr=False)
class RandomResizedCrop(_Resizing):
    """A crop with a random share (`scale`) of the area and a random `ratio`, resized to `size`."""

    size: _Pixels
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _native(self) -> _core.RandomResizedCrop:
        return _core.RandomResizedCrop(
            parse.size(self.size),
            parse.bounds("scale", self.scale, positive=False),
            parse.bounds("ratio", self.ratio, positive=True),
            parse.interpolation(self.interpolation),
        )


@dataclass(frozen=True, repr=False)
class RandomHorizontalFlip(Step):
    """Swaps left and right with probability `p`."""

    p: float = 0.5

    def _native(self) -> _core.RandomFlip:
        return _core.RandomFlip(False, parse.probability(self.p))


@dataclass(frozen=True, repr=False)
class RandomVerticalFlip(Step):
    """Swaps top and bottom with probability `p`."""

    p: float = 0.5

    def _native(self) -> _core.RandomFlip:
        return _core.RandomFlip(True, parse.probability(self.p))


@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Adds a border: one width for all sides, (left and right, top and bottom), or (left, top,
    right, bottom). `padding_mode` is "constant", "edge", "reflect" or "symmetric"."""

    padding: _Pixels
    fill: parse.Fill = 0
    padding_mode: str = "constant"

    def _native(self) -> _core.Pad:
        return _core.Pad(parse.margins(self.padding), parse.border(self.fill, self.padding_mode))
