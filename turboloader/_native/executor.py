"""Batches from the core's threads."""

import math
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from turboloader import _core
from turboloader._batch.executor import BatchStats, Executor, Ticket, Workers
from turboloader._batch.options import LoaderOptions
from turboloader._fields import chunking
from turboloader._native.batch_plan import BatchOptions, BatchPlan
from turboloader._native.read_ahead import ReadAhead
from turboloader._sampling.schedule import BatchIndices, Schedule
from turboloader._sources.arrays import fallback
from turboloader._util import cache_folder, nesting
from turboloader._util.cpus import default_workers
from turboloader._util.errors import DataError

if TYPE_CHECKING:
    from turboloader._gpu.pinned import PinnedMemory

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between calls into the core.


class NativeExecutor(Executor):
    is_native = True
    checks_indices = True

    def __init__(self, recipe: BatchOptions, arguments: LoaderOptions) -> None:
        self._arguments = arguments
        self._pools: dict[int, _core.BufferPool] = {}
        self._caches: dict[int, _core.SampleCache] = {}
        self._built_ns = time.time_ns()
        self._budget = _core.CacheBudget(arguments.cache_bytes)
        self.notes = cache_folder.jpeg_notes(self._built_ns)  # Those of the latest pass.
        self._use(recipe)
        workers = arguments.num_workers
        self.num_workers = default_workers() if workers is None else workers
        self._depth = arguments.prefetch_factor or self._choose_depth()

    def _use(self, recipe: BatchOptions) -> None:
        self.close()
        self._recipe = recipe
        self.assembly = BatchPlan(recipe)

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeExecutor, (self._recipe, self._arguments)

    def chunking(self) -> chunking.Chunking | None:
        return self._recipe.source._chunking()

    def split(self) -> dict[str, dict[str, list[str]]]:
        return self.assembly.split()

    def start(self, schedule: Schedule) -> Workers:
        columns, reading = self._prepare()
        is_remote, has_sampler = self._recipe.source._is_remote(), self._arguments.has_sampler
        scouting = ReadAhead(columns, reading, schedule, is_remote, has_sampler)
        engine = self._engine(schedule.key, columns, reading)
        return _Threads(engine, scouting, schedule, self._depth, self._arguments.timeout)

    def engine(self, key: int) -> _core.Engine:
        return self._engine(key, *self._prepare())

    def _prepare(self) -> tuple[list[_core.Output], _core.ReadOptions]:
        try:
            self._recipe.source._check_unchanged()
        except DataError:  # The caches may hold samples that were read after the change.
            self._caches.clear()
            raise
        arguments, workers = self._arguments, self.num_workers
        access = arguments.shuffle or arguments.has_sampler  # A sampler may go anywhere.
        reading = _core.ReadOptions(
            arguments.max_sample_bytes,
            chunking.cache_bytes(self.chunking(), access, workers),
            read_ahead=0 if access else workers,
        )
        self.notes = cache_folder.jpeg_notes(self._built_ns)
        return self.assembly.columns(self._pool, self._cache, self.notes), reading

    def _engine(
        self, key: int, columns: list[_core.Output], reading: _core.ReadOptions
    ) -> _core.Engine:
        size, on_error = len(self._recipe.source), _core.OnError[self._arguments.on_error]
        return _core.Engine(columns, size, key, on_error, reading, self.num_workers, self._depth)

    def finish(self, makings: _core.BatchResult, account: BatchStats) -> Any:
        try:
            makings.raise_if_failed()
        except _core.BadSample as cause:  # Of no one sample.
            raise DataError(str(cause)) from None
        columns = makings.take_columns()
        if (fault := makings.fatal_fault) is not None:
            # The account's is a twin: the one that is raised will hold the caller's frames.
            account.fatal = self.assembly.error(fault)
            raise self.assembly.error(fault)
        account.tolerated += map(self.assembly.error, makings.faults)

        start, indices, costs = time.perf_counter(), makings.indices, makings.costs
        batch = self.assembly.finish(columns, indices, makings) if len(indices) else None
        if self._arguments.pin_memory and self._arguments.device is None:
            batch = nesting.map_within(self._pinned().pin, batch)
        account.samples, account.seconds = len(indices), costs.seconds
        account.counts.update(costs.counts)
        account.seconds["python"] += time.perf_counter() - start
        return batch

    def close(self) -> None:
        self._pools.clear()
        self._caches.clear()

    def _cache(self, column: int) -> _core.SampleCache | None:
        if self._arguments.cache_bytes and column not in self._caches:
            self._caches[column] = _core.SampleCache(self._budget, len(self._recipe.source))
        return self._caches.get(column)

    def _pool(self, column: int) -> _core.BufferPool:
        if column not in self._pools:
            # Enough for the batches ahead, the one in the user's hands, and the one before it.
            make = self._pinned().pool if self._arguments.pins else _core.BufferPool
            self._pools[column] = make(max_idle=self._depth + 2)
        return self._pools[column]

    def _pinned(self) -> "PinnedMemory":
        from turboloader._gpu.pinned import PinnedMemory

        return PinnedMemory(self._arguments.device)

    def _choose_depth(self) -> int:
        """How many batches are with the engine at a time."""
        workers, batch_size = self.num_workers, self._arguments.batch_size or 1
        # Every worker needs a few samples ahead. Batches of few bytes are made so quickly that
        # workers would fall asleep between them, and it costs little to hold more. With "chunks"
        # all decoding falls at the start of a window, so workers should be a window ahead.
        useful = 256 if self._arguments.shuffle == "chunks" else 8 * workers
        if self._arguments.has_sampler:  # What is read ahead of it is lost at a `break`.
            useful = 0
        affordable = min(2**25 // max(batch_size * self.assembly.sample_bytes, 1), useful)
        least = 4 if self.assembly.uses_gpu else 2  # Those batches are small, and quickly made.
        return max(least, math.ceil(4 * workers / batch_size), int(affordable))


def next_result(
    engine: _core.Engine, timeout: float, check_open: Callable[[], None]
) -> _core.BatchResult:
    """Waits for the engine's next batch. A timeout of 0 means no limit."""
    start = time.perf_counter()
    while (result := engine.next(min(timeout or _POLL_SECONDS, _POLL_SECONDS))) is None:
        check_open()
        if timeout and time.perf_counter() - start >= timeout:
            raise RuntimeError(f"Loader timed out after {timeout} seconds without a batch")
    return result


class _Threads(Workers):
    def __init__(
        self,
        engine: _core.Engine,
        scouting: ReadAhead,
        schedule: Schedule,
        depth: int,
        timeout: float,
    ) -> None:
        self._engine = engine
        self._scouting = scouting
        self._schedule = schedule
        self._depth = depth
        self._timeout = timeout
        self._submitted = self._taken = schedule.spent

    def wait(self, check_open: Callable[[], None]) -> _core.BatchResult:
        self._submit_ahead()
        return self._take(next_result(self._engine, self._timeout, check_open))

    def poll(self) -> _core.BatchResult | None:
        result = self._engine.next(0) if self._taken < self._submitted else None
        return None if result is None else self._take(result)

    def stop(self) -> None:
        self._scouting.stop()
        self._engine.stop()
        fallback.close_files()

    def _take(self, result: _core.BatchResult) -> _core.BatchResult:
        self._taken += 1
        self._scouting.note(result)
        self._submit_ahead()
        return result

    def _submit_ahead(self) -> None:
        self._scouting.advance(self._taken, self._depth)
        while self._submitted < self._taken + self._depth:
            request = self._schedule[self._submitted]
            if not isinstance(request, BatchIndices):
                return
            self._engine.submit(*request)
            self._submitted += 1


class NativeFetcher:
    """Makes a batch on the calling thread, for a transform that needs a process to itself."""

    def __init__(self, executor: NativeExecutor) -> None:
        self._executor = executor
        self._engine: tuple[object, _core.Engine] | None = None  # With its key and process.

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeFetcher, (self._executor,)

    def __call__(self, ticket: Ticket, account: BatchStats) -> Any:
        held, self._engine = self._engine, None  # An interrupted engine would be a batch behind.
        own = (ticket.key, os.getpid())
        engine = (
            held[1] if held is not None and held[0] == own else self._executor.engine(ticket.key)
        )
        engine.submit(np.array(ticket.indices), np.array(ticket.positions))
        while (result := engine.next(_POLL_SECONDS)) is None:
            pass
        self._engine = (own, engine)
        return self._executor.finish(result, account)
