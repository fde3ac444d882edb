"""Describes which samples are stored together, and derives a shuffle and a cache size from that."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._util.seeds import derive

MAX_CHUNKS = 2**20  # Sources join neighbours to stay near this, so that tables stay small.

_MIB = 2**20
_LEAST_CACHE = 32 * _MIB
_USUAL_CACHE = 256 * _MIB
_MOST_CACHE = 4096 * _MIB if sys.maxsize > 2**32 else 512 * _MIB


@dataclasses.dataclass(frozen=True)
class Chunking:
    """How a source's samples are grouped into chunks.

    The order of shuffle="chunks" follows from this, so it may depend only on what is stored.
    """

    edges: NDArray[np.int64]  # These are each chunk's first sample, and then the end.
    bytes: int  # This is the decoded size of one chunk of the field that decides the order.
    held_bytes: int  # This adds the size of the other fields.
    waste: float  # A full shuffle decodes this many samples for each one that it delivers.
    # A subset that is not in stored order lists its samples in that order. `edges` counts in them.
    samples: NDArray[np.int64] | None = None

    @property
    def is_wasteful(self) -> bool:
        return self.waste >= 4

    @property
    def window(self) -> int:
        """How many chunks are mixed at a time: 32, unless they are very large or small."""
        size = max(self.bytes, 1)
        return max(4, min(32, 256 * _MIB // size), min(1024, 8 * _MIB // size))

    def select(self, indices: range | NDArray[np.int64]) -> "Chunking":
        """Returns the chunking of a subset."""
        if self.samples is not None:
            indices = np.argsort(self.samples)[indices]
        if isinstance(indices, range):
            order, edges = None, np.clip(self.edges - indices.start, 0, len(indices))
        else:
            order = np.argsort(indices, kind="stable")
            edges = np.searchsorted(indices[order], self.edges)
        return dataclasses.replace(self, edges=np.unique(edges), samples=order)


def cache_bytes(chunking: Chunking | None, shuffle: object, workers: int) -> int:
    """Returns the budget for decoded chunks. It is modest, since reused memory is faster."""
    if chunking is None:
        return _USUAL_CACHE
    if shuffle == "chunks":  # Two windows are in use as one gives way to the next.
        least, chunks = _LEAST_CACHE, 2 * chunking.window + 2
    else:
        least, chunks = _USUAL_CACHE if shuffle else _LEAST_CACHE, workers + 3
    return min(max(least, chunks * chunking.held_bytes), _MOST_CACHE)


def _count_reached(ends: NDArray[np.int64], start: int, places: NDArray[np.int64]) -> Any:
    """Returns `searchsorted(ends, places, "right")`, by a faster division if chunks are equal."""
    sizes = np.diff(ends)
    if len(sizes) and (sizes == sizes[0]).all() and ends[0] - start <= sizes[0]:
        return (places - (ends[0] - sizes[0])) // sizes[0]
    return np.searchsorted(ends, places, "right")


class ChunkShuffle:
    """Shuffles the chunks into a line, and then mixes samples within windows of that line."""

    def __init__(self, chunking: Chunking, key: int) -> None:
        self._chunking = chunking
        self._key = key
        count = len(chunking.edges) - 1
        order = _core.Permutation(count, key).take(np.arange(count))
        self._ends = np.cumsum(np.diff(chunking.edges)[order])
        self._shifts = chunking.edges[order + 1] - self._ends  # These map back to stored order.

    def take(self, run: range, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the samples at these positions of the line, which ascend and lie in `run`."""
        first, last = np.searchsorted(self._ends, [run.start, run.stop - 1], "right").tolist()
        chunks = last - first + 1
        windows = -(-chunks // self._chunking.window)
        indices = np.empty_like(positions)
        done = 0
        while done < len(positions):
            chunk = int(np.searchsorted(self._ends, positions[done], "right")) - first
            window = ((chunk + 1) * windows - 1) // chunks
            low, high = (first + each * chunks // windows for each in (window, window + 1))
            start = max(run.start, int(self._ends[low - 1]) if low else 0)
            stop = min(run.stop, int(self._ends[high - 1]))
            end = int(np.searchsorted(positions, stop))
            mixer = _core.Permutation(stop - start, derive(self._key, "window", start))
            places = start + mixer.take(positions[done:end] - start)
            within = _count_reached(self._ends[low:high], start, places)
            indices[done:end] = places + self._shifts[low:high][within]
            done = end
        samples = self._chunking.samples
        return indices if samples is None else samples[indices]


def chunks_under(
    where: tuple[slice, ...], shape: tuple[int, ...], chunk: tuple[int, ...]
) -> Iterator[tuple[int, ...]]:
    """Yields the grid positions of the chunks that hold this part of an array."""
    spans = []
    for axis, side in enumerate(chunk):
        part = where[axis] if axis < len(where) else slice(None)
        start, stop, _ = part.indices(shape[axis])
        spans.append(range(start // side, -(-stop // side)))
    return itertools.product(*spans)
