"""One pass over a loader: keeps the engine fed, takes its batches, and ends it."""

import itertools
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from turboloader import _core
from turboloader._assembly import Assembly
from turboloader._order import Request

if TYPE_CHECKING:
    from turboloader._loader import Loader

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between calls into the core.
_NO_BATCH = object()


class Pass:
    """The iterator of a `Loader`.

    Workers live only while batches are being asked for. Any exception stops them, since a
    traceback can keep this object alive indefinitely. The pass remembers what it had submitted, so
    a later `next` starts new workers and loses nothing; a forked child goes on in the same way.
    """

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader
        self._assembly = Assembly(loader._recipe)
        self._requests: Iterator[Request] | None = None  # None until the epoch is claimed.
        self._key = 0
        self._pending: deque[Request] = deque()
        self._engine: _core.Engine | None = None
        self._faults = itertools.count()
        self._closed = False
        self._ended = False
        self._lock = threading.Lock()
        self._process = os.getpid()

    def __iter__(self) -> "Pass":
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._process != os.getpid():
            self._process, self._lock, self._engine = os.getpid(), threading.Lock(), None
        with self._lock:
            try:
                batch = self._next_batch()
            except BaseException as error:
                self._stop_workers()
                if isinstance(error, StopIteration):  # It would end the epoch early, unnoticed.
                    raise RuntimeError("a transform or collate_fn raised StopIteration") from error
                raise
        if batch is _NO_BATCH:
            raise StopIteration
        return batch

    def close(self) -> None:
        self._closed = True
        self._stop_workers()

    def _stop_workers(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            self._finalizer()

    def _start_workers(self) -> _core.Engine:
        loader = self._loader
        engine = _core.Engine(
            self._assembly.columns(loader._pool),
            len(loader.dataset),
            self._key,
            _core.OnError[loader._on_error],
            loader.num_workers,
            loader._depth + 1,  # An interrupted batch rejoins a full queue.
        )
        # This also runs at exit, while the workers can still take the GIL.
        self._finalizer = weakref.finalize(self, engine.stop)
        self._engine = engine
        for request in self._pending:
            engine.submit(*request)
        return engine

    def _top_up(self) -> None:
        if self._requests is None:
            self._key, self._requests = self._loader._order.claim()
        room = max(self._loader._depth - len(self._pending), 0)
        for request in itertools.islice(self._requests, room):
            self._pending.append(request)
            if (engine := self._engine) is not None:
                engine.submit(*request)
        if not self._pending:
            self._ended = True
            self._stop_workers()

    def _wait(self) -> _core.BatchResult:
        engine = self._engine or self._start_workers()
        timeout = self._loader.timeout
        start = time.perf_counter()
        try:
            while (result := engine.next(min(timeout or _POLL_SECONDS, _POLL_SECONDS))) is None:
                self._check_open()
                if timeout and time.perf_counter() - start >= timeout:
                    raise RuntimeError(f"Loader timed out after {timeout} seconds without a batch")
            return result
        finally:
            self._loader._ledger.add_wait(time.perf_counter() - start)
            del engine  # A traceback must not keep its buffers.

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("the loader was closed during this pass; call iter() for a new one")

    def _next_batch(self) -> Any:
        while not self._ended:
            self._check_open()
            self._top_up()
            if self._pending and (batch := self._deliver(self._wait())) is not _NO_BATCH:
                return batch
        return _NO_BATCH

    def _deliver(self, result: _core.BatchResult) -> Any:
        """The user's batch, unless all of it was skipped."""
        ledger = self._loader._ledger
        request = self._pending.popleft()  # As in torch, a batch that raises is spent.
        try:
            columns = result.take_columns()
            if result.fatal_fault is not None:
                error = self._assembly.error(result.fatal_fault)
                ledger.add_error(error)
                raise error
            self._top_up()

            start = time.perf_counter()
            samples = len(result.indices)
            batch = self._assembly.finish(columns, result) if samples else _NO_BATCH
        except KeyboardInterrupt:  # That is no fault of the batch, which will come again.
            self._stop_workers()
            self._pending.appendleft(request)
            raise
        ledger.add_batch(samples, result.costs, time.perf_counter() - start)
        for fault in result.faults:
            ledger.add_tolerated(self._assembly.error(fault), next(self._faults))
        return batch
