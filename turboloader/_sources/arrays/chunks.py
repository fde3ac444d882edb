"""Works out which samples share a chunk, and how much memory it takes to cache those chunks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader._fields import chunking
from turboloader._sources.arrays.stored import Shape, StoredArray
from turboloader._sources.arrays.windowing import FileRun, Windowing


def chunking_of(
    windowing: Windowing, fields: Sequence[Sequence[StoredArray]]
) -> chunking.Chunking | None:
    """Returns how samples are grouped by chunk, or None if they share no chunks.

    The grouping follows the field with the largest chunks, among the fields that make up at least a
    tenth of a sample.
    """
    if not windowing.window:
        return None
    sizes = [_bytes(arrays[0], windowing.sample_shape(arrays[0])) for arrays in fields]
    chunked = [
        (arrays, size)
        for arrays, size in zip(fields, sizes, strict=True)
        if not arrays[0].outside_chunks
        and any(each.chunks and windowing.shares_chunks(each, each.chunks) for each in arrays)
    ]
    significant = [arrays for arrays, size in chunked if 10 * size >= sum(sizes)]
    if not significant:
        return None
    largest = max(significant, key=lambda arrays: max(map(row_chunk_bytes, arrays)))
    join = 1 + sum(-(-each.shape[0] // chunk_rows(each)) for each in largest) // chunking.MAX_CHUNKS
    rows = join * max(map(chunk_rows, largest)) + windowing.window[0] - 1
    edges = [
        start + _first_windows(windowing, run, largest, join)
        for run, start in zip(windowing.runs, windowing.starts, strict=False)
    ]
    return chunking.Chunking(
        np.unique(np.concatenate([*edges, [windowing.starts[-1]]])),
        bytes=join * max(map(row_chunk_bytes, largest)),
        held_bytes=sum(max(_cached_bytes(x, rows) for x in arrays) for arrays, _ in chunked),
        waste=max(_waste(windowing, each) for each in largest),
    )


def _first_windows(
    windowing: Windowing, run: FileRun, arrays: Sequence[StoredArray], join: int
) -> Any:
    """Returns the number of the first window that starts in each chunk."""
    rows, origin = [], -run.first_row
    for array in (arrays[number] for number in run.files):
        step = join * chunk_rows(array)
        rows.append(np.arange(origin, origin + array.shape[0], step, dtype=np.int64))
        origin += array.shape[0]
    windows = np.clip(-(-np.concatenate(rows) // windowing.stride[0]), 0, run.counts[0])
    return windows * math.prod(run.counts[1:])


def _waste(windowing: Windowing, array: StoredArray) -> float:
    """Returns how many times more is decoded than used, when one sample is read by itself."""
    if array.chunks is None or not array.codec:
        return 1
    axes = zip(array.shape, array.chunks, windowing.window, strict=False)
    return math.prod(max(1, min(extent, chunk) / window) for extent, chunk, window in axes)


def _bytes(array: StoredArray, shape: Shape) -> int:
    """Estimates a size, counting a value of variable length as a short string or a small image."""
    guess = 64 if array.element is str else 16384
    return math.prod(shape) * (guess if array.holds_objects else array.value_type.itemsize)


def chunk_rows(array: StoredArray) -> int:
    return array.chunks[0] if array.chunks else 1


def row_chunk_bytes(array: StoredArray) -> int:
    """Returns the total size of all the chunks that one row touches."""
    sides = zip(array.shape[1:], (array.chunks or array.shape)[1:], strict=True)
    rounded = (-(-extent // max(side, 1)) * side for extent, side in sides)
    return _bytes(array, (chunk_rows(array), *rounded, *array.inner_shape))


def _cached_bytes(array: StoredArray, rows: int) -> int:
    """Returns the most bytes of chunks that this many consecutive rows can touch."""
    whole, rest = divmod(rows, chunk_rows(array))
    return (whole + 2 * bool(rest)) * row_chunk_bytes(array)
