"""Turns the URLs that a source is given into remote paths."""

import glob
import os
from collections.abc import Iterator, Mapping
from typing import Any

from turboloader._io import filesystem
from turboloader._io.paths import expand_braces, is_path, matches_of
from turboloader._util import checks
from turboloader._util.urls import is_url, refuse_unreadable_url


class RemotePaths:
    """Keeps alive the stores that a source's remote paths refer to.

    It must be unpickled before any of those paths is used.
    """

    def __init__(self, storage_options: Mapping[str, Any] | None, disk_cache_bytes: int) -> None:
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(
                f"storage_options must be a dict, not a {type(storage_options).__name__}"
            )
        self._settings = (
            dict(storage_options or {}),
            checks.byte_count("disk_cache_bytes", disk_cache_bytes),
        )
        self._own: Any = None
        self.stores: dict[str, Any] = {}

    def paths(self, given: Any) -> Any:
        """Returns the given paths with each URL as a remote path. A URL pattern becomes a list."""
        if is_path(given):
            refuse_unreadable_url(os.fsdecode(given))
        if is_url(given):
            found = [
                path for each in self._expand_braces(given) for path in self._expand_glob(each)
            ]
            if not found:
                raise filesystem.not_found(self.path(given), "No file matches")
            return found[0] if len(found) == 1 else found
        if isinstance(given, Iterator):
            given = list(given)
        if not (_is_column(given) and any(map(is_url, given))):
            return given
        return [self.path(each) if is_url(each) else each for each in given]

    def forget_listings(self) -> None:
        for store in self.stores.values():
            store.forget_listings()

    def path(self, url: str) -> str:
        """Returns the remote path of one URL, taken literally. A local path stays as it is."""
        refuse_unreadable_url(url)
        if not is_url(url):
            return url
        from turboloader._io.remote.store import Store, store_of

        if not filesystem.is_remote(url):
            self._own = self._own or Store(*self._settings)
            url = self._own.enter(url)
        store = store_of(url)
        self.stores[store.name] = store
        return url

    @staticmethod
    def _expand_braces(url: str) -> list[str]:
        return [url] if filesystem.is_remote(url) else expand_braces(url)

    def _expand_glob(self, url: str) -> list[str]:
        path = self.path(url)
        is_pattern = not filesystem.is_remote(url) and glob.has_magic(path.split("/", 3)[-1])
        return (
            matches_of(path)
            if is_pattern and path.count("/") > 2 and not filesystem.isfile(path)
            else [path]
        )


def _is_column(value: Any) -> bool:
    """Returns whether the value is a list, a tuple or a 1-D array that may hold strings."""
    if isinstance(value, list | tuple):
        return True
    return getattr(value, "ndim", 0) == 1 and getattr(value.dtype, "kind", "") in tuple("OUT")
