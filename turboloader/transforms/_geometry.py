"""Steps that move pixels. Sizes are (height, width), as in torchvision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader import _core
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step

_Pixels: TypeAlias = int | Sequence[int]


class Resizing(Step):
    """The base of steps that take `interpolation` and `antialias`."""

    interpolation: Any
    antialias: bool | None

    def __post_init__(self) -> None:
        super().__post_init__()
        parse.check_antialias(self.antialias, self.interpolation)


@dataclass(frozen=True, repr=False)
class Resize(Resizing):
    """Resizes the image to an exact size, or so that it keeps its aspect ratio.

    Args:
        size: The (height, width) of the result. One number sets the shorter side and keeps the
            ratio.
        interpolation: "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos", or an
            `InterpolationMode`.
        max_size: The limit of the longer side, when `size` is one number. With `size=None` it sets
            the longer side.
        antialias: Resizing is always antialiased, as in Pillow, so False is refused unless the
            interpolation is nearest.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Resize(256) | T.CenterCrop(224)
        ```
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
class RandomResize(Resizing):
    """Resizes the shorter side to a random length, and keeps the aspect ratio.

    Args:
        min_size: The least length.
        max_size: One more than the greatest length.
        interpolation: "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos", or an
            `InterpolationMode`.
        antialias: Resizing is always antialiased, as in Pillow, so False is refused unless the
            interpolation is nearest.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomResize(256, 481) | T.RandomCrop(224)
        ```
    """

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
    """Crops the middle of the image. A smaller image is padded with zeros.

    Args:
        size: The (height, width) of the result, or one number for a square.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Resize(256) | T.CenterCrop(224)
        ```
    """

    size: _Pixels

    def _native(self) -> _core.CenterCrop:
        return _core.CenterCrop(parse.size(self.size))


@dataclass(frozen=True, repr=False)
class RandomCrop(Step):
    """Crops the image at a uniformly random place, after any padding.

    Args:
        size: The (height, width) of the result, or one number for a square.
        padding: One width for all sides, (left and right, top and bottom), or (left, top, right,
            bottom).
        pad_if_needed: Pad an image that is smaller than the crop.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomCrop(32, padding=4)
        ```
    """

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
class RandomResizedCrop(Resizing):
    """Crops a region of random size and shape, and resizes it.

    Args:
        size: The (height, width) of the result, or one number for a square.
        scale: The range of the region's share of the area.
        ratio: The range of its width divided by its height.
        interpolation: "nearest", "box", "bilinear", "hamming", "bicubic" or "lanczos", or an
            `InterpolationMode`.
        antialias: Resizing is always antialiased, as in Pillow, so False is refused unless the
            interpolation is nearest.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomResizedCrop(224) | T.RandomHorizontalFlip()
        ```
    """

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
    """Sometimes swaps left and right.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomHorizontalFlip()
        ```
    """

    p: float = 0.5

    def _native(self) -> _core.RandomFlip:
        return _core.RandomFlip(False, parse.probability(self.p))


@dataclass(frozen=True, repr=False)
class RandomVerticalFlip(Step):
    """Sometimes swaps top and bottom.

    Args:
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomVerticalFlip()
        ```
    """

    p: float = 0.5

    def _native(self) -> _core.RandomFlip:
        return _core.RandomFlip(True, parse.probability(self.p))


@dataclass(frozen=True, repr=False)
class Pad(Step):
    """Adds a border around the image.

    Args:
        padding: One width for all sides, (left and right, top and bottom), or (left, top, right,
            bottom).
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Pad(4, padding_mode="reflect")
        ```
    """

    padding: _Pixels
    fill: parse.Fill = 0
    padding_mode: str = "constant"

    def _native(self) -> _core.Pad:
        return _core.Pad(parse.margins(self.padding), parse.border(self.fill, self.padding_mode))
