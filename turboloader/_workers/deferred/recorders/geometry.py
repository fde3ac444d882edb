"""Records copies, changes of mode, crops, borders, flips, quarter turns and resizes."""

import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import PIL.Image
from PIL.Image import Image, Resampling, Transpose

from turboloader import _core
from turboloader._workers.deferred.images import (
    MODES,
    can_be_deferred,
    derived,
    is_large,
    pixels_of,
)
from turboloader._workers.deferred.pixels import Pixels, Source
from turboloader._workers.deferred.recorders.base import records

_BLACK = _core.Border(_core.PadMode.constant, _core.PerChannel([0]), 0)
_MIRROR, _UPEND = _core.RandomFlip(False, 1), _core.RandomFlip(True, 1)
_SWAP_AXES = (0, 1, 0, 1, 0, 0, 0, 0)
# Each of these says whether it mirrors, whether it upends, and whether it then swaps the axes.
_TRANSPOSITIONS = {
    Transpose.FLIP_LEFT_RIGHT: (True, False, False),
    Transpose.FLIP_TOP_BOTTOM: (False, True, False),
    Transpose.ROTATE_180: (True, True, False),
    Transpose.TRANSPOSE: (False, False, True),
    Transpose.ROTATE_90: (True, False, True),
    Transpose.ROTATE_270: (False, True, True),
    Transpose.TRANSVERSE: (True, True, True),
}
FILTERS = {
    Resampling[name.upper()]: interpolation
    for name, interpolation in _core.Interpolation.__members__.items()
}
_IS_PILLOW_13 = int(PIL.__version__.partition(".")[0]) >= 13


class _Swapped(Pixels):
    """Pixels whose axes are swapped, as those of a photo that was taken upright.

    Later crops, flips and resizes go before the swap, where they still spare the decoder its work.
    """

    def __init__(self, original: Pixels) -> None:
        height, width, channels = original.shape
        swap = _core.ExactWarp(
            _SWAP_AXES, _core.Size(height, width), _core.Interpolation.nearest, _BLACK
        )
        super().__init__(original, [swap], (width, height, channels))
        self.original = original


def _along_axes(
    image: Image, pixels: Pixels, size: tuple[int, int], steps: Callable[[bool], list[Any]]
) -> Image:
    """Records `steps(is_swapped)`, which give the same pixels before a swap as after it."""
    if not isinstance(pixels, _Swapped):
        return derived(image, pixels, steps(False), size=size)
    before = Pixels(pixels.original, steps(True), (*size, pixels.shape[2]))
    return derived(image, _Swapped(before), size=size)


def _pairs(values: Sequence[Any], is_swapped: bool) -> Any:
    """Returns the values, which alternate between x and y, with or without those swapped."""
    return tuple(values[n ^ 1] for n in range(len(values))) if is_swapped else tuple(values)


def border_of(mode: str, color: Any) -> _core.Border:
    """Has Pillow work out the levels of a colour, which may be a number, a tuple or a name."""
    levels = PIL.Image.new(mode, (1, 1), color).tobytes()
    return _core.Border(_core.PadMode.constant, _core.PerChannel(list(levels)), 0)


# Pillow's own functions call `copy` wherever they have nothing to do, so recorders decline those.
@records("PIL.Image:Image.copy", probe=lambda image: [image.copy()])
def _copy(image: Image) -> Any:
    return NotImplemented if (pixels := pixels_of(image)) is None else derived(image, pixels)


@records("PIL.Image:Image.convert", probe=lambda image: map(image.convert, MODES))
def _convert(image: Image, mode: str | None = None, matrix: Any = None, dither: Any = None) -> Any:
    if mode == image.mode or mode not in MODES or matrix is not None:
        return NotImplemented
    if (pixels := pixels_of(image)) is None or "transparency" in image.info:
        return NotImplemented
    # Converting while decoding leaves the crop that follows free to spare the decoder its work.
    if isinstance(pixels, Source) and (converted := pixels.decoded_as(len(mode))):
        return derived(image, converted, mode=mode)
    return derived(image, pixels, [_core.Grayscale(len(mode))], mode=mode)


@records(
    "PIL.Image:Image.crop",
    probe=lambda image: map(image.crop, [(3, 2, 20, 27), (-2.5, 0.5, 41.5, 9.6)]),
)
def _crop(image: Image, box: Sequence[float] | None = None) -> Any:
    is_box = isinstance(box, tuple | list) and len(box) == 4
    if box is None or not is_box or not all(abs(edge) < 2**24 for edge in box):
        return NotImplemented
    left, top, right, bottom = map(int, map(round, box))
    size, (width, height) = (right - left, bottom - top), image.size
    overlaps = left < width and top < height and right > 0 and bottom > 0
    if not (overlaps and can_be_deferred(size)) or (pixels := pixels_of(image)) is None:
        return NotImplemented
    margins = -left, -top, right - width, bottom - height
    return _along_axes(
        image, pixels, size, lambda swap: [_core.Pad(_core.Margins(*_pairs(margins, swap)), _BLACK)]
    )


def _probe_expand(image: Image) -> Iterator[Image]:
    for border, fill in [(2, 0), ((1, 0), "teal"), ((1, 2, 3, 4), 77)]:
        yield sys.modules["PIL.ImageOps"].expand(image, border, fill)


@records("PIL.ImageOps:expand", probe=_probe_expand)
def _expand(image: Image, border: Any = 0, fill: Any = 0) -> Any:
    sides = border if isinstance(border, tuple) else (border,)
    if len(sides) not in (1, 2, 4) or min(sides) < 0 or fill is None:
        return NotImplemented
    left, top, right, bottom = map(operator.index, (sides * 4)[:4])
    size = left + image.width + right, top + image.height + bottom
    if not can_be_deferred(size) or "transparency" in image.info:
        return NotImplemented
    margins = _core.Margins(left, top, right, bottom)
    if (pixels := pixels_of(image)) is None:
        return NotImplemented
    result = derived(image, pixels, [_core.Pad(margins, border_of(image.mode, fill))], size=size)
    result.info = {}  # Pillow pastes the image into a new one.
    return result


@records("PIL.Image:Image.transpose", probe=lambda image: map(image.transpose, Transpose))
def _transpose(image: Image, method: Transpose) -> Any:
    is_known = isinstance(method, int) and method in _TRANSPOSITIONS
    if not is_known or (pixels := pixels_of(image)) is None:
        return NotImplemented
    *flips, swaps = _TRANSPOSITIONS[method]

    def steps(is_swapped: bool) -> list[Any]:
        return list(itertools.compress((_MIRROR, _UPEND), _pairs(flips, is_swapped)))

    if swaps:
        turned = _Swapped(Pixels(pixels, steps(False), pixels.shape))
        return derived(image, turned, size=(image.height, image.width))
    return _along_axes(image, pixels, image.size, steps)


def _probe_resize(image: Image) -> Iterator[Image]:
    for resample in FILTERS:
        yield from (image.resize(size, resample) for size in [(50, 9), (11, 41), (16, 12)])
        yield image.resize((30, 12), resample, (0.3, 2, 31, 27.5))


@records("PIL.Image:Image.resize", probe=_probe_resize)
def _resize(
    image: Image,
    size: Sequence[int],
    resample: Any = None,
    box: tuple[float, float, float, float] | None = None,
    reducing_gap: float | None = None,
) -> Any:
    if resample is None:
        resample = Resampling.BICUBIC
    if not isinstance(resample, int) or resample not in FILTERS or len(size) != 2:
        return NotImplemented
    width, height = new = operator.index(size[0]), operator.index(size[1])
    whole = (0, 0, *image.size)
    if box is None:
        box = whole
    if not isinstance(box, tuple) or len(box) != 4 or (new, box) == (image.size, whole):
        return NotImplemented
    left, top, right, bottom = box
    if not (
        0 <= left <= right - 1 < right <= whole[2] and 0 <= top <= bottom - 1 < bottom <= whole[3]
    ):
        return NotImplemented
    # Some versions of Pillow have a way of their own for very tall images.
    if not can_be_deferred(new) or image.height > 100 * image.width:
        return NotImplemented
    shrinking = max((right - left) / width, (bottom - top) / height)
    if reducing_gap is not None and not (reducing_gap >= 1 and shrinking / reducing_gap < 2):
        return NotImplemented  # Pillow would reduce the image first.
    is_costly = resample != Resampling.NEAREST and (is_large(image.size) or is_large(new))
    is_mostly_used = 4 * (right - left) * (bottom - top) > image.width * image.height
    if (pixels := pixels_of(image, adopt=is_costly and is_mostly_used)) is None:
        return NotImplemented
    # Before version 13, Pillow always resizes the width first.
    height_first = _IS_PILLOW_13 and image.height - height > 2 * max(image.width - width, 0)

    def steps(swap: bool) -> list[Any]:
        to, interpolation = _core.Size(*_pairs(new, swap)), FILTERS[Resampling(resample)]
        return [_core.ResizeRegion(to, interpolation, _pairs(box, swap), height_first != swap)]

    return _along_axes(image, pixels, new, steps)
