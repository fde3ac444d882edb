"""Runs the event loop on which this process makes all its requests, in a thread of its own."""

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
    """Starts the event loop of a process.

    After a fork the parent's loop stays in the cache, since the child must not close the
    descriptors that they share.
    """
    loop = asyncio.new_event_loop()
    loop.call_soon(_core.unbind_thread)
    with resource_errors.unmasked():
        threading.Thread(target=loop.run_forever, name="turboloader requests", daemon=True).start()
    return loop


def own_loop() -> asyncio.AbstractEventLoop:
    return _loop_of(os.getpid())


def run(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Runs a coroutine on the loop and returns its result. Ctrl-C interrupts and cancels it."""
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        while not concurrent.futures.wait([future], 0.05).done:
            pass
        return future.result()
    finally:
        future.cancel()
