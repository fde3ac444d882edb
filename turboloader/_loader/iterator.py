"""One pass over a loader: starts its workers, takes its batches, and ends it."""

import abc
import atexit
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from turboloader import _core
from turboloader._batch.executor import BatchStats, Executor, Workers
from turboloader._loader.data import Data
from turboloader._loader.loader_stats import LoaderStats
from turboloader._sampling import frameworks
from turboloader._sampling.epochs import Epochs
from turboloader._sampling.loops import Loop
from turboloader._sampling.schedule import BatchIndices, Schedule
from turboloader._util import resource_errors
from turboloader._util.errors import DataError
from turboloader._util.seeds import derive
from turboloader.transforms._run import batch_transforms

if TYPE_CHECKING:
    from turboloader._workers.iterable import IterableExecutor, Stream

_NO_BATCH = object()
_SECONDS_AT_EXIT = 5

_live: "weakref.WeakSet[LoaderIterator]" = weakref.WeakSet()


@atexit.register
def _end_all() -> None:
    """While threads can still take the GIL. See the note in csrc/bindings/python.h."""
    for each in list(_live):
        each._stop_workers()
    _core.await_threads(_SECONDS_AT_EXIT)


class Owner(NamedTuple):
    """What a pass needs of its loader."""

    data: Data
    epochs: Epochs
    ledger: LoaderStats
    batch_transform: Any
    count_batches: Callable[[], int]


class LoaderIterator(abc.ABC):
    """The iterator of a `Loader`.

    A batch that raises does not count as delivered, so a state that is saved then resumes with it.
    Asking for another batch moves past it, as in torch.
    """

    _loop: Loop | None = None  # Until the epoch is claimed.
    _accelerate_status: Any = None
    _has_failed_batch = False
    _last_skipped: DataError

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._earlier_claims = owner.epochs.claims
        self._faults = itertools.count()
        self._closed = False
        self._delivered = 0.0  # When the last batch was.
        self._lock = threading.Lock()
        self._process = os.getpid()
        _live.add(self)

    def __del__(self) -> None:
        """Not weakref.finalize: that would keep alive whatever the workers can reach."""
        self._leave()
        self._stop_workers()

    def __iter__(self) -> "LoaderIterator":
        return self

    def __len__(self) -> int:
        return self._owner.count_batches()

    def __next__(self) -> Any:
        if self._process != os.getpid():
            self._process, self._lock = os.getpid(), threading.Lock()
            self._after_fork()
        with self._lock:
            try:
                start = time.perf_counter()
                if self._loop is not None:
                    self._owner.epochs.count_request(self._loop)
                if self._has_failed_batch:
                    self._has_failed_batch = False
                    self._spend()
                if (batch := self._next_batch()) is not _NO_BATCH:
                    self._tell_accelerate()
                    last, self._delivered = self._delivered or start, time.perf_counter()
                    self._owner.ledger.add_times(self._delivered - last, self._delivered - start)
                    self._spend()  # As late as can be: until here, Ctrl-C only repeats the work.
                    return batch
            except BaseException as error:
                self._leave()
                self._after_exception()
                if isinstance(error, StopIteration):  # It would end the epoch early, unnoticed.
                    raise RuntimeError("a data set or a callable raised StopIteration") from error
                raise
            if self._loop is not None:
                self._loop.has_ended = True
            self._leave()
            self._stop_workers()
            raise StopIteration

    def close(self) -> None:
        self._closed = True
        self._leave()
        self._stop_workers()

    @abc.abstractmethod
    def _next_batch(self) -> Any: ...

    @abc.abstractmethod
    def _stop_workers(self) -> None: ...

    @abc.abstractmethod
    def _after_fork(self) -> None: ...

    @abc.abstractmethod
    def _after_exception(self) -> None: ...

    @abc.abstractmethod
    def _spend(self) -> None: ...

    @abc.abstractmethod
    def _is_last_batch(self) -> bool:
        """Whether the batch that is being delivered ends the epoch."""

    def _unpadded_size(self) -> int:
        return 0

    @abc.abstractmethod
    def _batch_key(self) -> int:
        """Of the batch being delivered. It depends on where that stands in the epoch."""

    def _tell_accelerate(self) -> None:
        if self._accelerate_status is None and self._owner.epochs.reports_to_accelerate:
            self._accelerate_status = frameworks.begin_accelerate_epoch(self._unpadded_size())
        if self._accelerate_status is not None:
            self._accelerate_status.end_of_dataloader = self._is_last_batch()

    def _leave(self) -> None:
        """Notes that the script has left this loop, unless it asks for another batch."""
        if self._loop is not None:
            self._loop.is_open = False
        status, self._accelerate_status = self._accelerate_status, None
        if status is not None and status.gradient_state.initialized:
            status.end()

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("the loader was closed during this pass; call iter() for a new one")

    def _deliver(self, finish: Callable[[Any, BatchStats], Any], makings: Any) -> Any:
        """The user's batch, unless all of it was skipped."""
        ledger, account = self._owner.ledger, BatchStats()
        try:
            batch = finish(makings, account)
        finally:
            ledger.add_faults(account, self._faults)
        if account.tolerated:
            self._last_skipped = account.tolerated[-1]
        if account.samples and (batch_transform := self._owner.batch_transform) is not None:
            start = time.perf_counter()
            arguments = self._owner.data.arguments
            is_ours = arguments.is_batched and arguments.collate_fn is None
            batch = batch_transforms.run(
                batch_transform, batch, self._batch_key(), is_ours, account.on_host
            )
            account.seconds["python"] += time.perf_counter() - start
        ledger.add_batch(account)
        return batch if account.samples else _NO_BATCH


class IndexedIterator(LoaderIterator):
    """Workers live only while batches are being asked for.

    Any exception stops them, since a traceback can keep this object alive indefinitely. The pass's
    whole position is its schedule's `spent`, so a later `next` starts new workers from there and
    loses nothing. So does a forked child.
    """

    _executor: Executor
    _schedule: Schedule | None = None  # Until the epoch is claimed.
    _workers: Workers | None = None
    _skipped_batches = 0

    def _after_fork(self) -> None:
        self._workers = None

    def _stop_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers is not None:
            workers.stop()

    def _after_exception(self) -> None:
        self._stop_workers()

    def _spend(self) -> None:
        assert self._schedule is not None
        self._schedule.spent += 1

    def _is_last_batch(self) -> bool:
        assert self._schedule is not None
        return self._schedule[self._schedule.spent + 1] is None

    def _unpadded_size(self) -> int:
        assert self._schedule is not None
        return self._schedule.unpadded_size()

    def _batch_key(self) -> int:
        schedule = self._schedule
        assert schedule is not None
        request = schedule[schedule.spent]
        assert isinstance(request, BatchIndices)
        return derive(schedule.key, int(request.positions[0]), "batch_transform")

    def _claim(self) -> Schedule:
        self._check_open()
        data = self._owner.data
        self._executor = data.executor(afresh=True)
        if data.arguments.device is not None:
            from turboloader._gpu.executor import DeviceExecutor

            self._executor = DeviceExecutor(self._executor, data.arguments.device)
        self._skipped_batches = 0
        self._loop, self._schedule = self._owner.epochs.claim_schedule(
            self._executor.checks_indices, self._earlier_claims
        )
        return self._schedule

    def _next_batch(self) -> Any:
        if self._schedule is not None:
            return self._next_of(self._schedule)
        batch = self._next_of(schedule := self._claim())
        if batch is _NO_BATCH and schedule.rolls_over:
            assert self._loop is not None
            self._loop.has_ended = True
            self._stop_workers()
            return self._next_of(self._claim())
        return batch

    def _next_of(self, schedule: Schedule) -> Any:
        while (request := schedule[schedule.spent]) is not None:
            self._check_open()
            schedule.forget_spent()
            makings = None if isinstance(request, Exception) else self._wait(schedule)
            try:
                if isinstance(request, Exception):
                    raise request
                batch = self._deliver(self._executor.finish, makings)
                if batch is _NO_BATCH:
                    self._check_may_skip(schedule)
            except Exception as error:  # The network or the machine may do better next time.
                is_transient = resource_errors.is_transient(error) and error is not request
                self._has_failed_batch = not is_transient
                raise
            if batch is not _NO_BATCH:
                return batch
            schedule.spent += 1
        return _NO_BATCH

    def _check_may_skip(self, schedule: Schedule) -> None:
        """Raises unless a batch whose samples are all bad may be left out."""
        assert self._loop is not None
        self._skipped_batches += 1
        is_whole_epoch = self._skipped_batches > schedule.spent and not self._loop.start.delivered
        if self._owner.epochs.ranks_wait_for_each_other:
            problem = (
                "a batch has only bad samples, and without it this rank would fall out of step "
                "with the others; pass on_error='replace'"
            )
        elif is_whole_epoch and self._is_last_batch():
            problem = "all the samples of this epoch are bad"
        else:
            return
        last = self._last_skipped
        raise DataError(f"{problem}. The last was {last}", last.path, last.index, last.field)

    def _wait(self, schedule: Schedule) -> Any:
        start = time.perf_counter()
        if (workers := self._workers) is None:
            self._workers = workers = self._executor.start(schedule)
        makings = workers.wait(self._check_open)
        self._owner.ledger.add_wait(time.perf_counter() - start - workers.finishing_seconds)
        if schedule[schedule.spent + 1] is None:  # The caller may never ask for the end.
            self._stop_workers()
            assert self._loop is not None
            self._owner.epochs.check_ranks_agree(self._loop)
        return makings


class IterableIterator(LoaderIterator):
    """Of an iterable data set. Its workers hold its position, so they outlast an exception."""

    _stream: "Stream | None" = None
    _rolls_over = False

    def __init__(self, owner: Owner, executor: "IterableExecutor") -> None:
        super().__init__(owner)
        self._executor = executor

    def _after_fork(self) -> None:
        if self._stream is not None and self._executor.num_workers:
            self._closed = True

    def _stop_workers(self) -> None:
        if self._stream is not None:
            self._stream.stop()

    def _after_exception(self) -> None:
        pass

    def _spend(self) -> None:
        assert self._stream is not None
        self._stream.spend()

    def _is_last_batch(self) -> bool:
        assert self._stream is not None
        return self._stream.is_last()

    def _batch_key(self) -> int:
        assert self._stream is not None
        return derive(self._stream.key, self._stream.samples_with_next, "batch_transform")

    def _claim(self) -> "Stream":
        epochs = self._owner.epochs
        seed = epochs.seeding.seed
        self._loop = loop = epochs.claim(self._earlier_claims)
        loop.progress = self._stream = stream = self._executor.open(loop.start, seed)
        self._finish: Callable[[Any, BatchStats], Any] = stream.finish
        if (device := self._owner.data.arguments.device) is not None:
            from turboloader._gpu.executor import Delivery

            self._finish = Delivery(stream.finish, device)
        # Only by going on can one tell that a state was saved after the last batch.
        self._rolls_over = stream.is_resumed and not loop.was_named
        return stream

    def _next_batch(self) -> Any:
        self._check_open()
        stream, start = self._stream or self._claim(), time.perf_counter()
        if (parcel := stream.next()) is not None:
            self._owner.ledger.add_wait(time.perf_counter() - start)
            self._rolls_over, self._has_failed_batch = False, True
            batch = self._deliver(self._finish, parcel)
            self._has_failed_batch = False
            return batch
        if not self._rolls_over:
            return _NO_BATCH
        assert self._loop is not None
        self._loop.has_ended = True
        stream.stop()
        self._claim()
        return self._next_batch()
