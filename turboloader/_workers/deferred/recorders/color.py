"""Records changes of colour: `point`, `ImageEnhance`, and `ImageOps`' fitted tables."""

import functools
import sys
from collections.abc import Iterator
from typing import Any

import PIL.Image
from PIL.Image import Image

from turboloader import _core
from turboloader._workers.deferred.images import deferred_pixels, derived, pixels_of
from turboloader._workers.deferred.pixels import Pixels
from turboloader._workers.deferred.recorders.base import records

_ENHANCE, _OPS = "PIL.ImageEnhance", "PIL.ImageOps"
_ENHANCERS = {
    "Brightness": _core.Adjustment.brightness,
    "Color": _core.Adjustment.saturation,
    "Contrast": _core.Adjustment.contrast,
    "Sharpness": _core.Adjustment.sharpness,
}


def _adjust(what: _core.Adjustment, amount: float = 0) -> list[_core.Adjust]:
    return [_core.Adjust(what, (amount, amount))]


@records("PIL.Image:Image.point", probe=lambda image: [image.point(lambda x: x * 1.5 - 20)])
def _point(image: Image, lut: Any, mode: str | None = None) -> Any:
    if mode is not None or (pixels := pixels_of(image)) is None:
        return NotImplemented
    bands = len(image.mode)
    if callable(lut) and not isinstance(lut, PIL.Image.ImagePointHandler):
        return image.point([lut(level) for level in range(256)] * bands)
    if not isinstance(lut, list) or len(lut) != 256 * bands or lut != lut[:256] * bands:
        return NotImplemented
    table = list(map(round, lut[:256]))
    if min(table) < -(2**31) or max(table) >= 2**31:
        return NotImplemented
    if min(table) < 0 or max(table) > 255:
        table = [min(max(level, 0), 255) for level in table]
    return derived(image, pixels, [_core.MapLevels(table)])


class _Degenerate(Pixels):
    """The pixels that one of Pillow's enhancers blends its image with: its result for factor 0."""

    def __init__(self, original: Pixels, what: _core.Adjustment) -> None:
        super().__init__(original, _adjust(what), original.shape)
        self.original, self.what = original, what


def _probe_enhancer(name: str, image: Image) -> Iterator[Image]:
    enhancer = getattr(sys.modules[_ENHANCE], name)(image)
    yield from (*map(enhancer.enhance, (0.3, 1, 1.9)), enhancer.degenerate, enhancer.image)


def _init_enhancer(name: str, enhancer: Any, image: Any) -> Any:
    if getattr(image, "mode", None) != "RGB" or (pixels := pixels_of(image)) is None:
        return NotImplemented
    enhancer.image = image
    enhancer.degenerate = derived(image, _Degenerate(pixels, _ENHANCERS[name]))
    if name == "Color":
        enhancer.intermediate_mode = "L"
    elif name != "Sharpness":
        enhancer.degenerate.info = {}  # Pillow makes these two from nothing.
    return None


for _name in _ENHANCERS:
    records(f"{_ENHANCE}:{_name}.__init__", probe=functools.partial(_probe_enhancer, _name))(
        functools.partial(_init_enhancer, _name)
    )


def _probe_blend(image: Image) -> Iterator[Image]:
    if (pixels := deferred_pixels(image)) is None:
        black = PIL.Image.new(image.mode, image.size)
        black.info = image.info
    else:
        black = derived(image, _Degenerate(pixels, _core.Adjustment.brightness))
    return (PIL.Image.blend(black, image, alpha) for alpha in (0.3, 0.7, 1.1, 1.9))


@records("PIL.Image:blend", probe=_probe_blend)
def _blend(im1: Image, im2: Image, alpha: float) -> Any:
    base = deferred_pixels(im1)
    if not isinstance(base, _Degenerate) or base.original is not deferred_pixels(im2):
        return NotImplemented
    if not (isinstance(alpha, int | float) and 0 <= alpha <= 1000):
        return NotImplemented
    return derived(im1, base.original, _adjust(base.what, alpha))


def _probe_fit(name: str, image: Image) -> Iterator[Image]:
    for low, span in [(0, 256), (13, 200), (40, 51), (7, 1)]:
        table = [low + level * span // 256 for level in range(256)]
        yield getattr(sys.modules[_OPS], name)(image.point(table * len(image.mode)))


def _fit(name: str, image: Image) -> Any:
    """Records `autocontrast` or `equalize`, if it is called with no options."""
    if (pixels := pixels_of(image)) is None:
        return NotImplemented
    return derived(image, pixels, _adjust(_core.Adjustment[name]))


for _name in ("autocontrast", "equalize"):
    records(f"{_OPS}:{_name}", probe=functools.partial(_probe_fit, _name))(
        functools.partial(_fit, _name)
    )
