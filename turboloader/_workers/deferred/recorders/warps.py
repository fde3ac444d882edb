"""Records `Image.transform`, and with it rotations, shears and changes of perspective."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

from PIL.Image import Image, Resampling, Transform

from turboloader import _core
from turboloader._workers.deferred.images import can_be_deferred, derived, is_large, pixels_of
from turboloader._workers.deferred.recorders.base import records
from turboloader._workers.deferred.recorders.geometry import FILTERS, border_of

_FILTERS = (Resampling.NEAREST, Resampling.BILINEAR, Resampling.BICUBIC)
_FARTHEST = 32000  # Beyond 2**15, Pillow finds the nearest pixel with other arithmetic.


def _probe(image: Image) -> Iterator[Image]:
    # Round numbers put many results on the edge between two levels, where any difference shows.
    shear, zoom = (1, 0.3, -2, 0.1, 1, 0), (0.7, 0, 0.1, 0, 1.2, -3)
    for resample in _FILTERS:
        yield image.rotate(31, resample, expand=True, fillcolor="orange")
        yield image.transform((40, 30), Transform.PERSPECTIVE, (*shear, 0.01, 0.002), resample)
        yield from (image.transform((40, 30), Transform.AFFINE, x, resample) for x in (shear, zoom))


@records("PIL.Image:Image.transform", probe=_probe)
def _transform(
    image: Image,
    size: Sequence[int],
    method: Any,
    data: Any = None,
    resample: Any = Resampling.NEAREST,
    fill: int = 1,
    fillcolor: Any = None,
) -> Any:
    if not (isinstance(method, int) and isinstance(resample, int) and resample in _FILTERS):
        return NotImplemented
    if not (isinstance(size, tuple | list) and len(size) == 2 and isinstance(data, tuple | list)):
        return NotImplemented
    if method == Transform.AFFINE:
        matrix = [*data[:6], 0, 0]
    elif method == Transform.PERSPECTIVE and resample != Resampling.NEAREST:
        matrix = [*data[:8]]
    else:
        return NotImplemented
    width, height = new = operator.index(size[0]), operator.index(size[1])
    if len(matrix) != 8 or not can_be_deferred(new) or max(new) >= _FARTHEST:
        return NotImplemented
    rows = matrix[:3], matrix[3:6], [*matrix[6:], 1]
    if not all(abs(x) * width + abs(y) * height + abs(c) < _FARTHEST for x, y, c in rows):
        return NotImplemented
    is_costly = resample != Resampling.NEAREST and is_large(new)
    if (pixels := pixels_of(image, adopt=is_costly)) is None:
        return NotImplemented
    border = border_of(image.mode, 0 if fillcolor is None else fillcolor)
    warp = _core.ExactWarp(matrix, _core.Size(*new), FILTERS[Resampling(resample)], border)
    return derived(image, pixels, [warp], size=new)
