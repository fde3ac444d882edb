"""Iterates over a loader for one epoch: starts the workers, takes their batches, and stops them."""

import atexit
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from turboloader import _core
from turboloader._batch.executor import BatchStats, Executor, Workers
from turboloader._loader.loader_stats import LoaderStats
from turboloader._loader.plan import LoaderPlan
from turboloader._sampling import frameworks
from turboloader._sampling.epochs import Epochs
from turboloader._sampling.loops import Loop
from turboloader._sampling.schedule import Progress
from turboloader._util import resource_errors
from turboloader._util.errors import DataError
from turboloader._util.seeds import derive
from turboloader.transforms._run import batch_transforms

_NO_BATCH = object()
_SECONDS_AT_EXIT = 5

_live: "weakref.WeakSet[LoaderIterator]" = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Stops all threads while they can still take the GIL. See csrc/bindings/python.h."""
    for iterator in list(_live):
        iterator._stop_workers()
    _core.await_threads(_SECONDS_AT_EXIT)


class LoaderIterator:
    """The iterator of a `Loader`. It takes its epoch when its first batch is asked for.

    A batch that raises does not count as delivered, so a state that is saved then resumes with it.
    Asking for another batch moves past it, as in torch.

    Any exception stops the workers, since a traceback can keep this object alive indefinitely. A
    later `next` starts new ones at the current batch and loses nothing, and so does a forked
    child. Only the workers of an iterable dataset keep running, since they hold its position.
    """

    # These are set when the epoch begins.
    _loop: Loop
    _progress: Progress
    _executor: Executor[Any]
    _is_hwc: bool

    _has_begun = False
    _workers: Workers | None = None
    _accelerate_status: Any = None
    _has_failed_batch = False
    _skipped_batches = 0
    _last_skipped: DataError

    def __init__(
        self, plan: LoaderPlan, epochs: Epochs, stats: LoaderStats, length: Callable[[], int]
    ) -> None:
        self._plan = plan
        self._epochs = epochs
        self._stats = stats
        self._length = length
        self._earlier_claims = epochs.claims
        self._error_numbers = itertools.count()
        self._is_closed = False
        self._last_delivery = 0.0
        self._lock = threading.Lock()
        self._process = os.getpid()
        _live.add(self)

    def __del__(self) -> None:
        # weakref.finalize would keep alive whatever the workers can reach.
        self._leave_loop()
        self._stop_workers()

    def __iter__(self) -> "LoaderIterator":
        return self

    def __len__(self) -> int:
        return self._length()

    def __next__(self) -> Any:
        if self._process != os.getpid():
            self._after_fork()
        with self._lock:
            try:
                start = time.perf_counter()
                if (batch := self._next_batch()) is not _NO_BATCH:
                    self._tell_accelerate()
                    last, now = self._last_delivery or start, time.perf_counter()
                    self._last_delivery = now
                    self._stats.add_times(now - last, now - start)
                    self._advance()  # This comes last: until here, Ctrl-C only repeats the work.
                    return batch
            except BaseException as error:
                self._leave_loop()
                if self._workers is not None and self._executor.can_restart:
                    self._stop_workers()
                if isinstance(error, StopIteration):  # It would end the epoch early, unnoticed.
                    raise RuntimeError("a dataset or a callable raised StopIteration") from error
                raise
            self._leave_loop()
            raise StopIteration

    def start(self) -> None:
        """Takes the epoch and starts the workers now, as torch's iterator does when it is made."""
        self._begin_epoch()
        self._workers = self._executor.start(self._progress)

    def close(self) -> None:
        self._is_closed = True
        self._leave_loop()
        self._stop_workers()

    def _next_batch(self) -> Any:
        if self._has_begun:
            self._epochs.count_request(self._loop)
        else:
            self._begin_epoch()
        if self._has_failed_batch:
            self._has_failed_batch = False
            self._advance()
        while (batch := self._next_in_epoch()) is _NO_BATCH:
            self._loop.has_ended = True
            self._stop_workers()
            self._epochs.check_ranks_agree(self._loop)
            if not self._progress.rolls_over:
                break
            self._begin_epoch()
        return batch

    def _begin_epoch(self) -> None:
        self._check_open()
        executor = self._plan.executor()
        if (device := self._plan.options.device) is not None:
            from turboloader._gpu.executor import DeviceExecutor

            executor = DeviceExecutor(executor, device)
        self._executor, self._workers, self._skipped_batches = executor, None, 0
        self._is_hwc = self._plan.gives_hwc
        self._loop, self._progress = self._epochs.begin(
            self._earlier_claims, executor.checks_indices
        )
        self._has_begun = True

    def _next_in_epoch(self) -> Any:
        progress = self._progress
        while not progress.ends_after(0):
            self._check_open()
            if (sampler_error := progress.sampler_error()) is not None:
                self._has_failed_batch = True
                raise sampler_error
            if (result := self._wait()) is None:
                break
            try:
                if (batch := self._finish(result)) is not _NO_BATCH:
                    return batch
                self._check_may_skip()
            except BaseException as error:
                # After Ctrl-C, or a fault of the network or the machine, the batch is made again.
                may_recover = not isinstance(error, Exception) or resource_errors.is_transient(
                    error
                )
                self._has_failed_batch = not (may_recover and self._executor.can_restart)
                raise
            progress.advance()
        return _NO_BATCH

    def _wait(self) -> Any:
        start = time.perf_counter()
        if (workers := self._workers) is None:
            self._workers = workers = self._executor.start(self._progress)
        if (result := workers.wait(self._check_open)) is None:
            return None
        self._stats.add_wait(time.perf_counter() - start - workers.finishing_seconds)
        if self._progress.ends_after(1):  # The script may never ask for the end.
            self._stop_workers()
            self._epochs.check_ranks_agree(self._loop)
        return result

    def _finish(self, result: Any) -> Any:
        """Returns the user's batch, or _NO_BATCH if all of its samples were skipped."""
        stats = BatchStats()
        try:
            batch = self._executor.finish(result, stats)
        finally:
            self._stats.add_errors(stats, self._error_numbers)
        if stats.tolerated:
            self._last_skipped = stats.tolerated[-1]
        if stats.samples and (batch_transform := self._plan.batch_transform) is not None:
            start, options = time.perf_counter(), self._plan.options
            key = derive(self._progress.key, self._progress.position(), "batch_transform")
            is_ours = options.is_batched and options.collate_fn is None
            batch = batch_transforms.run(
                batch_transform, batch, key, is_ours, stats.on_host, self._is_hwc
            )
            stats.seconds["python"] += time.perf_counter() - start
        if stats.samples and self._plan.jax_output is not None:
            batch = self._plan.jax_output(batch, stats.samples)
        self._stats.add_batch(stats)
        return batch if stats.samples else _NO_BATCH

    def _check_may_skip(self) -> None:
        """Raises unless a batch whose samples are all bad may be left out."""
        self._skipped_batches += 1
        is_whole_epoch = (
            self._skipped_batches > self._progress.consumed and not self._loop.start.delivered
        )
        if self._epochs.ranks_wait_for_each_other:
            problem = (
                "a batch has only bad samples, and without it this rank would fall out of step "
                "with the others; pass on_error='replace'"
            )
        elif is_whole_epoch and self._progress.is_last_batch():
            problem = "all the samples of this epoch are bad"
        else:
            return
        last = self._last_skipped
        raise DataError(f"{problem}. The last was {last}", last.path, last.index, last.field)

    def _advance(self) -> None:
        self._progress.rolls_over = False  # The epoch has had a batch, so it ends as usual.
        self._progress.advance()

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("the loader was closed during this epoch; call iter() for a new one")

    def _stop_workers(self) -> None:
        if (workers := self._workers) is not None:
            if self._executor.can_restart:
                self._workers = None
            workers.stop()

    def _after_fork(self) -> None:
        """Lets go of the parent's workers. Without them, an iterable dataset cannot go on."""
        self._process, self._lock = os.getpid(), threading.Lock()
        if self._workers is None or self._executor.can_restart:
            self._workers = None
        elif self._executor.num_workers:
            self._is_closed = True

    def _tell_accelerate(self) -> None:
        if self._accelerate_status is None and self._epochs.reports_to_accelerate:
            unpadded_size = self._progress.unpadded_size()
            self._accelerate_status = frameworks.begin_accelerate_epoch(unpadded_size)
        if self._accelerate_status is not None:
            self._accelerate_status.end_of_dataloader = self._progress.is_last_batch()

    def _leave_loop(self) -> None:
        """Records that the script has left this loop, until it asks for another batch."""
        if self._has_begun:
            self._loop.is_open = False
        status, self._accelerate_status = self._accelerate_status, None
        if status is not None and status.gradient_state.initialized:
            status.end()
