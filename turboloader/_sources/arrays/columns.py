"""The feed of one field of a cut."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.column import Column, ColumnKind
from turboloader._sources.arrays import cf
from turboloader._sources.arrays.objects import ObjectReader
from turboloader._sources.arrays.stored import InHeap, InLibrary, StoredArray, is_string_type
from turboloader._sources.arrays.windowing import Segment, Windowing
from turboloader._util import tensors


def column_of(cut: Windowing, arrays: Sequence[StoredArray]) -> Column:
    """Of one field, which has an array in each file."""
    first = arrays[0]
    shapes = zip(*map(cut.sample_shape, arrays), strict=True)
    shape = tuple(each[0] if len(set(each)) == 1 else None for each in shapes)
    if first.holds_objects:
        feed = _feed_of_objects(cut, arrays, shape)
    else:
        feed = _feed_of_items(cut, arrays, shape)
    native = feed.make is None and not any(isinstance(array.storage, InLibrary) for array in arrays)
    return dataclasses.replace(
        feed,
        is_transposed=first.is_transposed,
        chunks=first.chunks,
        codec=first.codec,
        native=native,
    )


def _tiling(
    cut: Windowing, segment: Segment, arrays: Sequence[StoredArray], as_string: bool = False
) -> _core.ColumnReader:
    stacked = [arrays[number] for number in segment.files]
    return _core.Windowing(
        [array.grid(as_string) for array in stacked],
        cut.window,
        cut.stride,
        segment.counts,
        segment.first_row,
        cut.single_rows,
        reuse=len(stacked) > 1
        or cut.shares_chunks(stacked[0], stacked[0].read_chunks)
        or segment.first_row > 0,
    )


def _feed_of_items(
    cut: Windowing, arrays: Sequence[StoredArray], shape: tuple[int | None, ...]
) -> Column:
    dtype, stored = arrays[0].result_type, arrays[0].value_type
    as_string = shape == () and dtype.kind in "SV" and dtype.names is None
    values = _chained([_tiling(cut, each, arrays, as_string) for each in cut.segments])
    if tensors.is_numeric(dtype):
        return Column(values, "numbers", dtype, shape)
    if as_string:
        return Column(values, "bytes", finish=_strip_padding if dtype.kind == "S" else None)
    if dtype.kind == "U":
        values = _core.CodePoints(values, big_endian=not stored.isnative)
    if arrays[0].holds_characters and len(cut.window) < len(arrays[0].shape):
        encoding = cf.text(arrays[0].attributes, "_Encoding")
        finish = functools.partial(_join_characters, encoding)
        return Column(values, "objects", shape=shape[:-1], finish=finish)
    return Column(values, "objects", dtype, shape, finish=functools.partial(_view_items, stored))


def _feed_of_objects(
    cut: Windowing, arrays: Sequence[StoredArray], shape: tuple[int | None, ...]
) -> Column:
    element, count = arrays[0].element, cut.starts[-1]
    read = ObjectReader(cut, arrays)
    if shape != () or element is None:
        return Column(_core.Indices(count), "objects", shape=shape, make=read.as_python)
    parts: list[_core.ColumnReader] = []
    for segment, start in zip(cut.segments, cut.starts, strict=False):
        array = arrays[segment.files.start]
        if isinstance(array.storage, InHeap):
            parts.append(_heap_values(cut, segment, array.storage, array.element))
        else:
            for_core = functools.partial(read.for_core, start)
            parts.append(_core.FallbackReader(math.prod(segment.counts), for_core))
    values = _chained(parts)
    if isinstance(element, np.dtype):
        return Column(values, "numbers", element.newbyteorder("="), (None,))
    kind: ColumnKind = "text" if element is str else "bytes"
    return Column(values, kind, finish=bytes.decode if element is str else None)


def _heap_values(
    cut: Windowing, segment: Segment, heap: InHeap, element: object
) -> _core.ColumnReader:
    references = _tiling(cut, segment._replace(files=range(1)), [heap.references])
    numbers = element if isinstance(element, np.dtype) else None
    return _core.HeapReader(
        references,
        heap.file.file(),
        *heap.sizes,
        dtype="bytes" if numbers is None else numbers.name,
        big_endian=numbers is not None and not numbers.isnative,
        is_text=element is str,
    )


def _chained(parts: list[_core.ColumnReader]) -> _core.ColumnReader:
    return parts[0] if len(parts) == 1 else _core.Chained(parts)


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
