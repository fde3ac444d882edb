"""Iterable data sets. They have their own order, and only their own state can resume them."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any

import torch.utils.data

from turboloader._batch.executor import BatchStats
from turboloader._batch.options import LoaderOptions
from turboloader._sampling import ranks
from turboloader._sampling.rank_shard import Stage
from turboloader._sampling.state import IteratorState, damaged
from turboloader._sampling.stateful_iterator import StatefulIterator, check_own_rank
from turboloader._util.seeds import derive
from turboloader._workers.finisher import Finisher
from turboloader._workers.pool import BatchResult, Reserve, WorkerPool, in_output_type


@dataclasses.dataclass
class WorkerPosition:
    """Of one worker, in its own copy of the data set."""

    state: Any = None
    samples: int = 0
    ended: bool = False  # Then `state` is from before its last batch: see Cursor.


def _read_places(saved: list[Any]) -> list[WorkerPosition]:
    try:
        return [WorkerPosition(**place) for place in saved]
    except TypeError:
        raise damaged(f"its 'workers' is {saved!r:.80}") from None


@dataclasses.dataclass
class _Delivery:
    worker: int
    place: WorkerPosition
    parcel: BatchResult | None  # None only passes the turn.
    keeps_state: bool

    def pin_memory(self) -> "_Delivery":
        if self.parcel is not None:
            self.parcel.pin_memory()
        return self


class _Batches:
    """One worker's. It is no generator, since an error would end that."""

    def __init__(self, work: "_Work") -> None:
        worker = torch.utils.data.get_worker_info()
        self._number = 0 if worker is None or not work.arguments.num_workers else worker.id
        self._arguments = work.arguments
        self._finisher = Finisher(work.arguments)
        self._locate = work.places[self._number] if work.places else WorkerPosition()
        self._passes_turn = self._number < work.turn
        self._key = derive(work.key.item(), self._number)
        self._cursor = StatefulIterator(work.dataset, self._locate.state)
        if self._locate.ended and self._locate.state is not None:
            self._cursor.drain()

    def __iter__(self) -> "_Batches":
        return self

    def __next__(self) -> _Delivery:
        if self._locate.ended:
            raise StopIteration
        parcel = None if self._passes_turn else BatchResult.of(self._make)
        if parcel is not None and parcel.error is None and not parcel.account.samples:
            raise StopIteration
        self._passes_turn = False
        return _Delivery(self._number, self._locate, parcel, self._cursor.keeps_state)

    def _make(self, account: BatchStats) -> Any:
        start, before, size = time.perf_counter(), self._locate, self._arguments.batch_size or 1
        samples = list(itertools.islice(self._cursor.items, size))
        ended = len(samples) < size
        state = before.state if ended else self._cursor.state()
        self._locate = WorkerPosition(state, before.samples + len(samples), ended)
        if not samples or (ended and self._arguments.drop_last):
            return None
        if self._finisher.transforms:
            keys = (derive(self._key, number) for number in itertools.count(before.samples))
            samples = list(map(self._finisher.transform, samples, keys))
        batch = self._finisher.collate(samples)
        account.samples, account.seconds["python"] = len(samples), time.perf_counter() - start
        return batch


@dataclasses.dataclass(eq=False)
class _Work(torch.utils.data.IterableDataset[_Delivery]):
    dataset: Any
    arguments: LoaderOptions
    key: Any  # A tensor in shared memory, through which persistent workers learn each epoch's.
    places: list[WorkerPosition]
    turn: int  # Workers take turns from the first, so those before this one must pass.

    def __iter__(self) -> Iterator[_Delivery]:
        return _Batches(self)


class _StreamCrew(WorkerPool):
    def __init__(self, work: _Work) -> None:
        self.key = work.key.share_memory_()
        super().__init__(work, work.arguments)


class IterableExecutor:
    is_native = False

    def __init__(self, dataset: Any, arguments: LoaderOptions) -> None:
        self.dataset = dataset
        self.arguments = arguments
        self.num_workers = arguments.num_workers or 0
        self.reserve = Reserve(arguments)
        self._named_epoch: int | None = None

    @property
    def own_epoch(self) -> int | None:
        """What the data set was last told, by us or by the user."""
        own = getattr(self.dataset, "epoch", None)
        return own if type(own) is int else self._named_epoch

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)
            self._named_epoch = epoch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.dataset), self.arguments.batch_size or 1)
        return whole + bool(rest and not self.arguments.drop_last)

    def places(self, bookmark: IteratorState) -> list[WorkerPosition]:
        """Raises unless the pass can go on from there."""
        if bookmark.finished or not bookmark.delivered:
            return []
        if (saved := bookmark.note("workers", list)) is None:
            raise ValueError(
                f"this state is from the middle of an epoch, and {type(self.dataset).__name__} is "
                "iterable, so it can resume only through its own state_dict and load_state_dict"
            )
        if len(saved) != max(self.num_workers, 1):
            raise ValueError(
                f"this state holds that of an iterable data set in {len(saved)} worker(s), so it "
                f"cannot resume with num_workers={self.num_workers}"
            )
        return _read_places(saved)

    def open(self, start: IteratorState, seed: int) -> "Stream":
        is_same = start.note("epoch", int, self.own_epoch) == self.own_epoch
        return Stream(self, start if is_same else IteratorState(start.epoch), seed)

    def restore(self, bookmark: IteratorState) -> None:
        if self.places(bookmark):
            check_own_rank(bookmark, ranks.of_process().number, "an iterable dataset")
        if (epoch := bookmark.note("epoch", int)) is not None:
            self.set_epoch(epoch)
        saved = _read_places(bookmark.note("workers", list, []))
        if bookmark.finished and not self.num_workers and len(saved) == 1:
            StatefulIterator(self.dataset, saved[0].state).drain()  # It may count its own epochs.

    def close(self) -> None:
        self.reserve.clear()


class Stream:
    """One pass, and how far it has come."""

    def __init__(self, executor: IterableExecutor, start: IteratorState, seed: int) -> None:
        self._executor = executor
        self._start = start
        self._own_epoch = executor.own_epoch if hasattr(executor.dataset, "set_epoch") else None
        self.key = derive(seed, start.epoch, "draws", ranks.of_process().number) >> 1
        self._places = executor.places(start)
        self.is_resumed = bool(self._places)
        self._places = self._places or [
            WorkerPosition() for _ in range(max(executor.num_workers, 1))
        ]
        self._turn = start.note("turn", int, 0)
        self._keeps_state = self.is_resumed
        self.batches = 0
        self._is_sound = True  # The last wait did not fail.
        self._finished = start.finished
        self._crew: _StreamCrew | None = None
        self._deliveries: Iterator[Any] | None = None
        self._ahead: collections.deque[_Delivery] = collections.deque()  # Not yet spent.

    @property
    def samples(self) -> int:
        """Delivered in this epoch."""
        return sum(place.samples for place in self._places)

    @property
    def samples_with_next(self) -> int:
        """The same, once the batch that `next` gave has been spent."""
        delivery = self._ahead[0]
        return self.samples + delivery.place.samples - self._places[delivery.worker].samples

    def bookmark(self) -> IteratorState:
        executor = self._executor
        if self._start.finished:
            return self._start
        finished = self._finished
        if not self._keeps_state and hasattr(executor.dataset, "__len__"):  # It may be left there.
            finished = finished or 0 < len(executor) == self.batches
        notes: dict[str, Any] = {}
        if self._keeps_state:
            workers = [vars(place) for place in self._places]
            notes = {"rank": ranks.of_process().number, "turn": self._turn, "workers": workers}
        if self._own_epoch is not None:
            notes["epoch"] = self._own_epoch
        return IteratorState(self._start.epoch, finished, (Stage(1, self.samples),), notes)

    def next(self) -> BatchResult | None:
        """Gives the first batch that has not been spent."""
        self._finished = self._finished or not (self._ahead or self._fetch())
        return None if self._finished else self._ahead[0].parcel

    def is_last(self) -> bool:
        """Whether no batch follows that one. Only fetching another can tell."""
        return not (len(self._ahead) > 1 or self._fetch())

    def spend(self) -> None:
        delivery = self._ahead.popleft()
        self._places[delivery.worker] = delivery.place
        self._turn = (delivery.worker + 1) % len(self._places)
        self._keeps_state = delivery.keeps_state
        self.batches += 1

    def _fetch(self) -> bool:
        if self._deliveries is None:
            self._deliveries = self._begin()
        self._is_sound = False
        delivery = next(self._deliveries, None)
        while delivery is not None and delivery.parcel is None:
            delivery = next(self._deliveries, None)
        self._is_sound = True
        if delivery is not None:
            self._ahead.append(delivery)
        return delivery is not None

    def finish(self, parcel: BatchResult, account: BatchStats) -> Any:
        return in_output_type(parcel.open(account), self._executor.arguments)

    def stop(self) -> None:
        crew, self._crew = self._crew, None
        if crew is not None:
            self._executor.reserve.give(crew, self._is_sound and not self.is_resumed)

    def _begin(self) -> Iterator[Any]:
        executor, places = self._executor, list(self._places) if self.is_resumed else []
        key = torch.tensor(self.key, device="cpu")
        work = _Work(executor.dataset, executor.arguments, key, places, self._turn)
        if not executor.num_workers:
            return iter(work)
        crew = (None if self.is_resumed else executor.reserve.take()) or _StreamCrew(work)
        crew.key.fill_(self.key)
        self._crew = crew
        crew.start(self.key)
        deliveries: Iterator[Any] = crew.parcels
        return deliveries
