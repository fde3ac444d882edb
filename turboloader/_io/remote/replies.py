"""Defines the replies and errors that all protocols share, and when a request is retried."""

import asyncio
import errno
import hashlib
import random
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Version: TypeAlias = tuple[int, int]  # It holds an object's size and a hash of its tag.

MAX_IN_FLIGHT = 160  # With more, the event loop falls behind.
CONNECT_SECONDS = 10
SILENT_SECONDS = 30
PAUSES = (0.1, 0.3, 0.9, 2.7, 5.0, 5.0)  # These are the most seconds before each retry.
_LONGEST_PAUSE = 20  # We wait no longer than this, whatever a server asks for.

_jitter = random.Random()  # The global generator is the user's.


class Reply(NamedTuple):
    data: bytes
    version: Version
    is_page: bool = False  # The reply is HTML, as a folder's listing is.


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool


class RequestError(Exception):
    """A request has failed. We write its text, since a library's may quote a signed URL."""

    def __init__(self, why: str, code: int = errno.EIO) -> None:
        self.why = why
        self.code = code  # It is 0 if the data is at fault, and ESTALE if the object has changed.


class TransientError(RequestError):
    """A request has failed in a way that is worth another attempt."""

    def __init__(self, why: str, code: int = errno.EIO, pause: float = 0) -> None:
        super().__init__(why, code)
        self.pause = pause


def version_from(size: int, tag: str) -> Version:
    digest = hashlib.blake2b(tag.removeprefix("W/").encode(errors="replace"), digest_size=7)
    return size, int.from_bytes(digest.digest(), "little") if tag else 0


def status_error(status: int, retry_after: str = "", detail: str = "") -> RequestError:
    why = f"the server answered {status}" + (f" ({detail})" if detail else "")
    if status in (408, 429, 500, 502, 503, 504):
        return TransientError(why, pause=int(retry_after) if retry_after.isdecimal() else 0)
    if status in (401, 403):
        return RequestError(f"{why} (check the credentials, or pass storage_options)", errno.EACCES)
    return RequestError(why)


def network_error(error: BaseException) -> RequestError:
    kind = type(error).__name__
    if "Timeout" in kind:
        return TransientError("the server did not answer in time", errno.ETIMEDOUT)
    if "Redirect" in kind:
        return RequestError(f"the server's redirects lead nowhere ({kind})")
    if "SSL" in kind or "Certificate" in kind:
        return RequestError(f"the secure connection failed ({kind})")
    return TransientError(f"the connection failed ({kind})", errno.ECONNABORTED)


def range_reply(content_range: str, tag: str, data: bytes, start: int, end: int) -> Reply:
    """Checks a 206 response, which may be shorter than was asked only where the object ends."""
    byte_range, _, total = content_range.removeprefix("bytes ").partition("/")
    if byte_range.partition("-")[0] != str(start) or not total.isdecimal():
        raise RequestError("the server gave another range than was asked for, or no size")
    if len(data) < min(end, int(total)) - start:
        raise TransientError("the server's answer was cut short", errno.ECONNABORTED)
    return Reply(data[: end - start], version_from(int(total), tag))


async def with_retries(attempt: Callable[[], Awaitable[T]], is_wanted: Callable[[], bool]) -> T:
    """Retries after transient errors. The libraries' own retries are turned off or bypassed."""
    for pause in PAUSES:
        try:
            return await attempt()
        except TransientError as failure:
            await asyncio.sleep(
                max(pause * _jitter.uniform(0.5, 1), min(failure.pause, _LONGEST_PAUSE))
            )
            if not is_wanted():
                raise
    try:
        return await attempt()
    except TransientError as failure:
        raise RequestError(f"{failure.why}, {len(PAUSES) + 1} times over", failure.code) from None
