"""One pass over a loader: keeps the engine fed, takes its batches, and ends it."""

import itertools
import os
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any

from turboloader import _core
from turboloader._assembly import Assembly
from turboloader._order import Request, Schedule
from turboloader._sources import fallback

if TYPE_CHECKING:
    from turboloader._loader import Loader

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between calls into the core.
_NO_BATCH = object()


class Pass:
    """The iterator of a `Loader`.

    Workers live only while batches are being asked for. Any exception stops them, since a
    traceback can keep this object alive indefinitely. The pass's whole position is `_spent`, so a
    later `next` starts new workers from there and loses nothing. So does a forked child.
    """

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader
        self._assembly = Assembly(loader._recipe)
        self._schedule: Schedule | None = None  # Until the epoch is claimed.
        self._spent = 0  # Batches that were delivered, or that raised.
        self._submitted = 0
        self._engine: _core.Engine | None = None
        self._faults = itertools.count()
        self._closed = False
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
                self._stop_workers()
                raise StopIteration
            self._spent += 1  # As late as can be: until here, Ctrl-C only repeats the work.
            return batch

    def close(self) -> None:
        self._closed = True
        self._stop_workers()

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("the loader was closed during this pass; call iter() for a new one")

    def _stop_workers(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            self._finalizer()
            fallback.close_files()

    def _start_workers(self, key: int) -> _core.Engine:
        loader = self._loader
        engine = _core.Engine(
            self._assembly.columns(loader._pool),
            len(loader.dataset),
            key,
            _core.OnError[loader._on_error],
            loader._read_options(),
            loader.num_workers,
            loader._depth,
        )
        # This also runs at exit, while the workers can still take the GIL.
        self._finalizer = weakref.finalize(self, engine.stop)
        self._submitted = self._spent
        self._engine = engine
        return engine

    def _next_batch(self) -> Any:
        if self._schedule is None:
            self._check_open()
            self._schedule = self._loader._order.claim()
        schedule = self._schedule
        while (request := schedule[self._spent]) is not None:
            self._check_open()
            schedule.forget(self._spent - 1)
            outcome = request if isinstance(request, Exception) else self._wait(schedule)
            try:
                batch = self._deliver(outcome)
            except Exception:  # As in torch, a batch that raises is spent.
                self._spent += 1
                raise
            if batch is not _NO_BATCH:
                return batch
            self._spent += 1
        return _NO_BATCH

    def _wait(self, schedule: Schedule) -> _core.BatchResult:
        engine = self._engine or self._start_workers(schedule.key)

        def submit_ahead_of(number: int) -> None:
            while self._submitted < number + self._loader._depth:
                request = schedule[self._submitted]
                if not isinstance(request, Request):
                    return
                engine.submit(*request)
                self._submitted += 1

        submit_ahead_of(self._spent)
        timeout = self._loader.timeout
        start = time.perf_counter()
        while (result := engine.next(min(timeout or _POLL_SECONDS, _POLL_SECONDS))) is None:
            self._check_open()
            if timeout and time.perf_counter() - start >= timeout:
                raise RuntimeError(f"Loader timed out after {timeout} seconds without a batch")
        self._loader._ledger.add_wait(time.perf_counter() - start)

        submit_ahead_of(self._spent + 1)
        if schedule[self._spent + 1] is None:  # The caller may never ask for the end.
            self._stop_workers()
        return result

    def _deliver(self, result: _core.BatchResult | Exception) -> Any:
        """The user's batch, unless all of it was skipped."""
        if isinstance(result, Exception):
            raise result
        ledger = self._loader._ledger
        columns = result.take_columns()
        if result.fatal_fault is not None:
            # The ledger's is a twin: the one that is raised will hold the caller's frames.
            ledger.add_error(self._assembly.error(result.fatal_fault))
            raise self._assembly.error(result.fatal_fault)
        for fault in result.faults:
            ledger.add_tolerated(self._assembly.error(fault), next(self._faults))

        start = time.perf_counter()
        samples = len(result.indices)
        batch = self._assembly.finish(columns, result) if samples else _NO_BATCH
        ledger.add_batch(samples, result.costs, time.perf_counter() - start)
        return batch
