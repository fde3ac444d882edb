"""Finds where the chunks of an HDF5 dataset are in its file."""

import math
from array import array as packed_array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader._io import filesystem
from turboloader._sources.arrays.hdf5.filters import SHUFFLE, filters_of
from turboloader._sources.arrays.stored import Codecs, InFile, c_strides
from turboloader._util.file_indexes import cached_index

_CHUNKS_WORTH_CACHING = 1000
_MOST_CHUNKS_ONE_BY_ONE = 20_000  # Before HDF5 1.12.3, finding each takes a walk over all.


def storage_in_file(
    dataset: Any, item_bytes: int, codecs: Codecs, path: str, snapshot: filesystem.Snapshot | None
) -> InFile | None:
    """Returns where a dataset's bytes are, or None if only the fallback can read it safely."""
    if dataset.chunks is None:
        if dataset.id.get_storage_size() == 0:
            return InFile(path, snapshot, np.empty((0, 4), np.uint64))
        size = item_bytes * math.prod(dataset.shape)
        return InFile.whole(path, snapshot, dataset.id.get_offset(), size)

    def build() -> bytes:
        table = _chunk_table(dataset, item_bytes, path)
        return b"-" if table is None else table.tobytes()

    counts = _chunk_counts(dataset)
    if snapshot is None or math.prod(counts) < _CHUNKS_WORTH_CACHING:
        stored = build()
    else:
        kind = f"hdf5 chunks 1 {dataset.name!a}"
        stored = cached_index(kind, path, build)
    if stored == b"-":
        return None
    return InFile(path, snapshot, np.frombuffer(stored, np.uint64).reshape(-1, 4), codecs)


def _chunk_counts(dataset: Any) -> tuple[int, ...]:
    sides = zip(dataset.shape, dataset.chunks, strict=True)
    return tuple(-(-extent // side) for extent, side in sides)


def _list_chunks(dataset: Any) -> NDArray[np.uint64] | None:
    """Returns a row for each chunk, with its corner, skipped filters, offset and size.

    It returns None if this version of HDF5 would take too long to list them.
    """
    found = packed_array("Q")

    def add(chunk: Any) -> None:
        found.extend(chunk[0])
        found.extend(chunk[1:])

    if hasattr(dataset.id, "chunk_iter"):
        dataset.id.chunk_iter(add)
    elif (count := dataset.id.get_num_chunks()) <= _MOST_CHUNKS_ONE_BY_ONE:
        for number in range(count):
            add(dataset.id.get_chunk_info(number))
    else:
        return None
    return np.array(found, np.uint64).reshape(-1, dataset.ndim + 3)


def _chunk_table(dataset: Any, item_bytes: int, path: str) -> NDArray[np.uint64] | None:
    if (chunks := _list_chunks(dataset)) is None:
        return None
    shape, sides = np.array(dataset.shape, np.uint64), np.array(dataset.chunks, np.uint64)
    corners, (skipped, offsets, sizes) = chunks[:, :-3], chunks[:, -3:].T
    if (corners >= shape).any() or (base := _find_base(dataset, chunks, path)) is None:
        return None
    # A writer may ask HDF5 not to filter the chunks at the edges, and h5py does not tell.
    whole = item_bytes * math.prod(dataset.chunks)
    suspects = (corners + sides > shape).any(axis=1) & (sizes == whole) & (skipped == 0)
    if filters_of(dataset) and suspects.any() and _is_unfiltered(dataset, corners[suspects][0]):
        return None
    steps = np.array(c_strides(_chunk_counts(dataset), 1), np.uint64)
    numbers = (corners // sides * steps).sum(axis=1, dtype=np.uint64)
    table = np.stack([numbers, offsets + np.uint64(base), sizes, skipped], axis=1)
    return table[np.argsort(numbers)]


def _find_base(dataset: Any, chunks: NDArray[np.uint64], path: str) -> int | None:
    """Returns what must be added to the chunks' offsets, or None if they cannot be trusted.

    Releases of HDF5 differ in whether they count the user block, and some mix up the coordinates
    where an unlimited axis is not the first. So a few chunks are also read through HDF5 and
    compared.
    """
    user_block = int(dataset.file.userblock_size)
    is_mixed = None in dataset.maxshape[1:]
    if not len(chunks) or not (user_block or is_mixed):
        return 0
    bases = {0, user_block}
    with filesystem.open(path) as file:
        for *corner, _, offset, size in chunks[
            np.linspace(0, len(chunks) - 1, 5, dtype=int)
        ].tolist():
            try:
                stored = dataset.id.read_direct_chunk(tuple(corner))[1]
            except (OSError, RuntimeError):
                return None
            bases = {x for x in bases if file.seek(x + offset) >= 0 and file.read(size) == stored}
    return bases.pop() if len(bases) == 1 else None


def _is_unfiltered(dataset: Any, first_item: NDArray[np.uint64]) -> bool:
    """Returns whether an edge chunk that has its full size may be stored without its filters."""
    if dataset.dtype.hasobject or [each.number for each in filters_of(dataset)] != [SHUFFLE]:
        return True  # Only shuffling keeps a chunk's size.
    corner = tuple(first_item.tolist())
    stored = np.frombuffer(dataset.id.read_direct_chunk(corner)[1], dataset.dtype)
    values = dataset[tuple(slice(x, x + n) for x, n in zip(corner, dataset.chunks, strict=True))]
    stored = stored.reshape(dataset.chunks + dataset.dtype.shape)[tuple(map(slice, values.shape))]
    return bool(dataset.dtype.itemsize > 1 and stored.tobytes() == values.tobytes())
