"""Gives Python one store's client, and gives that client its endpoints. See csrc/http/client.h."""

import contextlib
import errno
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from turboloader import _core
from turboloader._io.remote import protocols, retries
from turboloader._io.remote.protocols.base import Listing, Protocol
from turboloader._io.remote.replies import Reply, Version
from turboloader._util.errors import file_changed
from turboloader._util.urls import PROTOCOLS, plain

MAX_IN_FLIGHT = 160
RENEWAL_SECONDS = 60.0  # Vendors' libraries refresh credentials some minutes before they expire.


class _Protocols:
    """Holds what the core calls back. That must not refer to the client, which holds the core's."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._made: dict[str, Protocol] = {}
        self.error: Exception | None = None  # This is no fault of the network, and is raised as is.

    def of(self, url: str) -> Protocol:
        name = PROTOCOLS[url.partition("://")[0]]
        if name not in self._made:
            with _blaming_options(name):
                self._made.setdefault(name, protocols.BY_NAME[name](self._options))
        return self._made[name]

    def endpoint(
        self, root: bytes, region: str, was_refused: bool
    ) -> _core.Endpoint | _core.Failure:
        url = os.fsdecode(root)
        try:
            protocol = self.of(url)
            with _blaming_options(url):
                return protocol.endpoint(url, region, was_refused)
        except Exception as error:
            self.error = error
            return _core.Failure(
                f"its endpoint cannot be found ({type(error).__name__})", errno.EINVAL
            )


@contextlib.contextmanager
def _blaming_options(place: str) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise TypeError(f"storage_options do not suit {place}: {error}") from None


class Client:
    """Makes its requests concurrently, and waits. A failure is raised as OSError."""

    def __init__(self, options: dict[str, Any], was_reached: bool) -> None:
        self.protocols = _Protocols(options)
        try:
            self.core = _core.HttpClient(
                MAX_IN_FLIGHT,
                retries.PAUSES,
                retries.PATIENCE_SECONDS,
                was_reached,
                RENEWAL_SECONDS,
                self.protocols.endpoint,
                retries.report_waiting,
            )
        except RuntimeError as error:
            advice = "install it, as with `apt-get install libcurl4` or `dnf install libcurl`"
            raise ImportError(f"reading URLs needs libcurl, and we {error}; {advice}") from None

    def stat(self, paths: Sequence[str], may_refuse: bool = False) -> list[Reply | None]:
        """Returns versions without data. None is for what is absent, or perhaps refused."""
        fetches = [_core.Fetch.version(os.fsencode(path)) for path in paths]
        return self._fetch(paths, fetches, errno.EACCES if may_refuse else None)

    def whole(self, path: str) -> Reply | None:
        return self._fetch([path], [_core.Fetch.whole(os.fsencode(path))])[0]

    def part(self, path: str, start: int, end: int, version: Version) -> bytes:
        """Returns a range of an object's bytes, and fails if the object is no longer `version`."""
        fetch = _core.Fetch.range(os.fsencode(path), version, start, end - start)
        [reply] = self._fetch([path], [fetch])
        assert reply is not None
        return reply.data

    def entries(self, folders: Sequence[str]) -> list[dict[str, bool]]:
        """Returns the names in each folder, and for each name whether it is a folder too."""
        listings = {folder: self._listing(plain(folder).rstrip("/")) for folder in folders}
        pages: dict[str, Reply | None] = dict.fromkeys(folders)
        found = {}
        while pages:
            fetches = {}
            for folder, page in pages.items():
                try:
                    url = listings[folder].send(page)
                    fetches[folder] = _core.Fetch.whole(os.fsencode(f"{folder}/"), url)
                except StopIteration as end:
                    found[folder] = dict(sorted(end.value.items()))
                except (SyntaxError, json.JSONDecodeError):
                    why = "the server's answer is no listing; check the endpoint"
                    raise OSError(errno.EIO, why, plain(folder)) from None
            replies = self._fetch(list(fetches), list(fetches.values()))
            pages = dict(zip(fetches, replies, strict=True))
        return [found[folder] for folder in folders]

    def _listing(self, folder: str) -> Listing:
        address = self.core.address_of(os.fsencode(f"{folder}/"))
        return self.protocols.of(folder).entries(folder, address)

    def _fetch(
        self, paths: Sequence[str], fetches: list[_core.Fetch], tolerated: int | None = None
    ) -> list[Reply | None]:
        results = self.core.fetch(fetches, tolerated) if fetches else []
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, _core.Failure) and result.code != tolerated:
                if result.code == errno.ESTALE:
                    raise file_changed(path, result.why)
                if result.code == errno.EINVAL and self.protocols.error is not None:
                    raise self.protocols.error
                raise OSError(result.code or errno.EIO, result.why, plain(path))
        return [Reply(*each) if isinstance(each, tuple) else None for each in results]
