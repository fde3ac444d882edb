"""Defines what the client needs to know of a protocol."""

import abc
import hashlib
import re
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import quote

from turboloader import _core
from turboloader._io.remote.replies import Reply

# It yields the URL of each page and is sent the reply. The result says which names are folders.
Listing: TypeAlias = Generator[str, Reply | None, dict[str, bool]]


class Entry(NamedTuple):
    """A name is a URL without quoting or secrets. An address says what it stands for."""

    name: str
    address: str | None = None  # It is None if quoting the name gives it.
    of_folder: str | None = None  # The address is then of this folder above the name.


class Protocol(abc.ABC):
    """Making one asks no server. Options that do not suit it raise TypeError, then or later."""

    @abc.abstractmethod
    def __init__(self, options: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def enter(self, url: str, addresses: Mapping[str, str]) -> Entry:
        """Names a URL that the user gave. The addresses are those of the names so far."""

    @abc.abstractmethod
    def endpoint(self, root: str, region: str, was_refused: bool) -> _core.Endpoint | _core.Failure:
        """Says how to reach a bucket or a host. See csrc/http/client.h."""

    @abc.abstractmethod
    def entries(self, folder: str, address: str) -> Listing:
        """Lists what is directly in a folder. The result is empty if there is no such folder."""


def marked(name: str, query: str) -> str:
    """Tells objects apart whose URLs differ only in a query, and leaves the name's end as it is."""
    folder, slash, last = name.rpartition("/")
    return f"{folder}/~{hashlib.sha256(query.encode()).hexdigest()[:12]}{slash}{last}"


def enter_in_bucket(url: str, version_pattern: str, parameter: str) -> Entry:
    """Names an object of S3 or GCS. The pattern finds a version at the end of its URL."""
    scheme, _, rest = url.partition("://")
    if set("@:") & set(rest.partition("/")[0]):
        raise ValueError(f"credentials for {scheme}:// go in storage_options=, not in the URL")
    if (match := re.fullmatch(f"(.+/.+){version_pattern}", rest)) is None:
        return Entry(url.rstrip("/"))
    query = f"{parameter}={quote(match[2], safe='')}"
    address = f"{scheme}://{quote(match[1], errors='surrogateescape')}?{query}"
    return Entry(marked(f"{scheme}://{match[1]}", query), address)
