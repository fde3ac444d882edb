"""Holds the URLs that one source was given, with their credentials and their disk cache."""

import contextlib
import errno
import functools
import os
import secrets
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NamedTuple

from turboloader import _core
from turboloader._io.remote.addresses import AddressBook, endpoint_hash
from turboloader._io.remote.client import Client
from turboloader._io.remote.drivers import PACKAGES
from turboloader._io.remote.replies import Reply, RequestError
from turboloader._util import cache_folder
from turboloader._util.errors import require
from turboloader._util.urls import PROTOCOLS, store_name

_by_name: "weakref.WeakValueDictionary[str, Store]" = weakref.WeakValueDictionary()
_inherited: list[Client] = []  # These predate a fork, so only the parent may close them.


class _Settings(NamedTuple):
    options: dict[str, Any]
    disk_cache_bytes: int
    addresses: AddressBook
    opened_ns: int


class Store:
    """Caches what is known about a source's remote objects, and owns the client that reads them.

    Whoever holds its remote paths must keep it alive. It pickles with its credentials.
    """

    def __init__(self, options: dict[str, Any], disk_cache_bytes: int) -> None:
        self._settings = _Settings(options, disk_cache_bytes, AddressBook(), time.time_ns())
        self._begin(secrets.token_hex(4))

    def _begin(self, name: str) -> None:
        self.name = name
        self._clients: dict[int, Client] = {}  # Each process has its own.
        self._stats: dict[str, Reply | None] = {}
        self._probes: dict[str, Reply | None] = {}
        self._listings: dict[str, dict[str, bool]] = {}  # True marks a subfolder.
        self._hidden: set[str] = set()  # The server refuses these names when they are absent.
        weakref.finalize(self, _close, self._clients)
        _by_name[name] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.name, self._settings)

    def enter(self, url: str) -> str:
        """Registers a URL, and returns its remote path."""
        scheme, _, rest = url.partition("://")
        if (protocol := PROTOCOLS.get(scheme := scheme.lower())) is None:
            raise ValueError(f"{scheme}:// is not supported; URLs are of s3, gs, http or https")
        for package in PACKAGES[protocol]:
            require(package, f"reading {scheme}:// URLs")
        if not rest.partition("/")[0]:
            raise ValueError(f"expected a bucket or a host after {scheme}://")
        if protocol == "http":
            rest = self._settings.addresses.enter(url).partition("://")[2]
        elif set("@:") & set(rest.partition("/")[0]):
            raise ValueError(f"credentials for {scheme}:// go in storage_options=, not in the URL")
        return f"{scheme}+{self.name}://{rest.rstrip('/')}"

    @property
    def client(self) -> Client:
        if (process := os.getpid()) not in self._clients:
            self._clients.setdefault(
                process, Client(self._settings.options, self._settings.addresses)
            )
        return self._clients[process]

    def stat(self, paths: Iterable[str], afresh: bool = False) -> list[Reply | None]:
        """Returns each object's version, or None if it is absent. `afresh` bypasses the cache."""
        return self._cached(self._stats, self.client.stat, list(paths), afresh)

    def probe(self, paths: Iterable[str]) -> list[Reply | None]:
        """Does what `stat` does, but takes a forbidden object for an absent one.

        A server that does not allow listing answers for an absent object as for a forbidden one.
        """
        ask = functools.partial(_unless_forbidden, self.client.stat)
        return self._cached(self._probes, ask, list(paths), False)

    def read(self, path: str) -> Reply | None:
        return self.client.each(self.client.whole, [path])[0]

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
        self, known: dict[str, Any], ask: Callable[[str], Any], paths: list[str], afresh: bool
    ) -> list[Any]:
        if new := [path for path in dict.fromkeys(paths) if afresh or path not in known]:
            known.update(zip(new, self.client.each(ask, new), strict=True))
        return [known[path] for path in paths]

    def for_core(self) -> tuple[Any, _core.DiskCache | None, int, int]:
        """Returns what the core needs in order to read this store's objects."""
        options, disk_cache_bytes, _, opened = self._settings
        copies = cache_folder.remote_copies(disk_cache_bytes, opened)
        return self.client.start, copies, opened, endpoint_hash(options)


async def _unless_forbidden(
    ask: Callable[[str], Awaitable[Reply | None]], path: str
) -> Reply | None:
    try:
        return await ask(path)
    except RequestError as failure:
        if failure.code != errno.EACCES:
            raise
        return None


def store_of(path: str) -> Store:
    return _by_name[store_name(path) or ""]


def _restored(name: str, settings: _Settings) -> Store:
    if (store := _by_name.get(name)) is None:
        store = object.__new__(Store)
        store._settings = settings
        store._begin(name)
    return store


def _close(clients: dict[int, Client]) -> None:
    own = clients.pop(os.getpid(), None)
    _inherited.extend(clients.values())
    if own is not None:
        done = own.close()
        if not threading.main_thread().is_alive():  # At exit, the loop's thread is about to end.
            with contextlib.suppress(Exception):
                done.result(1)


_core.set_stores(lambda name: _by_name[name].for_core())
