"""Reads arrays of Python objects, which only their own library can decode."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._sources.arrays.chunks import chunk_rows, row_chunk_bytes
from turboloader._sources.arrays.stored import StoredArray
from turboloader._sources.arrays.windowing import Windowing

_CACHE_BYTES = 2**30
_MAX_OBJECTS = 2**24  # This many take about as much memory as max_sample_bytes allows by default.
_epoch_token = object()  # This is part of the key of cached rows, so replacing it invalidates them.


def forget_rows() -> None:
    """Invalidates the cached rows before an epoch, since values may have changed in place."""
    global _epoch_token
    _epoch_token = object()


class ObjectReader:
    """Reads rows or whole arrays of Python objects through the fallback, and caches recent rows."""

    def __init__(self, windowing: Windowing, arrays: Sequence[StoredArray]) -> None:
        self._windowing = windowing
        self._arrays = arrays
        most = _CACHE_BYTES // max(row_chunk_bytes(arrays[0]), 1) if windowing.window else 1
        cached = functools.lru_cache(maxsize=min(max(most, 1), 64))
        self._rows: Callable[[StoredArray, int, object], Any] = cached(_read_rows)

    def _read(self, index: int) -> Any:
        run, corner = self._windowing.find(index)
        array = self._arrays[run.files.start]
        if not corner:
            _check_count(math.prod(array.shape))
            return array.read_in_fallback(())
        chunk, row = divmod(corner[0], chunk_rows(array))
        return self._rows(array, chunk, _epoch_token)[row]

    def as_python(self, index: int) -> Any:
        return _to_python(self._read(index), self._arrays[0].element)

    def for_core(self, first: int, index: int) -> Any:
        """Returns a value as the bytes or the array that the core's `FallbackReader` expects."""
        value, element = self._read(first + index), self._arrays[0].element
        if isinstance(element, np.dtype):
            return np.asarray(value, element.newbyteorder("="), order="C")
        value = _to_python(value, element)
        if not isinstance(value, str | bytes):
            raise _core.BadSample(f"expected a string, found {type(value).__name__}")
        return value.encode(errors="replace") if isinstance(value, str) else value


def _check_count(count: int) -> None:
    if count > _MAX_OBJECTS:
        raise _core.BadSample(f"it is too large: it would take {count:,} Python objects at once")


def _read_rows(array: StoredArray, chunk: int, epoch_token: object) -> Any:
    rows = chunk_rows(array)
    _check_count(min(rows, array.shape[0]) * math.prod(array.shape[1:]))
    return array.read_in_fallback((slice(chunk * rows, (chunk + 1) * rows),))


def _to_python(value: Any, element: object) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        value = value.tolist()
    if isinstance(value, list):
        return [_to_python(item, element) for item in value]
    if element is str and isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise _core.BadSample(f"expected UTF-8 text: {error}") from None
    return value
