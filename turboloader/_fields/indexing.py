"""Checks the arguments `at` and `select`, which say which rows and parts make a field's sample."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from turboloader._util import checks

At: TypeAlias = int | Sequence[int] | None
_FARTHEST = 2**48


class Slice(NamedTuple):
    """Stands for a slice, which cannot be hashed."""

    start: int | None
    stop: int | None
    step: int | None


Select: TypeAlias = tuple[int | Slice | tuple[int, ...], ...]


def parse_at(at: Any, pad: object = None) -> int | tuple[int, ...] | None:
    """Returns one offset, or a tuple of them. It also checks the pad that goes with them."""
    if isinstance(pad, str) and (pad != "edge" or at is None):
        raise ValueError(f"pad is a number, or 'edge' in a field that has at=, not {pad!r}")
    if at is None:
        return None
    if not isinstance(at, Iterable) or getattr(at, "ndim", 1) == 0:
        return checks.integer("at", at, -_FARTHEST, _FARTHEST)
    if not (offsets := tuple(checks.integer("each of at", x, -_FARTHEST, _FARTHEST) for x in at)):
        raise ValueError("at needs at least one offset")
    return offsets


def parse_select(select: Any) -> Select | None:
    if select is None:
        return None
    return tuple(map(_parse_index, select if isinstance(select, tuple) else (select,))) or None


def _parse_index(index: Any) -> int | Slice | tuple[int, ...]:
    if isinstance(index, slice | Slice):
        bounds = (index.start, index.stop, index.step)
        if index.step == 0:
            raise ValueError("a slice in select cannot have a step of 0")
        return Slice(*(None if each is None else operator.index(each) for each in bounds))
    numbers = np.asarray(index)
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(
            f"select takes an integer, a slice or a list of integers for each axis, not {index!r}"
            + ("; np.flatnonzero makes such a list of a mask" if numbers.dtype == bool else "")
        )
    if numbers.ndim == 1 and (not numbers.size or numbers.min() < 0):
        raise ValueError(
            f"a list in select needs positions from 0 on, not {numbers.tolist()}; pandas gives -1 "
            "for a value that is not there"
        )
    return int(numbers) if numbers.ndim == 0 else tuple(numbers.tolist())


def for_core(select: Select) -> list[Any]:
    return [slice(*index) if isinstance(index, Slice) else index for index in select]


def selected_shape(
    name: str, stored: tuple[int | None, ...], select: Select
) -> tuple[int | None, ...]:
    """Returns the shape that a selection makes, or raises if it reaches beyond the stored one."""
    misfit = ValueError(
        f"select={tuple(for_core(select))} is out of range for {name!r}, whose rows have the shape "
        f"{stored}"
    )
    if len(select) > len(stored):
        raise misfit
    shape: list[int | None] = []
    for index, extent in zip(select, stored, strict=False):
        if isinstance(index, Slice):
            bounds = [each for each in index[:2] if each is not None]
            shape.append(None if extent is None else len(range(extent)[slice(*index)]))
            fits = extent is None or (shape[-1] != 0 and all(abs(x) <= extent for x in bounds))
        elif isinstance(index, int):
            fits = extent is None or -extent <= index < extent
        else:
            shape.append(len(index))
            fits = extent is None or max(index) < extent
        if not fits:
            raise misfit
    return (*shape, *stored[len(select) :])
