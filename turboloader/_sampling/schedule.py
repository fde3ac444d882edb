"""The batches of one pass, and how far it has come."""

import abc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader._sampling.rank_shard import RankShard, Stage
from turboloader._sampling.state import IteratorState


class BatchIndices(NamedTuple):
    """One batch: its samples, and where each stands in the epoch."""

    indices: Any  # int64; but a Python data set gets a list of whatever its sampler gives.
    positions: NDArray[np.int64]


class Schedule(abc.ABC):
    """Batches by number. Ctrl-C may strike anywhere, so asking twice does no harm."""

    def __init__(self, epoch: int, key: int) -> None:
        self.epoch = epoch
        self.key = key  # Of the epoch's random draws.
        self.spent = 0  # Batches that were delivered, or that raised.
        # It was restored, and if all that is left turns out to be skipped, the next epoch is due.
        self.rolls_over = False
        self._made: dict[int, BatchIndices | Exception | None] = {}

    def __getitem__(self, number: int) -> BatchIndices | Exception | None:
        """A batch, the error that stands in its place, or None at the end. Ask in order."""
        if number not in self._made:
            self._made[number] = self._make(number)
        return self._made[number]

    def forget_spent(self) -> None:
        self._made.pop(self.spent - 1, None)

    def unpadded_size(self) -> int:
        """How many samples of all ranks' last batches are no padding, or 0 if there is none."""
        return 0

    @abc.abstractmethod
    def bookmark(self) -> IteratorState: ...

    @abc.abstractmethod
    def _make(self, number: int) -> BatchIndices | Exception | None: ...


class OwnSchedule(Schedule):
    def __init__(
        self, start: IteratorState, key: int, share: RankShard, batch_size: int, drop_last: bool
    ) -> None:
        """The last stage of `start` is the one that `share` is of."""
        super().__init__(start.epoch, key)
        self._stages = start.stages
        self._in_blocks = start.note("in_blocks", bool, False)
        self._share = share
        self._batch_size = batch_size
        self._first = start.stages[-1].each
        left = 0 if start.finished else max(share.length - self._first, 0)
        self._end = self._first + (left - left % batch_size if drop_last else left)
        self._ahead = (range(0), BatchIndices(None, np.empty(0, np.int64)))

    def bookmark(self) -> IteratorState:
        count = min(self._first + self.spent * self._batch_size, self._end)
        *earlier, (world_size, _) = self._stages
        notes = {"in_blocks": True} if self._in_blocks else {}
        return IteratorState(
            self.epoch, count == self._end, (*earlier, Stage(world_size, count)), notes
        )

    def unpadded_size(self) -> int:
        last = self._end - 1 - (self._end - 1 - self._first) % self._batch_size
        return self._share.unpadded_size(last, self._end) if self._in_blocks else 0

    def _make(self, number: int) -> BatchIndices | None:
        start = self._first + number * self._batch_size
        if start >= self._end:
            return None
        if self._in_blocks:
            return BatchIndices(*self._share.take_block(start, self._batch_size))
        if start not in self._ahead[0]:
            # Many batches at a time: for small samples, a call into NumPy costs more than a read.
            stop = min(start + max(1, 8192 // self._batch_size) * self._batch_size, self._end)
            self._ahead = (range(start, stop), BatchIndices(*self._share.take(start, stop)))
        stretch, ahead = self._ahead
        rows = slice(start - stretch.start, start - stretch.start + self._batch_size)
        return BatchIndices(ahead.indices[rows], ahead.positions[rows])
