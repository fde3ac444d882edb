"""Finds some voxels of each class in volumes of labels, and keeps them in the cache folder."""

import concurrent.futures
import hashlib
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._io import filesystem
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.arrays.stored import InFolder, StoredArray
from turboloader._util.cpus import usable_cpus
from turboloader._util.file_indexes import cached_index

_MOST_VOXELS = 10_000
_MOST_CLASSES = 2**16
_SLAB_BYTES = 2**25
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def labelled_voxels(volumes: GridSource, name: str, rank: int) -> list[list[NDArray[np.int64]]]:
    """Returns for each volume, and each of its classes but 0, voxels numbered in C order."""
    column = volumes._column(Array(name))
    if not column.holds_real_numbers:
        raise ValueError(f"around needs class numbers, but {name!r} is {column.describe()}")

    def of_volume(number: int) -> list[NDArray[np.int64]]:
        array = volumes._arrays(name)[volumes._stored_index(number)]

        def build() -> bytes:
            classes = _find(_slabs(column.values, number, array, rank))
            counts = [len(classes), *map(len, classes)]
            return np.concatenate([counts, *classes], dtype=np.int64).tobytes()

        try:
            numbers = np.frombuffer(_cached(array, f"voxels 1 {name!a} {rank}", build), np.int64)
        except _core.BadSample as cause:
            raise volumes._error(number, name, str(cause)) from None
        counts, voxels = np.split(numbers[1:], numbers[:1])
        return np.split(voxels, np.cumsum(counts))[:-1]

    with concurrent.futures.ThreadPoolExecutor(
        min(usable_cpus(), 8), initializer=_core.unbind_thread
    ) as threads:
        return list(threads.map(of_volume, range(len(volumes))))


def _cached(array: StoredArray, kind: str, build: Any) -> bytes:
    """A Zarr array's chunks may be written again while its metadata stays, so they count too."""
    path, chunks = next((each.path for each in array.snapshots), None), hashlib.sha256()
    if isinstance(array.storage, InFolder) and (path := array.metadata_file):
        folders = () if filesystem.is_remote(path) else os.walk(os.path.dirname(path))
        for folder, _, names in sorted(folders):
            versions = [(x, filesystem.version_of(os.path.join(folder, x))) for x in sorted(names)]
            chunks.update(ascii((folder, versions)).encode())
    if path is None:
        return bytes(build())
    kind = f"{kind} {array.identity!a} {chunks.hexdigest()}"
    return cached_index(kind, path, build)


def _slabs(
    values: _core.ColumnReader, number: int, array: StoredArray, rank: int
) -> Iterator[tuple[NDArray[Any], int]]:
    """Yields a volume in parts, with its spatial axes flattened, and each part's first voxel."""
    axis = len(array.shape) - rank
    plane = math.prod(array.shape[axis + 1 :])
    side = array.chunks[axis] if array.chunks else 1
    layer_bytes = math.prod(array.shape[:axis]) * plane * array.result_type.itemsize
    depth = side * max(_SLAB_BYTES // max(side * layer_bytes, 1), 1)
    options = _core.ReadOptions(2**40, cache_bytes=0, read_ahead=0)
    for start in range(0, array.shape[axis] if layer_bytes else 0, depth):
        part = _core.Indexed(values, [*[slice(None)] * axis, slice(start, start + depth)])
        slab = _core.PlainField(part).load(number, options)
        yield slab.reshape(math.prod(slab.shape[:axis]), -1), start * plane


def _find(slabs: Iterator[tuple[NDArray[Any], int]]) -> list[NDArray[np.int64]]:
    """Keeps the voxels with the least hashes, which are the same however the volume is chunked."""
    kept: dict[Any, NDArray[np.int64]] = {}
    for slab, first in slabs:
        rows, voxels = np.nonzero((slab != 0) & (slab == slab))
        labels = slab[rows, voxels]
        order = np.argsort(labels, kind="stable")
        classes, starts = np.unique(labels[order], return_index=True)
        if len(kept) + len(classes) > 2 * _MOST_CLASSES:
            raise _core.BadSample("it has too many different values to be class numbers")
        by_class = np.split(first + voxels[order], starts[1:])
        for label, own in zip(classes.tolist(), by_class, strict=False):
            own = np.concatenate([kept.get(label, own[:0]), own])
            if len(own) > _MOST_VOXELS:
                hashes = own.astype(np.uint64) * _GOLDEN
                own = own[np.argpartition(hashes, _MOST_VOXELS)[:_MOST_VOXELS]]
            kept[label] = own
    return [np.sort(kept[label]) for label in sorted(kept)]
