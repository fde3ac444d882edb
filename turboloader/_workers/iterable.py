"""Makes the batches of an iterable dataset. Each worker iterates over its own copy."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch.utils.data

from turboloader._batch.executor import BatchStats, Workers
from turboloader._batch.options import LoaderOptions
from turboloader._sampling.iterable import IterableProgress, WorkerBatch, WorkerPosition
from turboloader._sampling.stateful_iterator import StatefulIterator
from turboloader._util.seeds import derive
from turboloader._workers.deferred import Deferral
from turboloader._workers.executor import PythonExecutor
from turboloader._workers.finisher import Finisher
from turboloader._workers.pool import IdlePool, WorkerPool
from turboloader._workers.result import BatchResult


class IterableExecutor(PythonExecutor[IterableProgress]):
    can_restart = False  # Only the running workers know where they are in the dataset.

    def start(self, progress: IterableProgress) -> Workers:
        key = torch.tensor(progress.key, device="cpu")
        batches = _IterableBatches(
            self._dataset, self._options, key, progress.restored, progress.turn
        )
        if not self.num_workers:
            progress.incoming = iter(batches)
            return _IterableWorkers(progress, None, self._idle)
        # Workers that resume would start from the same positions in every epoch, so none is kept.
        resumes = progress.restored or progress.turn
        idle = IdlePool(is_persistent=False) if resumes else self._idle
        pool = idle.take() or _IterablePool(batches)
        pool.key.fill_(progress.key)
        pool.start(progress.key)
        progress.incoming = pool
        return _IterableWorkers(progress, pool, idle)


class _IterableWorkers(Workers):
    def __init__(
        self, progress: IterableProgress, pool: WorkerPool | None, idle: IdlePool[Any]
    ) -> None:
        self._progress = progress
        self._pool = pool
        self._idle = idle

    def wait(self, check_open: Callable[[], None]) -> Any:
        return self._progress.current_result()

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            self._idle.keep_or_shut_down(pool)


@dataclasses.dataclass(eq=False)
class _IterableBatches(torch.utils.data.IterableDataset[WorkerBatch]):
    """A torch dataset whose samples are whole batches of the user's dataset."""

    dataset: Any
    options: LoaderOptions
    key: Any  # Persistent workers learn each epoch's key through this tensor in shared memory.
    restored: list[WorkerPosition]
    turn: int  # torch asks worker 0 first, so those before this one must give up their turn.

    def __iter__(self) -> Iterator[WorkerBatch]:
        return _IterableFetcher(self)


class _IterablePool(WorkerPool):
    def __init__(self, batches: _IterableBatches) -> None:
        self.key = batches.key.share_memory_()
        super().__init__(batches, batches.options)


class _IterableFetcher:
    """Makes one worker's batches. It is not a generator, since an error would end one."""

    def __init__(self, batches: _IterableBatches) -> None:
        worker = torch.utils.data.get_worker_info()
        self._number = 0 if worker is None or not batches.options.num_workers else worker.id
        self._options = batches.options
        self._finisher = Finisher(batches.options)
        self._deferral = Deferral(batches.options)
        self._position = batches.restored[self._number] if batches.restored else WorkerPosition()
        self._gives_up_turn = self._number < batches.turn
        self._key = derive(batches.key.item(), self._number)
        self._samples = StatefulIterator(
            batches.dataset, self._position.state, batches.options.tracks_dataset_state
        )
        if self._position.ended and self._position.state is not None:
            self._samples.drain()

    def __iter__(self) -> "_IterableFetcher":
        return self

    def __next__(self) -> WorkerBatch:
        if self._position.ended:
            raise StopIteration
        make = partial(self._deferral.run, self._make)
        result = None if self._gives_up_turn else BatchResult.of(make)
        if result is not None and result.error is None and not result.stats.samples:
            raise StopIteration
        self._gives_up_turn = False
        return WorkerBatch(self._number, self._position, result, self._samples.keeps_state)

    def _make(self, stats: BatchStats) -> Any:
        start, before, size = time.perf_counter(), self._position, self._options.batch_size or 1
        samples = list(itertools.islice(self._samples.items, size))
        ended = len(samples) < size
        state = before.state if ended else self._samples.state()
        self._position = WorkerPosition(state, before.samples + len(samples), ended)
        if not samples or (ended and self._options.drop_last):
            return None
        if self._finisher.transforms:
            keys = (derive(self._key, number) for number in itertools.count(before.samples))
            samples = list(map(self._finisher.transform, samples, keys))
        batch = self._finisher.collate(samples)
        stats.samples, stats.seconds["python"] = len(samples), time.perf_counter() - start
        return batch
