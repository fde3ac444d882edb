"""Follows an iterable dataset, which has its own order and resumes only through its own state."""

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

from turboloader._sampling import ranks
from turboloader._sampling.rank_shard import Stage
from turboloader._sampling.schedule import Progress, count_batches
from turboloader._sampling.state import IteratorState, damaged
from turboloader._sampling.stateful_iterator import StatefulIterator, check_own_rank
from turboloader._util.seeds import derive


@dataclasses.dataclass
class WorkerPosition:
    """Where one worker stands in its copy of the dataset. The names are keys of saved states."""

    state: Any = None
    samples: int = 0
    ended: bool = False  # If so, `state` is from before the last batch. See StatefulIterator.


@dataclasses.dataclass
class WorkerBatch:
    """A worker's batch result, and where that worker stands after it."""

    worker: int
    position: WorkerPosition
    result: Any  # It is None if the worker only gives up its turn.
    keeps_state: bool

    def pin_memory(self) -> "WorkerBatch":
        """torch calls this on its pinning thread."""
        if self.result is not None:
            self.result.pin_memory()
        return self


def _read_positions(saved: list[Any]) -> list[WorkerPosition]:
    try:
        return [WorkerPosition(**position) for position in saved]
    except TypeError:
        raise damaged(f"its 'workers' is {saved!r:.80}") from None


class IterableOrder:
    """Stands in for the sampler of an iterable dataset: it sets its epoch and checks its states."""

    def __init__(self, dataset: Any, batch_size: int, drop_last: bool) -> None:
        self.dataset = dataset
        self._batch_size = batch_size
        self._drop_last = drop_last
        self._named_epoch: int | None = None

    @property
    def epoch(self) -> int | None:
        """The epoch that the dataset was last given, by the loader or by the user."""
        own = getattr(self.dataset, "epoch", None)
        return own if type(own) is int else self._named_epoch

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)
            self._named_epoch = epoch

    def count_batches(self) -> int:
        return count_batches(len(self.dataset), self._batch_size, self._drop_last)

    def begin(self, start: IteratorState, seed: int, num_workers: int) -> "IterableProgress":
        if start.note("epoch", int, self.epoch) != self.epoch:
            start = IteratorState(start.epoch)
        key = derive(seed, start.epoch, "draws", ranks.of_process().number) >> 1
        return IterableProgress(self, start, key, self._positions(start, num_workers), num_workers)

    def restore(self, state: IteratorState, num_workers: int) -> None:
        if self._positions(state, num_workers):
            check_own_rank(state, ranks.of_process().number, "an iterable dataset")
        if (epoch := state.note("epoch", int)) is not None:
            self.set_epoch(epoch)
        saved = _read_positions(state.note("workers", list, []))
        if state.finished and not num_workers and len(saved) == 1:
            StatefulIterator(self.dataset, saved[0].state).drain()  # It may count its own epochs.

    def _positions(self, state: IteratorState, num_workers: int) -> list[WorkerPosition]:
        """Returns where the workers resume in mid-epoch, and raises if they cannot."""
        if state.finished or not state.delivered:
            return []
        if (saved := state.note("workers", list)) is None:
            raise ValueError(
                f"this state is from the middle of an epoch, and {type(self.dataset).__name__} is "
                "iterable, so it can resume only through its own state_dict and load_state_dict"
            )
        if len(saved) != max(num_workers, 1):
            raise ValueError(
                f"this state holds that of an iterable dataset in {len(saved)} worker(s), so it "
                f"cannot resume with num_workers={num_workers}"
            )
        return _read_positions(saved)


class IterableProgress(Progress):
    """The progress over an iterable dataset, which is known only from the batches that arrive."""

    incoming: Iterator[WorkerBatch]  # The executor sets it when it starts the workers.

    def __init__(
        self,
        order: IterableOrder,
        start: IteratorState,
        key: int,
        restored: list[WorkerPosition],
        num_workers: int,
    ) -> None:
        super().__init__(key)
        self.restored = restored  # It is empty unless the epoch resumes in the middle.
        self.turn: int = start.note("turn", int, 0)  # This worker gives the current batch.
        self._order = order
        self._start = start
        self._own_epoch = order.epoch if hasattr(order.dataset, "set_epoch") else None
        self._positions = list(restored) or [WorkerPosition() for _ in range(max(num_workers, 1))]
        self._keeps_state = bool(restored)
        self._finished = start.finished
        self._arrived: collections.deque[WorkerBatch] = collections.deque()  # Not yet consumed.

    def current_result(self) -> Any:
        """Waits for the result of the current batch, and returns None at the end of the epoch."""
        self._finished = self._finished or not (self._arrived or self._fetch())
        return None if self._finished else self._arrived[0].result

    def state(self) -> IteratorState:
        if self._start.finished:
            return self._start
        finished = self._finished
        if not self._keeps_state and hasattr(self._order.dataset, "__len__"):
            # A script that counts its batches may never ask for the end.
            finished = finished or 0 < self._order.count_batches() == self.consumed
        notes: dict[str, Any] = {}
        if self._keeps_state:
            workers = [vars(position) for position in self._positions]
            notes = {"rank": ranks.of_process().number, "turn": self.turn, "workers": workers}
        if self._own_epoch is not None:
            notes["epoch"] = self._own_epoch
        return IteratorState(self._start.epoch, finished, (Stage(1, self._samples()),), notes)

    def advance(self) -> None:
        batch = self._arrived.popleft()
        self._positions[batch.worker] = batch.position
        self.turn = (batch.worker + 1) % len(self._positions)
        self._keeps_state = batch.keeps_state
        self.consumed += 1

    def ends_after(self, batches: int) -> bool:
        return self._finished

    def position(self) -> int:
        batch = self._arrived[0]
        return self._samples() + batch.position.samples - self._positions[batch.worker].samples

    def is_last_batch(self) -> bool:
        return not (len(self._arrived) > 1 or self._fetch())

    def _samples(self) -> int:
        return sum(position.samples for position in self._positions)

    def _fetch(self) -> bool:
        for batch in self.incoming:
            if batch.result is not None:
                self._arrived.append(batch)
                return True
        return False
