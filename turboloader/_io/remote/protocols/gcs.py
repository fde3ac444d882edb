"""Reads from Google Cloud Storage. gcsfs and google-auth find the endpoint and the token."""

import contextlib
import errno
import importlib
import json
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from turboloader import _core
from turboloader._io.remote.protocols.base import Entry, Listing, Protocol, enter_in_bucket
from turboloader._io.remote.protocols.connections import Connection, header_fields
from turboloader._util.errors import require


class Gcs(Protocol):
    def __init__(self, options: dict[str, Any]) -> None:
        require("gcsfs", "reading gs:// URLs", "gcs")
        self._errors = importlib.import_module("google.auth.exceptions")
        self._options = options
        self._lock = threading.Lock()
        self._signed_in: Any = None
        # This one only knows the URLs, so making it asks no server.
        self._files = self._file_system(token="anon")

    def _file_system(self, **changes: Any) -> Any:
        own = {"asynchronous": True, "skip_instance_cache": True}
        return importlib.import_module("gcsfs.core").GCSFileSystem(**self._options | own | changes)

    def enter(self, url: str, addresses: Mapping[str, str]) -> Entry:
        mark = r"\?generation=|#" if self._options.get("version_aware") else r"\?generation="
        return enter_in_bucket(url, rf"(?:{mark})([0-9]+)", "generation")

    def endpoint(self, root: str, region: str, was_refused: bool) -> _core.Endpoint | _core.Failure:
        session = dict(self._options.get("session_kwargs") or {})
        headers = header_fields(session.get("headers"))
        try:
            with self._lock:
                self._authorize(headers, was_refused)
        except TypeError:
            raise
        except Exception as error:  # gcsfs wraps google-auth's errors in several of its own.
            is_transient = isinstance(error, self._errors.TransportError) or any(
                getattr(each, "retryable", False) for each in (error, error.__cause__)
            )
            why = f"its credentials cannot be fetched ({type(error).__name__})"
            return _core.Failure(why, errno.EACCES, is_transient)
        session["timeout"] = self._options.get("requests_timeout") or session.get("timeout")
        url, _, query = self._files.url(f"{root}/key").partition("?")
        return _core.Endpoint(
            Connection.from_aiohttp(session).for_core(url),
            # Otherwise Google unpacks an object that is stored as gzip, and ignores ranges.
            header_fields(headers) | {"accept-encoding": "gzip"},
            url.removesuffix("/key"),
            quotes_slashes=True,
            object_query=query + self._payer(),
        )

    def _authorize(self, headers: dict[str, str], was_refused: bool) -> None:
        if self._signed_in is None:
            self._signed_in = self._file_system()
        if was_refused and (credentials := self._signed_in.credentials.credentials) is not None:
            transport = importlib.import_module("google.auth.transport.requests")
            with contextlib.suppress(self._errors.RefreshError):  # A bare token has no successor.
                credentials.refresh(transport.Request())
        self._signed_in.credentials.apply(headers)

    def _payer(self) -> str:
        payer = self._files.requester_pays
        project = payer if isinstance(payer, str) else (self._signed_in or self._files).project
        return f"&{urlencode({'userProject': project})}" if payer else ""

    def entries(self, folder: str, address: str) -> Listing:
        url, more = urlsplit(address), ""
        found: dict[str, bool] = {}
        query = f"delimiter=%2F&prefix={url.path[1:].replace('/', '%2F')}{self._payer()}"
        while page := (yield f"{self._files.base}b/{url.netloc}/o?{query}{more}"):
            result = json.loads(page.data)
            found |= {x["name"].rpartition("/")[2]: False for x in result.get("items", [])}
            found |= {x[:-1].rpartition("/")[2]: True for x in result.get("prefixes", [])}
            if "nextPageToken" not in result:
                break
            more = f"&pageToken={quote(result['nextPageToken'], safe='')}"
        found.pop("", None)  # This is a marker of the folder itself.
        return found
