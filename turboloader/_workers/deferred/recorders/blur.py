"""Has the core run Pillow's Gaussian and box blurs."""

import sys
from collections.abc import Iterator
from typing import Any

from PIL.Image import Image

from turboloader import _core
from turboloader._workers.deferred.images import derived, pixels_of
from turboloader._workers.deferred.recorders.base import records

_FILTER = "PIL.ImageFilter"
_MAX_RADIUS = 120  # The core's boxes reach a little further.


def _probe(image: Image) -> Iterator[Image]:
    for radius in (0.1, 0.77, 1.5, 1.93, (4.2, 0), 31):
        yield image.filter(sys.modules[_FILTER].GaussianBlur(radius))
        yield image.filter(sys.modules[_FILTER].BoxBlur(radius))


@records(
    "PIL.Image:Image.filter",
    probe=_probe,
    skips=[f"{_FILTER}:GaussianBlur.filter", f"{_FILTER}:BoxBlur.filter"],
)
def _filter(image: Image, filter: Any) -> Any:
    is_gaussian = type(filter) is sys.modules[_FILTER].GaussianBlur
    if not (is_gaussian or type(filter) is sys.modules[_FILTER].BoxBlur):
        return NotImplemented
    radii = filter.radius if isinstance(filter.radius, tuple) else (filter.radius,) * 2
    if len(radii) != 2 or not all(
        isinstance(x, int | float) and 0 <= x <= _MAX_RADIUS for x in radii
    ):
        return NotImplemented
    if (pixels := pixels_of(image, adopt=True)) is None:
        return NotImplemented
    blur = _core.gaussian_blur if is_gaussian else _core.box_blur
    return derived(image, pixels.replaced_by(blur(pixels.interleaved(), radii[0], radii[1])))
