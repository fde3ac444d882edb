"""Steps that change how large objects appear, and keep the image's aspect ratio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step
from turboloader.transforms._color import sometimes
from turboloader.transforms._geometry import Resizing


@dataclass(frozen=True, repr=False)
class ScaleJitter(Resizing):
    """Resizes the image to fit a target, and then by a random factor, in one go.

    Args:
        target_size: The (width, height) to fit. That is the order in which torchvision uses them.
        scale_range: The range of the factor.
        interpolation: It is given as in `Resize`.
        antialias: It is given as in `Resize`.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ScaleJitter((1024, 1024)) | T.RandomCrop(1024, pad_if_needed=True)
        ```
    """

    target_size: int | Sequence[int]
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _native(self) -> _core.ScaleJitter:
        sides = parse.sides(self.target_size, "target_size")
        return _core.ScaleJitter(
            _core.Size(sides[0], sides[-1]),
            parse.bounds("scale_range", self.scale_range, positive=True),
            parse.interpolation(self.interpolation),
        )


@dataclass(frozen=True, repr=False)
class RandomShortestSize(Resizing):
    """Resizes the shorter side to one of several lengths, chosen at random.

    Args:
        min_size: One length, or a list of them.
        max_size: The limit of the longer side.
        interpolation: It is given as in `Resize`.
        antialias: It is given as in `Resize`.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomShortestSize(range(480, 801, 32), max_size=1333)
        ```
    """

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _native(self) -> _core.RandomShortestSize:
        return _core.RandomShortestSize(
            [parse.length("min_size", each) for each in parse.numbers("min_size", self.min_size)],
            0 if self.max_size is None else parse.length("max_size", self.max_size),
            parse.interpolation(self.interpolation),
        )


@dataclass(frozen=True, repr=False)
class RandomZoomOut(Step):
    """Sometimes puts the image at a random place on a larger canvas, as the SSD paper does.

    Args:
        fill: The value of new pixels. It is given as in `Pad`.
        side_range: The range of the canvas's sides, as multiples of the image's.
        p: The probability that the step applies.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomZoomOut(fill=114) | T.Resize((300, 300))
        ```
    """

    fill: parse.Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def _native(self) -> _core.Choice:
        zoom = parse.interval("side_range", self.side_range, 1)
        return sometimes(_core.RandomZoomOut(zoom, parse.border(self.fill)), self.p)


class Letterboxing(Step):
    """The base of steps that fit images into a frame. A plain fill is a colour, and no class."""

    size: int | Sequence[int]
    fill: parse.Fill
    interpolation: Any

    def _fill(self) -> Any:
        return self.fill if isinstance(self.fill, parse.Fills) else parse.Fills(self.fill, 0)

    def _frame(self) -> _core.LetterBox:
        size, interpolation = parse.size(self.size), parse.interpolation(self.interpolation)
        return _core.LetterBox(size, size, (0.5, 0.5), interpolation, parse.border(self._fill()))

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        if spec.conversion is not None:
            raise ValueError(f"put {type(self).__name__} before ToTensor and Normalize")
        return super()._image_spec(spec)


@dataclass(frozen=True, repr=False)
class LetterBox(Letterboxing):
    """Resizes the image to fit within a size, and pads it evenly on both sides to that size.

    Args:
        size: The (height, width) of the result, or one number for a square.
        fill: The value of new pixels: a number, or one for each channel. Masks get 0, unless it is
            a dict such as `{"image": 114, "mask": 255}`.
        interpolation: It is given as in `Resize`.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.LetterBox(640) | T.ToTensor()
        ```
    """

    size: int | Sequence[int]
    fill: parse.Fill = 114
    interpolation: Any = "bilinear"

    def _native(self) -> _core.LetterBox:
        return self._frame()
