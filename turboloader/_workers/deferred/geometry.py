"""Records copies, changes of mode, crops, flips and resizes."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from PIL.Image import Image, Resampling, Transpose

from turboloader import _core
from turboloader._workers.deferred.images import MODES, can_be_deferred, derived, pixels_of
from turboloader._workers.deferred.pixels import Source
from turboloader._workers.deferred.recording import records

_BLACK = _core.Border(_core.PadMode.constant, _core.PerChannel([0]), 0)
_MIRROR, _UPEND = _core.RandomFlip(False, 1), _core.RandomFlip(True, 1)
_FLIPS = {
    Transpose.FLIP_LEFT_RIGHT: [_MIRROR],
    Transpose.FLIP_TOP_BOTTOM: [_UPEND],
    Transpose.ROTATE_180: [_MIRROR, _UPEND],
}
_FILTERS = {
    Resampling[name.upper()]: interpolation
    for name, interpolation in _core.Interpolation.__members__.items()
}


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
    if isinstance(pixels, Source) and (converted := pixels.decoded_as(mode)):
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


@records("PIL.Image:Image.transpose", probe=lambda image: map(image.transpose, Transpose))
def _transpose(image: Image, method: Transpose) -> Any:
    if not isinstance(method, int) or method not in _FLIPS or (pixels := pixels_of(image)) is None:
        return NotImplemented
    return derived(image, pixels, _FLIPS[method])


def _probe_resize(image: Image) -> Iterator[Image]:
    for resample in _FILTERS:
        yield from (image.resize(size, resample) for size in [(50, 9), (11, 41), (16, 12)])


@records("PIL.Image:Image.resize", probe=_probe_resize)
def _resize(
    image: Image,
    size: Sequence[int],
    resample: Any = None,
    box: Sequence[float] | None = None,
    reducing_gap: float | None = None,
) -> Any:
    interpolation = _FILTERS.get(Resampling.BICUBIC if resample is None else resample)
    if interpolation is None or len(size) != 2 or box is not None or reducing_gap is not None:
        return NotImplemented
    new = operator.index(size[0]), operator.index(size[1])
    if new == image.size or not can_be_deferred(new):
        return NotImplemented
    if (pixels := pixels_of(image, adopt=True)) is None:
        return NotImplemented
    return derived(image, pixels, [_core.Resize(_core.Size(*new), interpolation)], size=new)
