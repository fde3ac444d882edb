"""Presents a remote object as a file, for the libraries that read its metadata."""

import functools
import io
import os
from typing import Any
from urllib.parse import quote

from turboloader._io.remote.replies import Version
from turboloader._io.remote.store import store_of

_BLOCK_BYTES = 2**16


class RemoteFile(io.RawIOBase):
    def __init__(self, path: str, version: Version) -> None:
        self._path = path
        self._version = version
        self._store = store_of(path)
        self._position = 0
        self._block = functools.lru_cache(maxsize=64)(
            lambda number: self._fetch(number * _BLOCK_BYTES, (number + 1) * _BLOCK_BYTES)
        )

    def __repr__(self) -> str:
        """Returns the quoted path, which h5py takes for the file's name."""
        return quote(self._path, safe=":/+", errors="surrogateescape")

    def close(self) -> None:
        self._block.cache_clear()  # The cache is in a reference cycle, so it would linger.
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._version[0])[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        out, start = memoryview(buffer).cast("B"), self._position
        end = min(start + len(out), self._version[0])
        if end - start > _BLOCK_BYTES:
            data = self._fetch(start, end)
        else:
            numbers = range(start // _BLOCK_BYTES, -(-end // _BLOCK_BYTES) if end > start else 0)
            data = b"".join(map(self._block, numbers))[start % _BLOCK_BYTES :][: len(out)]
        out[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _fetch(self, start: int, end: int) -> bytes:
        return self._store.client.part(self._path, start, min(end, self._version[0]), self._version)
