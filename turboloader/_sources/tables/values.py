"""Turns a column of Arrow values into the core's reader for it, with little copying."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.column import Column, ColumnKind, Shape
from turboloader._io.filesystem import Snapshot
from turboloader._sources.arrays.columns import column_in_memory

_MOST_COPIED_BYTES = 2**28
_SMALL_ROW_BYTES = 64  # A table of where such rows are would be nearly as large as they.
NULL = "it is null"


class MappedFile(NamedTuple):
    """A file that pyarrow has mapped. We read it with `pread`, which survives its truncation."""

    address: int
    snapshot: Snapshot


class Layout(NamedTuple):
    """Says what the values of a column are, once each is taken as a run of bytes."""

    kind: ColumnKind
    dtype: np.dtype[Any] | None = None
    shape: Shape = ()  # Only its first extent may be None.

    def column(self, runs: _core.ColumnReader) -> Column:
        if self.dtype is None:
            return Column(runs, self.kind, finish=bytes.decode if self.kind == "text" else None)
        wanted = [-1 if extent is None else extent for extent in self.shape]
        numbers = _core.Converted(runs, self.dtype.name, False, wanted)
        return Column(numbers, "numbers", self.dtype, self.shape)


class Runs(NamedTuple):
    """The values of some rows, as runs of one buffer."""

    data: NDArray[np.uint8]
    bounds: NDArray[np.int64]  # A row's bytes go from its bound to the next.
    is_null: NDArray[np.bool_]
    lengths: list[set[int]]  # Each level of lists has these lengths.


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(kind: Any) -> bool:
    is_fixed = pa.types.is_fixed_size_binary(kind)
    return is_fixed or kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        not pa.types.is_map(kind)
    )


def plain_type(kind: Any) -> Any:
    """Returns the type that an extension type or a dictionary stands for."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if pa.types.is_dictionary(kind) else kind


def plain(array: Any) -> Any:
    """Returns a piece of a column in its plain type, and with offsets if it is text or bytes."""
    if isinstance(array.type, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    if array.type == pa.string_view():
        return array.cast(pa.large_string())
    is_other_bytes = is_bytes(array.type) and array.type != pa.binary()
    return array.cast(pa.large_binary()) if is_other_bytes else array


def _innermost(kind: Any) -> Any:
    kind = plain_type(kind)
    return _innermost(kind.value_type) if _is_list(kind) else kind


def number_type(kind: Any) -> np.dtype[Any] | None:
    """Returns the type of numbers, or of those in lists."""
    inner = _innermost(kind)
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return np.dtype(inner.to_pandas_dtype()) if any(test(inner) for test in tests) else None


def _nulls(array: Any) -> NDArray[np.bool_]:
    return np.asarray(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def runs_of(array: Any) -> Runs:
    """Takes text, bytes or numbers. A null float is NaN, and any other null makes its row null."""
    array = plain(array)
    is_null = _nulls(array)
    if is_text(array.type) or is_bytes(array.type):
        _, offsets, data = array.buffers()
        is_large = array.type in (pa.large_string(), pa.large_binary())
        starts = np.frombuffer(offsets, np.int64 if is_large else np.int32)[array.offset :]
        run = np.frombuffer(data or b"", np.uint8)
        return Runs(run, starts[: len(array) + 1].astype(np.int64), is_null, [])

    bounds, lengths = np.arange(len(array) + 1), []
    is_null = np.zeros(len(array), bool)
    while True:
        if array.null_count and not pa.types.is_floating(array.type):
            nulls_before = np.append(0, np.cumsum(_nulls(array)))
            is_null |= np.diff(nulls_before[bounds]) > 0
        if not _is_list(array.type):
            break
        counts = pc.list_value_length(array)
        lengths.append(set(pc.unique(counts).drop_null().to_pylist()))
        bounds = np.append(0, np.cumsum(counts.fill_null(0), dtype=np.int64))[bounds]
        array = plain(array.flatten())
    if array.null_count and not pa.types.is_floating(array.type):
        array = array.fill_null(pa.scalar(0).cast(array.type))
    numbers = array.to_numpy(zero_copy_only=False)
    return Runs(numbers.view(np.uint8), bounds * numbers.itemsize, is_null, lengths)


def layout_of(kind: Any, pieces: Sequence[Runs]) -> Layout | None:
    """Returns None for numbers that make no array, since lists inside lists differ in length."""
    if (dtype := number_type(kind)) is None:
        return Layout("text" if is_text(plain_type(kind)) else "bytes")
    if isinstance(kind, pa.FixedShapeTensorType):
        is_permuted = kind.permutation not in (None, sorted(kind.permutation or []))
        return None if is_permuted else Layout("numbers", dtype, tuple(kind.shape))
    levels = [set[int]().union(*x) for x in zip(*(each.lengths for each in pieces), strict=True)]
    shape = tuple(None if len(each) > 1 else max(each, default=0) for each in levels)
    is_array = None not in shape[1:] and not (shape[:1] == (None,) and 0 in shape)
    return Layout("numbers", dtype, shape) if is_array else None


def has_runs(kind: Any) -> bool:
    return is_text(plain_type(kind)) or is_bytes(plain_type(kind)) or number_type(kind) is not None


def column_of(values: Any, files: Sequence[MappedFile] = ()) -> Column:
    """Returns the column of a ChunkedArray. What is neither text, bytes nor numbers is objects."""
    chunks = [chunk for chunk in values.chunks if len(chunk)]
    pieces = [runs_of(chunk) for chunk in chunks] if has_runs(values.type) else []
    if not pieces or (layout := layout_of(values.type, pieces)) is None:
        indices = _core.FallbackReader(len(values), np.array, is_fallback=False)
        return Column(indices, "objects", make=functools.partial(_object, values), native=False)

    nulls = np.flatnonzero(np.concatenate([piece.is_null for piece in pieces]))
    if layout.dtype is not None and None not in layout.shape and not (layout.shape and len(nulls)):
        shape = (len(values), *(extent or 0 for extent in layout.shape))
        row_bytes = layout.dtype.itemsize * math.prod(shape[1:])
        if row_bytes <= _SMALL_ROW_BYTES or len(values) * row_bytes <= _MOST_COPIED_BYTES:
            array = np.concatenate([piece.data for piece in pieces]).view(layout.dtype)
            return column_in_memory(array.reshape(shape)).with_bad_samples(nulls, [NULL])
    reader = _from_files(pieces, files) or _core.MemoryRanges(
        [piece.data for piece in pieces], _ranges(pieces, range(len(pieces)), [0] * len(pieces))
    )
    return layout.column(Column(reader, "bytes").with_bad_samples(nulls, [NULL]).values)


def _ranges(pieces: Sequence[Runs], numbers: Sequence[int], starts: Sequence[int]) -> Any:
    """Returns for each value its piece's number, its offset from that start, and its size."""
    counts = [len(piece.is_null) for piece in pieces]
    offsets = np.concatenate([piece.bounds[:-1] for piece in pieces]) + np.repeat(starts, counts)
    sizes = np.concatenate([np.diff(piece.bounds) for piece in pieces])
    return np.stack([np.repeat(numbers, counts), offsets, sizes], axis=1)


def _from_files(pieces: Sequence[Runs], files: Sequence[MappedFile]) -> _core.ColumnReader | None:
    """Returns a reader of the files, if the values all lie in them as they are."""
    if not files:
        return None
    files = sorted(files)
    addresses = np.array([piece.data.ctypes.data for piece in pieces])
    beginnings, sizes = np.array([(x.address, x.snapshot.version[0]) for x in files]).T
    numbers = np.maximum(np.searchsorted(beginnings, addresses, "right") - 1, 0)
    starts = addresses - beginnings[numbers]
    if ((starts < 0) | (starts >= sizes[numbers])).any():
        return None
    table = np.pad(_ranges(pieces, numbers.tolist(), starts.tolist()), [(0, 0), (0, 1)])
    return _core.ByteRangeReader([x.snapshot.for_core() for x in files], [None], table)


def _object(values: Any, index: int) -> Any:
    if (value := values[index].as_py()) is None:
        raise _core.BadSample(NULL)
    return value
