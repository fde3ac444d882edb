"""The chunks that a cut's samples share: their order, and what it takes to hold them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader._fields import chunking
from turboloader._sources.arrays.stored import Shape, StoredArray
from turboloader._sources.arrays.windowing import Segment, Windowing


def chunking_of(
    cut: Windowing, fields: Sequence[Sequence[StoredArray]]
) -> chunking.Chunking | None:
    """By the field with the largest chunks, among those that are a fair part of a sample."""
    if not cut.window:
        return None
    sizes = [_bytes(arrays[0], cut.sample_shape(arrays[0])) for arrays in fields]
    chunked = [
        (arrays, size)
        for arrays, size in zip(fields, sizes, strict=True)
        if not arrays[0].outside_chunks
        and any(each.chunks and cut.shares_chunks(each, each.chunks) for each in arrays)
    ]
    fair = [arrays for arrays, size in chunked if 10 * size >= sum(sizes)]
    if not fair:
        return None
    lead = max(fair, key=lambda arrays: max(map(slab_bytes, arrays)))
    join = 1 + sum(-(-each.shape[0] // chunk_rows(each)) for each in lead) // chunking.MAX_CHUNKS
    rows = join * max(map(chunk_rows, lead)) + cut.window[0] - 1
    edges = [
        start + _first_windows(cut, segment, lead, join)
        for segment, start in zip(cut.segments, cut.starts, strict=False)
    ]
    return chunking.Chunking(
        np.unique(np.concatenate([*edges, [cut.starts[-1]]])),
        bytes=join * max(map(slab_bytes, lead)),
        held_bytes=sum(max(_held_bytes(x, rows) for x in arrays) for arrays, _ in chunked),
        waste=max(_waste(cut, each) for each in lead),
    )


def _first_windows(
    cut: Windowing, segment: Segment, arrays: Sequence[StoredArray], join: int
) -> Any:
    """The first window to start in each chunk."""
    rows, origin = [], -segment.first_row
    for array in (arrays[number] for number in segment.files):
        step = join * chunk_rows(array)
        rows.append(np.arange(origin, origin + array.shape[0], step, dtype=np.int64))
        origin += array.shape[0]
    windows = np.clip(-(-np.concatenate(rows) // cut.stride[0]), 0, segment.counts[0])
    return windows * math.prod(segment.counts[1:])


def _waste(cut: Windowing, array: StoredArray) -> float:
    if array.chunks is None or not array.codec:
        return 1
    axes = zip(array.shape, array.chunks, cut.window, strict=False)
    return math.prod(max(1, min(extent, chunk) / window) for extent, chunk, window in axes)


def _bytes(array: StoredArray, shape: Shape) -> int:
    """A value of variable length is taken for a short string, or else for a small image."""
    guess = 64 if array.element is str else 16384
    return math.prod(shape) * (guess if array.holds_objects else array.value_type.itemsize)


def chunk_rows(array: StoredArray) -> int:
    return array.chunks[0] if array.chunks else 1


def slab_bytes(array: StoredArray) -> int:
    """Of all the chunks that a row touches."""
    sides = zip(array.shape[1:], (array.chunks or array.shape)[1:], strict=True)
    rounded = (-(-extent // max(side, 1)) * side for extent, side in sides)
    return _bytes(array, (chunk_rows(array), *rounded, *array.inner_shape))


def _held_bytes(array: StoredArray, rows: int) -> int:
    slabs, rest = divmod(rows, chunk_rows(array))
    return (slabs + 2 * bool(rest)) * slab_bytes(array)
