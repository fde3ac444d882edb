"""Has the core run Pillow's Gaussian and box blurs."""

import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL.Image import Image

from turboloader import _core
from turboloader._workers.deferred.images import derived, pixels_of
from turboloader._workers.deferred.recorders.base import records

_FILTER = "PIL.ImageFilter"
_GAUSSIAN_PASSES = 3
_MAX_RADIUS = 120  # The core's boxes reach a little further.


def _box_radius(sigma: float) -> float:
    """Returns the radius of a box whose passes together have this deviation.

    The formula is from Gwosdek and others, "Theoretical foundations of Gaussian convolution by
    extended box filtering". Pillow works it out in single precision.
    """
    one, two, three, six = np.array([1, 2, 3, 6], np.float32)
    variance = np.float32(sigma) * np.float32(sigma) / np.float32(_GAUSSIAN_PASSES)
    length = float(np.float32(math.sqrt(12 * float(variance) + 1)))
    whole = np.float32((length - 1) // 2)
    part = (two * whole + one) * (whole * (whole + one) - three * variance)
    return float(whole + part / (six * (variance - (whole + one) * (whole + one))))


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
    x, y = map(_box_radius, radii) if is_gaussian else radii
    blurred = _core.box_blur(pixels.interleaved(), x, y, _GAUSSIAN_PASSES if is_gaussian else 1)
    return derived(image, pixels.replaced_by(blurred))
