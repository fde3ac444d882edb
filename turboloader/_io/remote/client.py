"""Makes one store's requests in one process, with a limit, retries and checks of versions."""

import asyncio
import concurrent.futures
import contextlib
import errno
import functools
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from turboloader import _core
from turboloader._io.remote import drivers, loop, replies
from turboloader._io.remote.addresses import AddressBook
from turboloader._io.remote.replies import Reply, RequestError, Version
from turboloader._util.errors import file_changed
from turboloader._util.urls import PROTOCOLS, plain

T = TypeVar("T")

_A_PAGE = "the server gave a web page in place of the data, as when a login has expired"


def _always() -> bool:
    return True


def _refuse_web_page(reply: Reply | None) -> Reply | None:
    if reply is not None and reply.is_page and reply.data[:256].lstrip().startswith(b"<"):
        raise RequestError(_A_PAGE)
    return reply


class Client:
    def __init__(self, options: dict[str, Any], addresses: AddressBook) -> None:
        self._options = options
        self._addresses = addresses
        self._loop = loop.own_loop()
        self._drivers: dict[str, drivers.Driver] = {}
        self._slots = asyncio.Semaphore(replies.MAX_IN_FLIGHT)
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, calls: list[_core.MergedRequest]) -> None:
        """Starts requests for the core. Any thread may call it."""
        self._loop.call_soon_threadsafe(self._begin, calls)

    def each(self, ask: Callable[[str], Awaitable[T]], paths: Iterable[str]) -> list[T]:
        """Runs `ask` for all the paths concurrently and waits. A failure is raised as OSError."""

        async def one(path: str) -> T:
            try:
                async with self._slots:
                    return await ask(path)
            except RequestError as failure:
                if failure.code == errno.ESTALE:
                    raise file_changed(path, failure.why) from None
                raise OSError(failure.code or errno.EIO, failure.why, plain(path)) from None
            except TypeError as error:
                raise TypeError(f"storage_options do not suit {plain(path)}: {error}") from None

        async def together() -> list[T]:
            tasks = [asyncio.ensure_future(one(path)) for path in paths]
            try:
                return await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

        return loop.run(together(), self._loop)

    async def stat(self, path: str, is_wanted: Callable[[], bool] = _always) -> Reply | None:
        """Returns an object's version without its data, or None if there is no such object."""
        return await replies.with_retries(
            functools.partial(self._driver(path).stat, plain(path)), is_wanted
        )

    async def whole(self, path: str, is_wanted: Callable[[], bool] = _always) -> Reply | None:
        """Returns a whole object, or None if there is no such object."""
        attempt = functools.partial(self._driver(path).get, plain(path), None)
        return _refuse_web_page(await replies.with_retries(attempt, is_wanted))

    async def part(
        self,
        path: str,
        start: int,
        end: int,
        version: Version,
        is_wanted: Callable[[], bool] = _always,
    ) -> Reply:
        """Returns a range of an object's bytes, and fails if the object is no longer `version`."""
        attempt = functools.partial(self._driver(path).get, plain(path), (start, end))
        reply = await replies.with_retries(attempt, is_wanted)
        if reply is not None and reply.is_page and reply.version != version:
            raise RequestError(_A_PAGE)
        if reply is None or reply.version != version:
            how = "it is gone" if reply is None else "the server gives another version"
            raise RequestError(how, errno.ESTALE)
        return reply

    async def entries(self, path: str) -> dict[str, bool]:
        """Returns the names in a folder, and for each whether it is a folder too."""
        retry = functools.partial(replies.with_retries, is_wanted=_always)
        return dict(sorted(await self._driver(path).entries(plain(path).rstrip("/"), retry)))

    def close(self) -> concurrent.futures.Future[None]:
        return asyncio.run_coroutine_threadsafe(self._close(), self._loop)

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for driver in self._drivers.values():
            await driver.close()

    def _driver(self, path: str) -> drivers.Driver:
        protocol = PROTOCOLS[path.partition("+")[0]]
        if protocol not in self._drivers:
            if protocol == "http":
                self._drivers[protocol] = drivers.Http(self._options, self._addresses)
            else:
                kind = drivers.S3 if protocol == "s3" else drivers.Gcs
                self._drivers[protocol] = kind(self._options)
        return self._drivers[protocol]

    def _begin(self, calls: list[_core.MergedRequest]) -> None:
        for call in calls:
            task = self._loop.create_task(self._serve(call))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _serve(self, call: _core.MergedRequest) -> None:
        """Answers one of the core's requests. Whatever happens, nobody is left waiting for it."""
        path = os.fsdecode(call.path)
        try:
            async with contextlib.nullcontext() if call.is_urgent else self._slots:
                if not call.is_wanted:
                    return
                reply = await self._answer(call, path)
            call.finish(*((b"", None) if reply is None else reply[:2]))
        except RequestError as failure:
            where = f"cannot read {plain(path)}: " if failure.code not in (0, errno.ESTALE) else ""
            call.fail(os.fsencode(where + failure.why), failure.code)
        except BaseException as error:
            call.fail(os.fsencode(f"cannot read {plain(path)}: {type(error).__name__}"), errno.EIO)

    def _answer(self, call: _core.MergedRequest, path: str) -> Awaitable[Reply | None]:
        def is_wanted() -> bool:
            return call.is_wanted

        if (kind := call.kind) == "range":
            return self.part(path, *call.range, is_wanted)
        return (self.whole if kind == "whole" else self.stat)(path, is_wanted)
