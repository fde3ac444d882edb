"""Lists the batches of one epoch, and counts those that have been consumed."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader._sampling.rank_shard import RankShard, Stage
from turboloader._sampling.state import IteratorState


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    whole, rest = divmod(samples, batch_size)
    return whole + bool(rest and not drop_last)


class BatchIndices(NamedTuple):
    """The samples of one batch, and the position of each in the epoch."""

    indices: Any  # They are int64, but a Python dataset gets a list of whatever its sampler gives.
    positions: NDArray[np.int64]


class Progress(abc.ABC):
    """Tracks one iterator through its epoch. The current batch is the first one not consumed."""

    def __init__(self, key: int) -> None:
        self.key = key  # The epoch's random draws derive from it.
        self.consumed = 0  # It counts batches that were delivered, were skipped, or raised.
        # If a restored epoch turns out to have no batch left, the iterator goes on to the next.
        self.rolls_over = False

    @abc.abstractmethod
    def state(self) -> IteratorState:
        """Returns the state that resumes with the current batch."""

    @abc.abstractmethod
    def advance(self) -> None:
        """Consumes the current batch."""

    @abc.abstractmethod
    def ends_after(self, batches: int) -> bool:
        """Says whether at most this many batches are known to be left. It loads no data."""

    @abc.abstractmethod
    def position(self) -> int:
        """Returns a number that tells the current batch from all others of the epoch."""

    def is_last_batch(self) -> bool:
        """Says whether the current batch ends the epoch. It may load another batch to find out."""
        return self.ends_after(1)

    def sampler_error(self) -> Exception | None:
        """Returns what the sampler raised in place of the current batch's indices."""
        return None

    def unpadded_size(self) -> int:
        """Counts the real samples in all ranks' last batches, or gives 0 if none is padding."""
        return 0


class Schedule(Progress):
    """The progress over a map-style dataset, whose batches can be looked up ahead by number.

    Ctrl-C may strike anywhere, so asking for a batch twice does no harm.
    """

    def __init__(self, epoch: int, key: int) -> None:
        super().__init__(key)
        self.epoch = epoch
        self._made: dict[int, BatchIndices | Exception | None] = {}

    def __getitem__(self, number: int) -> BatchIndices | Exception | None:
        """Returns a batch, the error in its place, or None at the end. Ask for them in order."""
        if number not in self._made:
            self._made[number] = self._make(number)
        return self._made[number]

    def current(self) -> BatchIndices:
        batch = self[self.consumed]
        assert isinstance(batch, BatchIndices)
        return batch

    def advance(self) -> None:
        self._made.pop(self.consumed - 1, None)
        self.consumed += 1

    def ends_after(self, batches: int) -> bool:
        return self[self.consumed + batches] is None

    def position(self) -> int:
        return int(self.current().positions[0])

    def sampler_error(self) -> Exception | None:
        batch = self[self.consumed]
        return batch if isinstance(batch, Exception) else None

    @abc.abstractmethod
    def _make(self, number: int) -> BatchIndices | Exception | None: ...


class ShardSchedule(Schedule):
    """Cuts this rank's shard into batches. `shard` belongs to the last stage of `start`."""

    def __init__(
        self, start: IteratorState, key: int, shard: RankShard, batch_size: int, drop_last: bool
    ) -> None:
        super().__init__(start.epoch, key)
        self._stages = start.stages
        self._in_blocks = start.note("in_blocks", bool, False)
        self._shard = shard
        self._batch_size = batch_size
        self._first = start.stages[-1].each
        left = 0 if start.finished else max(shard.length - self._first, 0)
        self._end = self._first + (left - left % batch_size if drop_last else left)
        self._ahead = (range(0), BatchIndices(None, np.empty(0, np.int64)))

    def state(self) -> IteratorState:
        count = min(self._first + self.consumed * self._batch_size, self._end)
        *earlier, (world_size, _) = self._stages
        notes = {"in_blocks": True} if self._in_blocks else {}
        return IteratorState(
            self.epoch, count == self._end, (*earlier, Stage(world_size, count)), notes
        )

    def unpadded_size(self) -> int:
        last = self._end - 1 - (self._end - 1 - self._first) % self._batch_size
        return self._shard.unpadded_size(last, self._end) if self._in_blocks else 0

    def _make(self, number: int) -> BatchIndices | None:
        start = self._first + number * self._batch_size
        if start >= self._end:
            return None
        if self._in_blocks:
            return BatchIndices(*self._shard.take_block(start, self._batch_size))
        if start not in self._ahead[0]:
            # A call into NumPy costs more than reading a small sample, so one serves many batches.
            stop = min(start + max(1, 8192 // self._batch_size) * self._batch_size, self._end)
            self._ahead = (range(start, stop), BatchIndices(*self._shard.take(start, stop)))
        covered, ahead = self._ahead
        rows = slice(start - covered.start, start - covered.start + self._batch_size)
        return BatchIndices(ahead.indices[rows], ahead.positions[rows])
