"""Reads from the Hugging Face Hub. huggingface_hub finds repositories, listings and the token."""

import contextlib
import errno
import importlib
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from turboloader import _core
from turboloader._io.remote import retries
from turboloader._io.remote.protocols.base import Entry, Listing, Protocol
from turboloader._io.remote.protocols.connections import Connection, header_fields
from turboloader._util.errors import require

_FILE = "file"  # Any name shows where a repository's files are.
_LOG_IN = "if it is private or gated, log in with `hf auth login` or set HF_TOKEN"


class Hub(Protocol):
    def __init__(self, options: dict[str, Any]) -> None:
        self._hub = require("huggingface_hub", "reading hf:// URLs", "hf")
        self._files = self._hub.HfFileSystem(**{**options, "skip_instance_cache": True})

    def enter(self, url: str, addresses: Mapping[str, str]) -> Entry:
        with _as_os_error(url := url.rstrip("/")):
            place = self._resolve(url)
        if not hasattr(place, "repo_id"):
            raise ValueError(f"{url} is not in a repository; expected hf://datasets/OWNER/NAME/...")
        address = self._hub.hf_hub_url(
            place.repo_id,
            _FILE,
            repo_type=place.repo_type,
            revision=place.revision,
            endpoint=self._files.endpoint,
        )
        repository = url.removesuffix(place.path).rstrip("/")
        return Entry(url, address.removesuffix(f"/{_FILE}"), repository)

    def _resolve(self, url: str) -> Any:
        """The Hub's client tries its listings again, but not this look for the repository."""
        for pause in retries.PAUSES:
            try:
                return self._files.resolve_path(url)
            except (FileNotFoundError, ValueError, TypeError, NotImplementedError):
                raise
            except Exception as error:
                response = getattr(error, "response", None)
                if (status := getattr(response, "status_code", 500)) < 500 and status != 429:
                    raise
                time.sleep(pause + _rate_limit_seconds(response))
        return self._files.resolve_path(url)

    def endpoint(self, root: str, region: str, was_refused: bool) -> _core.Endpoint:
        utils = importlib.import_module("huggingface_hub.utils")
        headers = utils.build_hf_headers(token=self._files.token, library_name="turboloader")
        return _core.Endpoint(
            Connection().for_core(self._files.endpoint), header_fields(headers), redirects=True
        )

    def entries(self, folder: str, address: str) -> Listing:
        yield from ()  # The Hub's own client fetches the pages.
        with contextlib.suppress(FileNotFoundError), _as_os_error(folder):
            parent = self._resolve(folder).unresolve()
            listed = self._files.ls(folder, detail=True, refresh=True)
            names = ((*x["name"].rpartition("/")[::2], x["type"]) for x in listed)
            return {name: kind == "directory" for top, name, kind in names if top == parent}
        return {}


def _rate_limit_seconds(response: Any) -> int:
    header = getattr(response, "headers", {}).get("RateLimit", "")
    if (limit := re.search(r"r=0; *t=([0-9]{1,3})", header)) is None:
        return 0
    retries.report_waiting(f"waiting {limit[1]} s for the Hub's rate limit")
    return int(limit[1])


@contextlib.contextmanager
def _as_os_error(url: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        why = f"there is no such repository or revision; {_LOG_IN}"
        raise FileNotFoundError(errno.ENOENT, why, url) from None
    except (ValueError, TypeError, NotImplementedError) as error:
        raise ValueError(f"{url} is no path on the Hub: {error}") from None
    except Exception as error:  # These are of whichever HTTP library the Hub's client uses.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403):
            raise PermissionError(
                errno.EACCES, f"the Hub answered {status}; {_LOG_IN}", url
            ) from None
        why = f"the Hub answered {status}" if status else "the Hub cannot be reached"
        raise OSError(errno.EIO, f"{why} ({type(error).__name__})", url) from None
