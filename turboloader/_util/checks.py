"""Checks arguments, with errors that give the legal range."""

import operator
import os
from collections.abc import Collection, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def integer(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most}, not {number}")
    return number


def extents(name: str, value: Any, least: int) -> tuple[int, ...]:
    """Returns a shape as a tuple. A single number stands for one axis."""
    items = value if isinstance(value, Iterable) else [value]
    return tuple(integer(f"each extent of {name}", item, least) for item in items)


def one_of(name: str, value: T, choices: Collection[Any]) -> T:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def callable_or_none(name: str, value: T) -> T:
    if value is not None and not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}")
    return value


def indices(values: Any, size: int) -> NDArray[np.int64]:
    """Returns valid indices into `size` samples. Negative values count from the end."""
    array = np.asarray(values if hasattr(values, "__array__") else list(values))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"expected a sequence of integer indices, found {array.dtype} of shape {array.shape}"
        )
    outside = (array >= size) | (array < -size)
    if outside.any():
        raise IndexError(f"index {array[outside][0]} is out of range for {size} samples")
    return array.astype(np.int64) % max(size, 1)


def byte_count(name: str, value: Any) -> int:
    is_whole = isinstance(value, float) and value.is_integer()  # People write sizes as 8e9.
    return integer(name, int(value) if is_whole else value)


def is_switched_on(variable: str) -> bool:
    """Reads an environment variable that turns a feature off. Unset, it leaves the feature on."""
    value = os.environ.get(variable, "").strip()
    if value.lower() not in ("", "0", "1", "off", "on", "false", "true"):
        raise ValueError(f"{variable} must be 0 or 1, not {value!r}")
    return value.lower() not in ("0", "off", "false")
