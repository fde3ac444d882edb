"""What every protocol's replies come down to, and how often a request is tried."""

import asyncio
import errno
import hashlib
import random
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Version: TypeAlias = tuple[int, int]  # An object's size, and a hash of its tag.

MAX_IN_FLIGHT = 160  # With more, the event loop falls behind.
CONNECT_SECONDS = 10
SILENT_SECONDS = 30
PAUSES = (0.1, 0.3, 0.9, 2.7, 5.0, 5.0)  # Before each further attempt, at most.
_LONGEST_PAUSE = 20  # Whatever a server asks for.

_jitter = random.Random()  # The global generator is the user's.


class Reply(NamedTuple):
    data: bytes
    version: Version
    is_page: bool = False  # Of HTML, as a folder's listing is.


class Entry(NamedTuple):
    name: str
    is_folder: bool


class Failure(Exception):
    """Its text is ours, since a library's may quote a URL with its signature."""

    def __init__(self, why: str, code: int = errno.EIO) -> None:
        self.why = why
        self.code = code  # 0 if the fault is the data's, and ESTALE if the object has changed.


class TransientError(Failure):
    """It is worth another attempt."""

    def __init__(self, why: str, code: int = errno.EIO, pause: float = 0) -> None:
        super().__init__(why, code)
        self.pause = pause


def version_from(size: int, tag: str) -> Version:
    digest = hashlib.blake2b(tag.removeprefix("W/").encode(errors="replace"), digest_size=7)
    return size, int.from_bytes(digest.digest(), "little") if tag else 0


def failure_of_status(status: int, retry_after: str = "", detail: str = "") -> Failure:
    why = f"the server answered {status}" + (f" ({detail})" if detail else "")
    if status in (408, 429, 500, 502, 503, 504):
        return TransientError(why, pause=int(retry_after) if retry_after.isdecimal() else 0)
    if status in (401, 403):
        return Failure(f"{why} (check the credentials, or pass storage_options)", errno.EACCES)
    return Failure(why)


def failure_of_link(error: BaseException) -> Failure:
    kind = type(error).__name__
    if "Timeout" in kind:
        return TransientError("the server did not answer in time", errno.ETIMEDOUT)
    if "Redirect" in kind:
        return Failure(f"the server's redirects lead nowhere ({kind})")
    if "SSL" in kind or "Certificate" in kind:
        return Failure(f"the secure connection failed ({kind})")
    return TransientError(f"the connection failed ({kind})", errno.ECONNABORTED)


def range_reply(content_range: str, tag: str, data: bytes, start: int, end: int) -> Reply:
    """Of a 206. It may be short only where the object ends."""
    span, _, total = content_range.removeprefix("bytes ").partition("/")
    if span.partition("-")[0] != str(start) or not total.isdecimal():
        raise Failure("the server gave another range than was asked for, or no size")
    if len(data) < min(end, int(total)) - start:
        raise TransientError("the server's answer was cut short", errno.ECONNABORTED)
    return Reply(data[: end - start], version_from(int(total), tag))


async def persist(attempt: Callable[[], Awaitable[T]], is_wanted: Callable[[], bool]) -> T:
    """The only layer that tries again. The libraries' own are turned off or passed by."""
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
        raise Failure(f"{failure.why}, {len(PAUSES) + 1} times over", failure.code) from None
