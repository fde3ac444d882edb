"""Checks sizes, paddings and other arguments in torchvision's spellings, and normalises them."""

import enum
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from turboloader import _core
from turboloader._util import checks

_MAX_PIXELS = 2**24  # This is the limit for one side of an image.

Fill: TypeAlias = float | Sequence[float] | Mapping[Any, float | Sequence[float] | None] | None


class InterpolationMode(str, enum.Enum):
    """How pixels are resampled. torchvision's enum, Pillow's constants and strings work too.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Resize(256, T.InterpolationMode.BICUBIC)
        ```
    """

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


@dataclass(frozen=True)
class Fills:
    """The fills for images and for masks, when `fill` was given as a dict."""

    image: Any
    mask: Any

    def __repr__(self) -> str:
        return repr(vars(self))


def plain(value: Any) -> Any:
    """Converts NumPy's and torch's values, and any list, to Python numbers and tuples."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return tuple(map(plain, value))
    return value


def plain_fill(fill: Any) -> Any:
    """Converts a fill. A dict's keys are names, or types of ours, torchvision's or Pillow's."""
    if not isinstance(fill, Mapping):
        return plain(fill)
    by_name = {str(getattr(key, "__name__", key)).lower(): plain(x) for key, x in fill.items()}
    for name in by_name:
        checks.one_of("each key of fill", name, ["image", "mask", "others", "tensor"])
    others = by_name.get("others")
    return Fills(by_name.get("image", by_name.get("tensor", others)), by_name.get("mask", others))


def as_tuple(name: str, value: Any, lengths: tuple[int, ...]) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in lengths:
        raise ValueError(f"{name} must hold {' or '.join(map(str, lengths))} values, not {value!r}")
    return values


def length(name: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return checks.integer(name, value, 1, _MAX_PIXELS)


def sides(size: Any, name: str = "size") -> list[int]:
    """Returns one side, or the height and the width."""
    return [length(name, side) for side in as_tuple(name, size, (1, 2))]


def size(value: Any) -> _core.Size:
    given = sides(value)
    return _core.Size(given[-1], given[0])


def margins(padding: Any) -> _core.Margins:
    values = as_tuple("padding", padding, (1, 2, 4))
    checked = [checks.integer("padding", value, -_MAX_PIXELS, _MAX_PIXELS) for value in values]
    return _core.Margins(*(checked * 4)[:4])


def numbers(name: str, value: Any) -> list[float]:
    values = value if isinstance(value, tuple) else (value,)
    if not values or not all(isinstance(each, int | float) for each in values):
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}")
    if not all(abs(each) <= float(np.finfo(np.float32).max) for each in values):
        raise ValueError(f"{name} must be finite, not {value!r}")
    return [float(each) for each in values]


def number(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not least <= value <= most:
        limits = f"between {least:g} and {most:g}" if most < math.inf else f"at least {least:g}"
        raise ValueError(f"{name} must be {limits}, not {value!r}")
    return numbers(name, value)[0]


def probability(p: Any) -> float:
    return number("p", p, 0, 1)


def pair(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    first, second = (number(name, each, least, most) for each in as_tuple(name, value, (2,)))
    return first, second


def interval(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    low, high = pair(name, value, least, most)
    if low > high:
        raise ValueError(f"{name} must be (low, high), in order, not {value!r}")
    return low, high


def bounds(name: str, value: Any, positive: bool) -> tuple[float, float]:
    low, high = numbers(name, as_tuple(name, value, (2,)))
    if not (math.ulp(0) if positive else 0) <= low <= high or high == 0:
        raise ValueError(f"{name} must be (low, high), positive and in order, not {value!r}")
    return low, high


def _mask_fill(fill: Any) -> list[float]:
    """Returns the distinct values of a mask's fill. More than one means a colour, not a class."""
    own = fill.mask if isinstance(fill, Fills) else fill
    return list({0.0} if own is None else set(numbers("fill", own)))


def border(fill: Any, padding_mode: str = "constant") -> _core.Border:
    mode = _core.PadMode[checks.one_of("padding_mode", padding_mode, _core.PadMode.__members__)]
    fill = fill if mode is _core.PadMode.constant else None
    own = fill.image if isinstance(fill, Fills) else fill
    colour = _core.PerChannel([0] if own is None else numbers("fill", own))
    return _core.Border(mode, colour, _mask_fill(fill)[0])


def mask_fill_fits(fill: Any, dtype: str | None) -> bool:
    """Returns whether a mask's type holds its fill, and raises if not even int64 would.

    An unknown type is sure to hold only what uint8 does.
    """
    value, *more = _mask_fill(fill)
    stored = np.dtype(dtype or "uint8")
    if more or not (stored.kind == "f" or (value.is_integer() and abs(value) < 2**53)):
        raise ValueError(
            f"fill={fill!r} is no class number; give the mask its own, as in "
            "fill={'image': 0, 'mask': 255}"
        )
    with np.errstate(all="ignore"):
        return bool(stored.kind == "f" or np.array(value).astype(stored) == value)


def interpolation(value: Any) -> _core.Interpolation:
    name = getattr(value, "value", value)
    if isinstance(name, int):
        by_number = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # Pillow's.
        name = dict(enumerate(by_number)).get(name, value)
    checks.one_of("interpolation", name, [mode.value for mode in InterpolationMode])
    return _core.Interpolation[name.removesuffix("-exact")]  # Pillow has only the exact kind.


def warp_interpolation(value: Any) -> _core.Interpolation:
    if (found := interpolation(value)).name not in ("nearest", "bilinear", "bicubic"):
        raise ValueError(
            f"{found.name} is for resizing; interpolation here is nearest, bilinear or bicubic"
        )
    return found


def check_antialias(antialias: bool | None, mode: Any) -> None:
    """Refuses to leave out antialiasing, where that would change the result."""
    if not antialias and interpolation(mode) is not _core.Interpolation.nearest:
        raise ValueError(
            f"antialias={antialias} is not supported: resizing is always antialiased, as it is in "
            "Pillow. Leave the argument out, or use torchvision's step on a tensor"
        )
