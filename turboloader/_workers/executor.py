"""Makes batches in Python, in worker processes or on the calling thread."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

from turboloader._batch.executor import BatchStats, BatchTask, Executor, P, Workers
from turboloader._batch.options import LoaderOptions
from turboloader._fields.chunking import Chunking
from turboloader._sampling.schedule import Schedule
from turboloader._util import tensors
from turboloader._workers.deferred import Deferral
from turboloader._workers.pool import IdlePool, WorkerPool
from turboloader._workers.result import BatchResult, pinned

Fetcher: TypeAlias = Callable[[BatchTask, BatchStats], Any]  # It makes the batch of a task.


class PythonExecutor(Executor[P]):
    """Holds what the executors for map-style and for iterable datasets have in common."""

    def __init__(self, dataset: Any, options: LoaderOptions) -> None:
        self.num_workers = options.num_workers or 0
        self._dataset = dataset
        self._options = options
        self._idle: IdlePool[Any] = IdlePool(options.persistent_workers)

    def finish(self, result: BatchResult, stats: BatchStats) -> Any:
        batch, options = result.unwrap(stats), self._options
        if options.output != "torch":
            return tensors.from_torch(batch)
        # torch's thread has pinned what came from a worker, and a device transfer pins for itself.
        must_pin = options.pin_memory and options.device is None and not self.num_workers
        return pinned(batch) if must_pin else batch

    def close(self) -> None:
        self._idle.clear()


class MapStyleExecutor(PythonExecutor[Schedule]):
    """Makes batches by index. If the fetcher runs a native executor, `native` is that one."""

    def __init__(
        self,
        dataset: Any,
        fetcher: Fetcher,
        options: LoaderOptions,
        native: Executor[Schedule] | None = None,
    ) -> None:
        super().__init__(dataset, options)
        self.checks_indices = native is not None
        self._batches = _MapStyleBatches(dataset, fetcher, options)
        self._native = native

    def chunking(self) -> Chunking | None:
        return None if self._native is None else self._native.chunking()

    def start(self, progress: Schedule) -> Workers:
        if not self.num_workers:
            return _InThisThread(self._batches, progress)
        pool = self._idle.take() or _MapStylePool(self._batches, self._options)
        return _InProcesses(pool, self._idle, progress)


class _MapStyleBatches:
    """A torch dataset whose keys are tasks, and whose samples are batch results."""

    def __init__(self, dataset: Any, fetcher: Fetcher, options: LoaderOptions) -> None:
        self.dataset = dataset
        self._fetcher = fetcher
        self._deferral = Deferral(options)

    def __getitem__(self, task: BatchTask) -> BatchResult:
        return BatchResult.of(partial(self._deferral.run, partial(self._fetcher, task)))


class _Tasks:
    """A torch sampler that gives the rest of a schedule. Each epoch puts in its own."""

    schedule: Schedule

    def __iter__(self) -> Iterator[BatchTask]:
        schedule = self.schedule
        for number in itertools.count(schedule.consumed):
            if (task := BatchTask.of(schedule, number)) is None:
                return
            yield task


class _MapStylePool(WorkerPool):
    def __init__(self, batches: _MapStyleBatches, options: LoaderOptions) -> None:
        self.tasks = _Tasks()
        super().__init__(batches, options, self.tasks)


class _InProcesses(Workers):
    def __init__(
        self, pool: _MapStylePool, idle: IdlePool[_MapStylePool], schedule: Schedule
    ) -> None:
        self._pool = pool
        self._idle = idle
        pool.tasks.schedule = schedule
        pool.start(schedule.key)

    def wait(self, check_open: Callable[[], None]) -> BatchResult:
        result: BatchResult | None = next(self._pool, None)
        check_open()
        if result is None:
            self._pool.is_reusable = False
            raise RuntimeError("the worker processes ended before the epoch did")
        return result

    def stop(self) -> None:
        self._idle.keep_or_shut_down(self._pool)


class _InThisThread(Workers):
    def __init__(self, batches: _MapStyleBatches, schedule: Schedule) -> None:
        self._batches = batches
        self._schedule = schedule

    def wait(self, check_open: Callable[[], None]) -> BatchResult:
        task = BatchTask.of(self._schedule, self._schedule.consumed)
        assert task is not None
        return self._batches[task]

    def stop(self) -> None:
        pass
