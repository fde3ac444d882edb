"""Builds the column that reads one field's samples from its arrays."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.column import Column, ColumnKind
from turboloader._sources.arrays import cf
from turboloader._sources.arrays.objects import ObjectReader
from turboloader._sources.arrays.stored import (
    InFallback,
    InHeap,
    InMemory,
    StoredArray,
    is_string_type,
)
from turboloader._sources.arrays.windowing import FileRun, Windowing
from turboloader._util import tensors


def column_of(windowing: Windowing, arrays: Sequence[StoredArray], reuse: bool = False) -> Column:
    """Returns the column of a field, given the field's array in each file.

    With `reuse`, decoded chunks are cached even if each belongs to one sample.
    """
    first = arrays[0]
    shapes = zip(*map(windowing.sample_shape, arrays), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in shapes)
    if first.holds_objects:
        column = _column_of_objects(windowing, arrays, shape)
    else:
        column = _column_of_items(windowing, arrays, shape, reuse)
    native = column.make is None and not any(
        isinstance(array.storage, InFallback) for array in arrays
    )
    return dataclasses.replace(
        column,
        is_transposed=first.is_transposed,
        chunks=first.chunks,
        codec=first.codec,
        native=native,
    )


def column_in_memory(array: NDArray[Any]) -> Column:
    """Returns the column whose samples are the rows of an array of numbers."""
    array = np.ascontiguousarray(array)
    stored = StoredArray("<memory>", array.shape, array.dtype, InMemory(array))
    return column_of(Windowing.rows([len(array)]), [stored])


def _window_reader(
    windowing: Windowing,
    run: FileRun,
    arrays: Sequence[StoredArray],
    as_string: bool = False,
    reuse: bool = False,
) -> _core.ColumnReader:
    stacked = [arrays[number] for number in run.files]
    return _core.Windowing(
        [array.grid(as_string) for array in stacked],
        windowing.window,
        windowing.stride,
        run.counts,
        run.first_row,
        windowing.single_rows,
        reuse=reuse
        or len(stacked) > 1
        or windowing.shares_chunks(stacked[0], stacked[0].read_chunks)
        or run.first_row > 0,
    )


def _column_of_items(
    windowing: Windowing, arrays: Sequence[StoredArray], shape: tuple[int | None, ...], reuse: bool
) -> Column:
    dtype, stored = arrays[0].result_type, arrays[0].value_type
    as_string = shape == () and dtype.kind in "SV" and dtype.names is None
    values = _chained(
        [_window_reader(windowing, each, arrays, as_string, reuse) for each in windowing.runs]
    )
    if tensors.is_numeric(dtype):
        return Column(values, "numbers", dtype, shape)
    if as_string:
        return Column(values, "bytes", finish=_strip_padding if dtype.kind == "S" else None)
    if dtype.kind == "U":
        values = _core.CodePoints(values, big_endian=not stored.isnative)
    if arrays[0].holds_characters and len(windowing.window) < len(arrays[0].shape):
        encoding = cf.text(arrays[0].attributes, "_Encoding")
        finish = functools.partial(_join_characters, encoding)
        return Column(values, "objects", shape=shape[:-1], finish=finish)
    return Column(values, "objects", dtype, shape, finish=functools.partial(_view_items, stored))


def _column_of_objects(
    windowing: Windowing, arrays: Sequence[StoredArray], shape: tuple[int | None, ...]
) -> Column:
    element, count = arrays[0].element, windowing.starts[-1]
    read = ObjectReader(windowing, arrays)
    if shape != () or element is None:
        return Column(_core.Indices(count), "objects", shape=shape, make=read.as_python)
    readers: list[_core.ColumnReader] = []
    for run, start in zip(windowing.runs, windowing.starts, strict=False):
        array = arrays[run.files.start]
        if isinstance(array.storage, InHeap):
            readers.append(_heap_values(windowing, run, array.storage, array.element))
        else:
            for_core = functools.partial(read.for_core, start)
            readers.append(_core.FallbackReader(math.prod(run.counts), for_core))
    values = _chained(readers)
    if isinstance(element, np.dtype):
        return Column(values, "numbers", element.newbyteorder("="), (None,))
    kind: ColumnKind = "text" if element is str else "bytes"
    return Column(values, kind, finish=bytes.decode if element is str else None)


def _heap_values(
    windowing: Windowing, run: FileRun, heap: InHeap, element: object
) -> _core.ColumnReader:
    references = _window_reader(windowing, run._replace(files=range(1)), [heap.references])
    numbers = element if isinstance(element, np.dtype) else None
    return _core.HeapReader(
        references,
        heap.file.file(),
        *heap.sizes,
        dtype="bytes" if numbers is None else numbers.name,
        big_endian=numbers is not None and not numbers.isnative,
        is_text=element is str,
    )


def _chained(readers: list[_core.ColumnReader]) -> _core.ColumnReader:
    return readers[0] if len(readers) == 1 else _core.Chained(readers)


def _strip_padding(value: bytes) -> bytes:
    return value.rstrip(b"\0")


def _view_items(dtype: np.dtype[Any], raw: Any) -> Any:
    is_string = is_string_type(dtype)
    if is_string:  # Its width may differ from file to file.
        dtype = np.dtype(f"{dtype.str[:2]}{raw.shape[-1] // (4 if dtype.kind == 'U' else 1)}")
    items = raw.view(dtype)[..., 0].astype(dtype.newbyteorder("="), copy=False)
    return items.tolist() if is_string else items


def _join_characters(encoding: str | None, raw: Any) -> Any:
    strings = raw[..., 0].view(f"S{raw.shape[-2]}")[..., 0]
    return (strings if encoding is None else np.char.decode(strings, encoding)).tolist()
