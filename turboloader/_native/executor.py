"""Makes batches on the core's threads."""

import itertools
import math
import os
import time
import traceback
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from turboloader import _core
from turboloader._batch.executor import BatchStats, BatchTask, Executor, Workers
from turboloader._batch.options import LoaderOptions
from turboloader._fields import chunking
from turboloader._native.batch_plan import BatchOptions, BatchPlan
from turboloader._native.read_ahead import ReadAhead
from turboloader._sampling.schedule import BatchIndices, Schedule
from turboloader._sources.arrays import fallback
from turboloader._util import cache_folder, nesting, resource_errors
from turboloader._util.cpus import default_workers
from turboloader._util.errors import DataError

_POLL_SECONDS = 0.05  # Python handles Ctrl-C only between calls into the core.


class PinnedAllocator(Protocol):
    def pool(self, max_idle: int) -> _core.BufferPool: ...

    def pin(self, value: Any) -> Any: ...


# It is called only when memory is needed, since that starts CUDA and picks the current GPU.
PinnedMemoryFactory: TypeAlias = Callable[[], PinnedAllocator]


class NativeExecutor(Executor[Schedule]):
    """Runs a batch plan on an engine. Its batches are in `pinned` memory if that is given."""

    is_native = True
    checks_indices = True

    def __init__(
        self,
        batch_options: BatchOptions,
        options: LoaderOptions,
        pinned: PinnedMemoryFactory | None = None,
    ) -> None:
        self._options = options
        self._pinned = pinned
        self._pools: dict[tuple[int, bool], _core.BufferPool] = {}
        self._caches: dict[int, _core.SampleCache] = {}
        self._budget = _core.CacheBudget(options.cache_bytes)
        self.jpeg_index = cache_folder.jpeg_index_cache(options.built_ns)  # It is new each epoch.
        self._use(batch_options)
        self.default_workers, workers = default_workers(), options.num_workers
        self.num_workers = self.default_workers if workers is None else workers
        self._depth = options.prefetch_factor or self._choose_depth()

    def _use(self, batch_options: BatchOptions) -> None:
        self.close()
        self.batch_options = batch_options
        self.batch_plan = BatchPlan(batch_options)

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeExecutor, (self.batch_options, self._options, self._pinned)

    def chunking(self) -> chunking.Chunking | None:
        return self.batch_options.source._chunking()

    def split(self) -> dict[str, dict[str, list[str]]]:
        return self.batch_plan.split()

    def start(self, progress: Schedule) -> Workers:
        outputs, read_options = self._prepare()
        is_remote, has_sampler = self.batch_options.source._is_remote(), self._options.has_sampler
        read_ahead = ReadAhead(outputs, read_options, progress, is_remote, has_sampler)
        engine = self._engine(progress.key, outputs, read_options)
        return _Threads(engine, read_ahead, progress, self._depth, self._options.timeout)

    def engine(self, key: int) -> _core.Engine:
        return self._engine(key, *self._prepare())

    def _prepare(self) -> tuple[list[_core.Output], _core.ReadOptions]:
        try:
            self.batch_options.source._check_unchanged()
        except DataError:  # The caches may hold samples that were read after the change.
            self._caches.clear()
            raise
        options, workers = self._options, self.num_workers
        access = options.shuffle or options.has_sampler  # A sampler may go anywhere.
        read_options = _core.ReadOptions(
            options.max_sample_bytes,
            chunking.cache_bytes(self.chunking(), access, workers),
            read_ahead=0 if access else workers,
        )
        self.jpeg_index = cache_folder.jpeg_index_cache(self._options.built_ns)
        outputs = self.batch_plan.core_outputs(self._pool, self._cache, self.jpeg_index)
        return outputs, read_options

    def _engine(
        self, key: int, outputs: list[_core.Output], read_options: _core.ReadOptions
    ) -> _core.Engine:
        size, on_error = len(self.batch_options.source), _core.OnError[self._options.on_error]
        ends = itertools.accumulate(count for count, _ in self.batch_options.source._shares() or ())
        return _core.Engine(
            outputs, size, key, on_error, read_options, self.num_workers, self._depth, list(ends)
        )

    def finish(self, result: _core.BatchResult, stats: BatchStats) -> Any:
        try:
            result.raise_if_failed()
        except _core.BadSample as cause:  # No single sample is to blame.
            raise DataError(str(cause)) from None
        except OSError as error:
            if len(traceback.extract_tb(error.__traceback__)) == 1:  # No callable raised it.
                resource_errors.mark_transient(error)
            raise
        outputs = result.take_outputs()
        if (fault := result.fatal_fault) is not None:
            # The stats get a copy, since the error that is raised will hold the caller's frames.
            stats.fatal = self.batch_plan.error(fault)
            raise self.batch_plan.error(fault)
        stats.tolerated += map(self.batch_plan.error, result.faults)

        start, indices, costs = time.perf_counter(), result.indices, result.costs
        batch = self.batch_plan.finish(outputs, indices, result) if len(indices) else None
        if self._pinned is not None and self._options.device is None:
            batch = nesting.map_within(self._pinned().pin, batch)
        stats.samples, stats.seconds = len(indices), costs.seconds
        stats.counts.update(costs.counts)
        stats.seconds["python"] += time.perf_counter() - start
        return batch

    def close(self) -> None:
        self._pools.clear()
        self._caches.clear()

    def _cache(self, output: int) -> _core.SampleCache | None:
        if self._options.cache_bytes and output not in self._caches:
            self._caches[output] = _core.SampleCache(self._budget, len(self.batch_options.source))
        return self._caches.get(output)

    def _pool(self, output: int, of_samples: bool) -> _core.BufferPool:
        if (key := (output, of_samples)) not in self._pools:
            # It keeps the batches ahead, the one in the user's hands, and the one before that.
            make = _core.BufferPool if self._pinned is None else self._pinned().pool
            in_batch = self._options.batch_size or 16 if of_samples else 1
            self._pools[key] = make(max_idle=min((self._depth + 2) * in_batch, 8192))
        return self._pools[key]

    def _choose_depth(self) -> int:
        """Chooses how many batches the engine works on at a time."""
        workers, batch_size = self.num_workers, self._options.batch_size or 1
        # Every worker needs a few samples ahead. Batches of few bytes are made so quickly that
        # workers would fall asleep between them, and it costs little to hold more. With "chunks"
        # all decoding falls at the start of a window, so workers should be a window ahead.
        useful = 256 if self._options.shuffle == "chunks" else min(8 * workers, 32)
        if self._options.has_sampler:  # Indices that were drawn ahead are lost at a `break`.
            useful = 0
        affordable = min(2**25 // max(batch_size * self.batch_plan.sample_bytes, 1), useful)
        least = 4 if self.batch_plan.uses_gpu else 2  # A GPU's batches are small and quick.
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
    """Keeps the engine `depth` batches ahead of the loop."""

    def __init__(
        self,
        engine: _core.Engine,
        read_ahead: ReadAhead,
        schedule: Schedule,
        depth: int,
        timeout: float,
    ) -> None:
        self._engine = engine
        self._read_ahead = read_ahead
        self._schedule = schedule
        self._depth = depth
        self._timeout = timeout
        self._submitted = self._taken = schedule.consumed

    def wait(self, check_open: Callable[[], None]) -> _core.BatchResult:
        self._submit_ahead()
        return self._take(next_result(self._engine, self._timeout, check_open))

    def poll(self) -> _core.BatchResult | None:
        result = self._engine.next(0) if self._taken < self._submitted else None
        return None if result is None else self._take(result)

    def stop(self) -> None:
        self._read_ahead.stop()
        self._engine.stop()
        fallback.close_files()

    def _take(self, result: _core.BatchResult) -> _core.BatchResult:
        self._taken += 1
        self._read_ahead.observe(result)
        self._submit_ahead()
        return result

    def _submit_ahead(self) -> None:
        self._read_ahead.advance(self._taken, self._depth)
        while self._submitted < self._taken + self._depth:
            batch = self._schedule[self._submitted]
            if not isinstance(batch, BatchIndices):
                return
            self._engine.submit(*batch)
            self._submitted += 1


class NativeFetcher:
    """Makes a batch on the calling thread, for a step that needs a process to itself."""

    def __init__(self, executor: NativeExecutor) -> None:
        self._executor = executor
        self._engine: tuple[object, _core.Engine] | None = None  # It serves one epoch and process.

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeFetcher, (self._executor,)

    def __call__(self, task: BatchTask, stats: BatchStats) -> Any:
        held, self._engine = self._engine, None  # An interrupted engine would be a batch behind.
        own = (task.key, os.getpid())
        engine = held[1] if held is not None and held[0] == own else self._executor.engine(task.key)
        engine.submit(np.array(task.indices), np.array(task.positions))
        while (result := engine.next(_POLL_SECONDS)) is None:
            pass
        self._engine = (own, engine)
        return self._executor.finish(result, stats)
