"""HDF5 inflates a chunk to whatever size it makes. So one that could be a bomb is tried first."""

import contextlib
import zlib
from typing import Any

from turboloader._fields.chunking import chunks_under
from turboloader._sources.arrays import bounded
from turboloader._sources.arrays.hdf5.filters import FLETCHER32, GZIP, filters_of
from turboloader._util import resource_errors

_HARMLESS_BYTES = 2**17  # Deflate makes at most 1,032 times as many.


def is_needed(dataset: Any) -> bool:
    """It walks the index of chunks."""
    if all(each.number != GZIP for each in filters_of(dataset)):
        return False
    if hasattr(dataset.id, "chunk_iter"):  # It stops at the first result that is not None.
        return bool(dataset.id.chunk_iter(lambda chunk: chunk.size > _HARMLESS_BYTES or None))
    return bool(dataset.id.get_storage_size() > _HARMLESS_BYTES)


class Guarded:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._filters = [each.number for each in filters_of(dataset)]
        self._shape, self._chunks = dataset.shape, dataset.chunks
        self._limit = bounded.limit_for(self._chunks, dataset.id.get_type().get_size())

    def __getitem__(self, where: tuple[slice, ...]) -> Any:
        for position in chunks_under(where, self._shape, self._chunks):
            self._try(tuple(n * side for n, side in zip(position, self._chunks, strict=True)))
        return self._dataset[where]

    def _try(self, corner: tuple[int, ...]) -> None:
        try:
            skipped, data = self._dataset.id.read_direct_chunk(corner)
        except (OSError, RuntimeError) as error:
            if resource_errors.is_transient(error):
                raise
            return  # It was never written, or else HDF5 will say what is wrong.
        filters = [kind for n, kind in enumerate(self._filters) if not skipped >> n & 1]
        last = next((kind for kind in reversed(filters) if kind != FLETCHER32), None)
        if last == GZIP and len(data) > _HARMLESS_BYTES:
            with contextlib.suppress(zlib.error):  # A chunk at the edge may be unfiltered.
                bounded.decompress("zlib", {}, self._limit, data)
