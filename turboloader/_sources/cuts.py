"""How arrays are cut into samples, and the feeds and chunks that follow from that."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from turboloader import _chunking, _core, _tensors
from turboloader._sources.feed import Feed, Kind
from turboloader._sources.stored import InHeap, InLibrary, Shape, StoredArray


class Segment(NamedTuple):
    """Files that are stacked along their first axis, and cut as one array."""

    files: range
    first_row: int
    counts: Shape  # Of windows, along each axis.


@dataclasses.dataclass(frozen=True)
class Cut:
    """Windows over the leading axes. With no axes, each file is one sample."""

    segments: Sequence[Segment]
    window: Shape
    stride: Shape
    single_rows: bool = False  # The samples lack the first axis.

    @classmethod
    def rows(cls, lengths: Sequence[int]) -> "Cut":
        segments = [Segment(range(n, n + 1), 0, (length,)) for n, length in enumerate(lengths)]
        return cls(segments, (1,), (1,), single_rows=True)

    @classmethod
    def wholes(cls, count: int) -> "Cut":
        return cls([Segment(range(n, n + 1), 0, ()) for n in range(count)], (), ())

    @functools.cached_property
    def starts(self) -> list[int]:
        """Each segment's first sample, and then the end."""
        return [0, *itertools.accumulate(math.prod(each.counts) for each in self.segments)]

    def find(self, index: int) -> tuple[Segment, Shape]:
        """A sample's segment, and its first item there."""
        number = bisect.bisect_right(self.starts, index) - 1
        segment, rest = self.segments[number], index - self.starts[number]
        corner: list[int] = []
        for count, stride in zip(segment.counts[::-1], self.stride[::-1], strict=True):
            rest, step = divmod(rest, count)
            corner.insert(0, step * stride)
        return segment, (corner[0] + segment.first_row, *corner[1:]) if corner else ()

    def sample_shape(self, array: StoredArray) -> Shape:
        shape = (*self.window, *array.shape[len(self.window) :], *array.inner_shape)
        return shape[self.single_rows :]

    def shares_chunks(self, array: StoredArray, chunks: Shape) -> bool:
        axes = zip(array.shape, chunks, self.window, self.stride, strict=False)
        return any(
            extent > window and (stride % chunk or stride < window)
            for extent, chunk, window, stride in axes
        )

    def feed(self, arrays: Sequence[StoredArray], unpack: bool) -> Feed:
        """Of one field, which has an array in each file."""
        first = arrays[0]
        shapes = zip(*map(self.sample_shape, arrays), strict=True)
        shape = tuple(each[0] if len(set(each)) == 1 else None for each in shapes)
        if first.holds_objects:
            feed = self._feed_of_objects(arrays, shape)
        else:
            feed = self._feed_of_items(arrays, unpack, shape)
        native = feed.make is None and not any(
            isinstance(array.storage, InLibrary) for array in arrays
        )
        return dataclasses.replace(feed, chunks=first.chunks, codec=first.codec, native=native)

    def _tiling(
        self, segment: Segment, arrays: Sequence[StoredArray], unpack: bool, as_string: bool = False
    ) -> _core.Values:
        stacked = [arrays[number] for number in segment.files]
        return _core.Tiling(
            [array.grid(unpack, as_string) for array in stacked],
            self.window,
            self.stride,
            segment.counts,
            segment.first_row,
            self.single_rows,
            reuse=len(stacked) > 1
            or self.shares_chunks(stacked[0], stacked[0].read_chunks)
            or segment.first_row > 0,
        )

    def _feed_of_items(
        self, arrays: Sequence[StoredArray], unpack: bool, shape: tuple[int | None, ...]
    ) -> Feed:
        dtype, stored = arrays[0].result_type(unpack), arrays[0].value_type
        as_string = shape == () and dtype.kind in "SV" and dtype.names is None
        values = _chained([self._tiling(each, arrays, unpack, as_string) for each in self.segments])
        if _tensors.is_numeric(dtype):
            return Feed(values, "numbers", dtype, shape)
        if as_string:
            return Feed(values, "bytes", finish=_strip_padding if dtype.kind == "S" else None)
        return Feed(values, "objects", dtype, shape, finish=functools.partial(_view_items, stored))

    def _feed_of_objects(
        self, arrays: Sequence[StoredArray], shape: tuple[int | None, ...]
    ) -> Feed:
        element, count = arrays[0].element, self.starts[-1]
        read = _ObjectReader(self, arrays)
        if shape != () or element is None:
            return Feed(_core.Indices(count), "objects", shape=shape, make=read.as_python)
        parts: list[_core.Values] = []
        for segment, start in zip(self.segments, self.starts, strict=False):
            array = arrays[segment.files.start]
            if isinstance(array.storage, InHeap):
                parts.append(self._heap_values(segment, array.storage, array.element))
            else:
                for_core = functools.partial(read.for_core, start)
                parts.append(_core.ForeignValues(math.prod(segment.counts), for_core))
        values = _chained(parts)
        if isinstance(element, np.dtype):
            return Feed(values, "numbers", element.newbyteorder("="), (None,))
        kind: Kind = "text" if element is str else "bytes"
        return Feed(values, kind, finish=bytes.decode if element is str else None)

    def _heap_values(self, segment: Segment, heap: InHeap, element: object) -> _core.Values:
        references = self._tiling(segment._replace(files=range(1)), [heap.references], False)
        numbers = element if isinstance(element, np.dtype) else None
        return _core.HeapValues(
            references,
            heap.file.file(),
            *heap.sizes,
            dtype="bytes" if numbers is None else numbers.name,
            big_endian=numbers is not None and not numbers.isnative,
            is_text=element is str,
        )

    def chunking(self, fields: Sequence[Sequence[StoredArray]]) -> _chunking.Chunking | None:
        """By the field with the largest chunks, among those that are a fair part of a sample."""
        if not self.window:
            return None
        sizes = [_bytes(arrays[0], self.sample_shape(arrays[0])) for arrays in fields]
        chunked = [
            (arrays, size)
            for arrays, size in zip(fields, sizes, strict=True)
            if not arrays[0].outside_chunks
            and any(each.chunks and self.shares_chunks(each, each.chunks) for each in arrays)
        ]
        fair = [arrays for arrays, size in chunked if 10 * size >= sum(sizes)]
        if not fair:
            return None
        lead = max(fair, key=lambda arrays: max(map(_slab_bytes, arrays)))
        join = (
            1 + sum(-(-each.shape[0] // _chunk_rows(each)) for each in lead) // _chunking.MAX_CHUNKS
        )
        rows = join * max(map(_chunk_rows, lead)) + self.window[0] - 1
        edges = [
            start + self._first_windows(segment, lead, join)
            for segment, start in zip(self.segments, self.starts, strict=False)
        ]
        return _chunking.Chunking(
            np.unique(np.concatenate([*edges, [self.starts[-1]]])),
            bytes=join * max(map(_slab_bytes, lead)),
            held_bytes=sum(max(_held_bytes(x, rows) for x in arrays) for arrays, _ in chunked),
            waste=max(map(self._waste, lead)),
        )

    def _first_windows(self, segment: Segment, arrays: Sequence[StoredArray], join: int) -> Any:
        """The first window to start in each chunk."""
        rows, origin = [], -segment.first_row
        for array in (arrays[number] for number in segment.files):
            step = join * _chunk_rows(array)
            rows.append(np.arange(origin, origin + array.shape[0], step, dtype=np.int64))
            origin += array.shape[0]
        windows = np.clip(-(-np.concatenate(rows) // self.stride[0]), 0, segment.counts[0])
        return windows * math.prod(segment.counts[1:])

    def _waste(self, array: StoredArray) -> float:
        if array.chunks is None or not array.codec:
            return 1
        axes = zip(array.shape, array.chunks, self.window, strict=False)
        return math.prod(max(1, min(extent, chunk) / window) for extent, chunk, window in axes)


def _chained(parts: list[_core.Values]) -> _core.Values:
    return parts[0] if len(parts) == 1 else _core.Chained(parts)


def _bytes(array: StoredArray, shape: Shape) -> int:
    """A value of variable length is taken for a short string, or else for a small image."""
    guess = 64 if array.element is str else 16384
    return math.prod(shape) * (guess if array.holds_objects else array.value_type.itemsize)


def _chunk_rows(array: StoredArray) -> int:
    return array.chunks[0] if array.chunks else 1


def _slab_bytes(array: StoredArray) -> int:
    """Of all the chunks that a row touches."""
    sides = zip(array.shape[1:], (array.chunks or array.shape)[1:], strict=True)
    rounded = (-(-extent // max(side, 1)) * side for extent, side in sides)
    return _bytes(array, (_chunk_rows(array), *rounded, *array.inner_shape))


def _held_bytes(array: StoredArray, rows: int) -> int:
    slabs, rest = divmod(rows, _chunk_rows(array))
    return (slabs + 2 * bool(rest)) * _slab_bytes(array)


def _strip_padding(value: bytes) -> bytes:
    return value.rstrip(b"\0")


def _view_items(dtype: np.dtype[Any], raw: Any) -> Any:
    items = raw.view(dtype)[..., 0].astype(dtype.newbyteorder("="), copy=False)
    return items.tolist() if dtype.kind in "SUV" and dtype.names is None else items


class _ObjectReader:
    """Rows or whole arrays of Python objects, through their library."""

    def __init__(self, cut: Cut, arrays: Sequence[StoredArray]) -> None:
        self._cut = cut
        self._arrays = arrays
        self._rows: Callable[[StoredArray, int], Any] = functools.lru_cache(maxsize=64)(_read_rows)

    def _read(self, index: int) -> Any:
        segment, corner = self._cut.find(index)
        array = self._arrays[segment.files.start]
        if not corner:
            return array.read_in_library(())
        chunk, row = divmod(corner[0], _chunk_rows(array))
        return self._rows(array, chunk)[row]

    def as_python(self, index: int) -> Any:
        return _to_python(self._read(index), self._arrays[0].element)

    def for_core(self, first: int, index: int) -> Any:
        value, element = self._read(first + index), self._arrays[0].element
        if isinstance(element, np.dtype):
            return np.asarray(value, element.newbyteorder("="), order="C")
        value = _to_python(value, element)
        if not isinstance(value, str | bytes):
            raise _core.BadSample(f"expected a string, found {type(value).__name__}")
        return value.encode(errors="replace") if isinstance(value, str) else value


def _read_rows(array: StoredArray, chunk: int) -> Any:
    rows = _chunk_rows(array)
    return array.read_in_library((slice(chunk * rows, (chunk + 1) * rows),))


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
