"""Holds the URLs that one source was given, with their credentials and their disk cache."""

import functools
import os
import secrets
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from turboloader import _core
from turboloader._io.remote.client import Client
from turboloader._io.remote.realm import endpoint_hash
from turboloader._io.remote.replies import Reply
from turboloader._util import cache_folder
from turboloader._util.urls import PROTOCOLS, plain, store_name

_by_name: "weakref.WeakValueDictionary[str, Store]" = weakref.WeakValueDictionary()


class _Settings(NamedTuple):
    options: dict[str, Any]
    disk_cache_bytes: int
    opened_ns: int
    opened_by: int  # This is a process.
    addresses: dict[str, str]  # They keep the secrets in URLs out of paths, and so out of messages.
    gzip_folders: set[str]


class Store:
    """Caches what is known about a source's remote objects, and owns the client that reads them.

    Whoever holds its remote paths must keep it alive. It pickles with its credentials.
    """

    def __init__(self, options: dict[str, Any], disk_cache_bytes: int) -> None:
        self._settings = _Settings(
            options, disk_cache_bytes, time.time_ns(), os.getpid(), {}, set()
        )
        self._begin(secrets.token_hex(4))

    def _begin(self, name: str) -> None:
        self.name = name
        self._clients: dict[int, Client] = {}  # Each process has its own.
        self._stats: dict[str, Reply | None] = {}
        self._probes: dict[str, Reply | None] = {}
        self._listings: dict[str, dict[str, bool]] = {}  # True marks a subfolder.
        self._hidden: set[str] = set()  # The server refuses these names when they are absent.
        _by_name[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.name, self._settings)

    def enter(self, url: str) -> str:
        """Registers a URL, and returns its remote path."""
        scheme, _, rest = url.partition("://")
        if (scheme := scheme.lower()) not in PROTOCOLS:
            raise ValueError(f"{scheme}:// is not supported; URLs are of s3, gs, hf, http or https")
        if not rest.partition("/")[0]:
            raise ValueError(f"expected a bucket or a host after {scheme}://")
        url, addresses = f"{scheme}://{rest}", self._settings.addresses
        name, address, folder = self.client.protocols.of(url).enter(url, addresses)
        if address is not None:
            addresses[folder or name] = address
            self.client.core.add_address(os.fsencode(folder or name), address)
        return name.replace("://", f"+{self.name}://", 1)

    def expect_gzip_in(self, folder: str) -> None:
        """Says that a folder's objects are gzip by nature, whatever their Content-Encoding."""
        self._settings.gzip_folders.add(name := plain(folder).rstrip("/"))
        self.client.core.expect_gzip_in(os.fsencode(name))

    @property
    def client(self) -> Client:
        if (process := os.getpid()) not in self._clients:
            settings = self._settings
            client = Client(settings.options, was_reached=process != settings.opened_by)
            for name, address in settings.addresses.items():
                client.core.add_address(os.fsencode(name), address)
            for name in settings.gzip_folders:
                client.core.expect_gzip_in(os.fsencode(name))
            self._clients.setdefault(process, client)
        return self._clients[process]

    def stat(self, paths: Iterable[str], afresh: bool = False) -> list[Reply | None]:
        """Returns each object's version, or None if it is absent. `afresh` bypasses the cache."""
        return self._cached(self._stats, self.client.stat, list(paths), afresh)

    def probe(self, paths: Iterable[str]) -> list[Reply | None]:
        """Does what `stat` does, but takes a forbidden object for an absent one.

        A server that does not allow listing answers for an absent object as for a forbidden one.
        """
        ask = functools.partial(self.client.stat, may_refuse=True)
        return self._cached(self._probes, ask, list(paths), False)

    def read(self, path: str) -> Reply | None:
        return self.client.whole(path)

    def read_metadata(self, path: str) -> Reply | None:
        """Reads a file that may be absent.

        A refusal means that it is absent only if the server refuses an absent neighbour too.
        """
        try:
            return self.read(path)
        except PermissionError:
            if self._hides_absence(f"{path}.absent"):
                return None
            raise

    def _hides_absence(self, absent: str) -> bool:
        if (name := absent.rpartition("/")[2]) not in self._hidden:
            try:
                self.stat([absent])
            except PermissionError:
                self._hidden.add(name)
        return name in self._hidden

    def entries(self, folders: Iterable[str]) -> list[dict[str, bool]]:
        return self._cached(self._listings, self.client.entries, list(folders), False)

    def listed_as_folder(self, path: str) -> bool | None:
        folder, _, name = path.rpartition("/")
        return self._listings.get(folder, {}).get(name)

    def forget_listings(self) -> None:
        self._listings.clear()

    def _cached(
        self, known: dict[str, Any], ask: Callable[[list[str]], Any], paths: list[str], afresh: bool
    ) -> list[Any]:
        if new := [path for path in dict.fromkeys(paths) if afresh or path not in known]:
            known.update(zip(new, ask(new), strict=True))
        return [known[path] for path in paths]

    def for_core(self) -> tuple[_core.HttpClient, _core.DiskCache | None, int, int]:
        """Returns what the core needs in order to read this store's objects."""
        options, disk_cache_bytes, opened, *_ = self._settings
        copies = cache_folder.remote_copies(disk_cache_bytes, opened)
        return self.client.core, copies, opened, endpoint_hash(options)


def store_of(path: str) -> Store:
    return _by_name[store_name(path) or ""]


def _restored(name: str, settings: _Settings) -> Store:
    if (store := _by_name.get(name)) is None:
        store = object.__new__(Store)
        store._settings = settings
        store._begin(name)
    return store


_core.set_stores(lambda name: _by_name[name].for_core())
