"""Gives zarr a store that reads through our client, for remote arrays that need the fallback."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from turboloader._io import filesystem


class _RemoteKeys(Mapping[str, Any]):
    def __init__(self, path: str, wrap: Callable[[bytes], Any]) -> None:
        self._path = path
        self._wrap = wrap
        self._archive = None if filesystem.isdir(path) else zipfile.ZipFile(filesystem.open(path))

    def __getitem__(self, key: str) -> Any:
        if self._archive is not None:
            return self._wrap(self._archive.read(key))
        from turboloader._io.remote.store import store_of

        store, path = store_of(self._path), f"{self._path}/{key}"
        # A forbidden chunk must never count as absent: it would become fill values.
        is_metadata = key.rpartition("/")[2] in (*filesystem.ZARR_METADATA, ".zattrs")
        if (found := (store.read_metadata if is_metadata else store.read)(path)) is None:
            raise KeyError(key)
        return self._wrap(found.data)

    def __iter__(self) -> Iterator[str]:
        raise TypeError("an array is read by its keys, without listing them")

    def __len__(self) -> int:
        raise TypeError("an array is read by its keys, without counting them")


def remote_store(zarr: Any, path: str, is_zarr3: bool) -> Any:
    if not is_zarr3:
        return zarr.storage.KVStore(_RemoteKeys(path, bytes))
    wrap = zarr.registry.get_buffer_class().from_bytes
    return zarr.storage.MemoryStore(_RemoteKeys(path, wrap), read_only=True)
