"""torchvision's spellings of sizes, paddings and the like, checked and put in one form."""

import enum
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from turboloader import _checks, _core
from turboloader._errors import warn

_MAX_PIXELS = 2**24  # Along one side.


class InterpolationMode(str, enum.Enum):
    """torchvision's enum, Pillow's constants and plain strings serve as well."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"


def plain(value: Any) -> Any:
    """Python numbers and tuples, for NumPy's, torch's, and any list."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return tuple(map(plain, value))
    return value


def _as_tuple(name: str, value: Any, lengths: tuple[int, ...]) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,)
    if len(values) not in lengths:
        raise ValueError(f"{name} must hold {' or '.join(map(str, lengths))} values, not {value!r}")
    return values


def length(name: str, value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return _checks.integer(name, value, 1, _MAX_PIXELS)


def sides(size: Any) -> list[int]:
    """One side, or height and width."""
    return [length("size", side) for side in _as_tuple("size", size, (1, 2))]


def size(value: Any) -> _core.Size:
    given = sides(value)
    return _core.Size(given[-1], given[0])


def margins(padding: Any) -> _core.Margins:
    values = _as_tuple("padding", padding, (1, 2, 4))
    checked = [_checks.integer("padding", value, -_MAX_PIXELS, _MAX_PIXELS) for value in values]
    return _core.Margins(*(checked * 4)[:4])


def numbers(name: str, value: Any) -> list[float]:
    values = value if isinstance(value, tuple) else (value,)
    if not values or not all(isinstance(each, int | float) for each in values):
        raise TypeError(f"{name} must be a number or a sequence of numbers, not {value!r}")
    if not all(abs(each) <= float(np.finfo(np.float32).max) for each in values):
        raise ValueError(f"{name} must be finite, not {value!r}")
    return [float(each) for each in values]


def bounds(name: str, value: Any, positive: bool) -> tuple[float, float]:
    low, high = numbers(name, _as_tuple(name, value, (2,)))
    if not (math.ulp(0) if positive else 0) <= low <= high or high == 0:
        raise ValueError(f"{name} must be (low, high), positive and in order, not {value!r}")
    return low, high


def border(fill: Any, padding_mode: str) -> _core.Border:
    mode = _core.PadMode[_checks.one_of("padding_mode", padding_mode, _core.PadMode.__members__)]
    constant = fill is not None and mode is _core.PadMode.constant
    return _core.Border(mode, _core.PerChannel(numbers("fill", fill) if constant else [0]))


def interpolation(value: Any) -> _core.Interpolation:
    name = getattr(value, "value", value)
    if isinstance(name, int):
        name = {0: "nearest", 2: "bilinear", 3: "bicubic"}.get(name, value)
    _checks.one_of("interpolation", name, [mode.value for mode in InterpolationMode])
    return _core.Interpolation[name.removesuffix("-exact")]  # Pillow has only the exact kind.


def check_antialias(antialias: bool | None) -> None:
    if antialias is not None and not antialias:
        warn("antialias=False has no effect: resizing is always antialiased, as it is in Pillow")
