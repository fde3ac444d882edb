"""The one thread on which this process makes its requests."""

import asyncio
import concurrent.futures
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from turboloader import _core
from turboloader._util import resource_errors

T = TypeVar("T")


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """A parent's stays in the cache: a forked child must not close what they share."""
    loop = asyncio.new_event_loop()
    loop.call_soon(_core.unbind_thread)
    with resource_errors.unmasked():
        threading.Thread(target=loop.run_forever, name="turboloader requests", daemon=True).start()
    return loop


def own_loop() -> asyncio.AbstractEventLoop:
    return _loop_of(os.getpid())


def run(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Waits in short spells, so that Ctrl-C is heard, and then gives the work up."""
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        while not concurrent.futures.wait([future], 0.05).done:
            pass
        return future.result()
    finally:
        future.cancel()
