"""Records copies, changes of mode, crops, borders, flips, quarter turns and resizes."""

import operator
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import PIL.Image
from PIL.Image import Image, Resampling, Transpose

from turboloader import _core
from turboloader._workers.deferred.images import MODES, can_be_deferred, derived, pixels_of
from turboloader._workers.deferred.pixels import Source
from turboloader._workers.deferred.recorders.base import records

_BLACK = _core.Border(_core.PadMode.constant, _core.PerChannel([0]), 0)
_MIRROR, _UPEND = _core.RandomFlip(False, 1), _core.RandomFlip(True, 1)
_FLIPS = {
    Transpose.FLIP_LEFT_RIGHT: [_MIRROR],
    Transpose.FLIP_TOP_BOTTOM: [_UPEND],
    Transpose.ROTATE_180: [_MIRROR, _UPEND],
}
_TURNS = {  # These flips follow a swap of the axes.
    Transpose.TRANSPOSE: [],
    Transpose.ROTATE_90: [_UPEND],
    Transpose.ROTATE_270: [_MIRROR],
    Transpose.TRANSVERSE: [_MIRROR, _UPEND],
}
FILTERS = {
    Resampling[name.upper()]: interpolation
    for name, interpolation in _core.Interpolation.__members__.items()
}
# Before version 13, Pillow resizes the width first. Since then, the sizes decide.
_VERTICAL_FIRST = None if int(PIL.__version__.partition(".")[0]) >= 13 else False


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
    margins = _core.Margins(-left, -top, right - width, bottom - height)
    return derived(image, pixels, [_core.Pad(margins, _BLACK)], size=size)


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
    if not isinstance(method, int) or (pixels := pixels_of(image)) is None:
        return NotImplemented
    if method in _FLIPS:
        return derived(image, pixels, _FLIPS[method])
    if method not in _TURNS:
        return NotImplemented
    size, swap = (image.height, image.width), (0, 1, 0, 1, 0, 0, 0, 0)
    turn = _core.ExactWarp(swap, _core.Size(*size), _core.Interpolation.nearest, _BLACK)
    return derived(image, pixels, [turn, *_TURNS[method]], size=size)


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
    if (pixels := pixels_of(image, adopt=True)) is None:
        return NotImplemented
    step = _core.ResizeRegion(_core.Size(*new), FILTERS[Resampling(resample)], box, _VERTICAL_FIRST)
    return derived(image, pixels, [step], size=new)
