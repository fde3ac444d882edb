"""Which samples come in which batch. Pure arithmetic: nothing here reads data."""

import abc
import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _checks, _core
from turboloader._chunking import Chunking, ChunkShuffle
from turboloader._seeds import derive


class Request(NamedTuple):
    """One batch: its samples, and where each stands in the epoch."""

    indices: NDArray[np.int64]
    positions: NDArray[np.int64]


class Schedule(abc.ABC):
    """One epoch's batches by number. Ctrl-C may strike anywhere, so asking twice does no harm."""

    def __init__(self, key: int) -> None:
        self.key = key  # Of the epoch's random draws.
        self._made: dict[int, Request | Exception | None] = {}

    def __getitem__(self, number: int) -> Request | Exception | None:
        """A batch, the error that stands in its place, or None at the end. Ask in order."""
        if number not in self._made:
            self._made[number] = self._make(number)
        return self._made[number]

    def forget(self, number: int) -> None:
        self._made.pop(number, None)

    @abc.abstractmethod
    def _make(self, number: int) -> Request | Exception | None: ...


class _OwnSchedule(Schedule):
    def __init__(self, sampler: "Sampler", epoch: int, batch_size: int, drop_last: bool) -> None:
        super().__init__(derive(sampler._seed, epoch, "draws"))
        size = len(sampler)
        self._batch_size = batch_size
        self._count = size - size % batch_size if drop_last else size
        key = derive(sampler._seed, epoch, "order")
        self._shuffle: Callable[[NDArray[np.int64]], NDArray[np.int64]] = np.copy
        if sampler._chunking is not None:
            self._shuffle = functools.partial(
                ChunkShuffle(sampler._chunking, key).take, range(size)
            )
        elif sampler._shuffle:
            self._shuffle = _core.Permutation(size, key).take
        self._ahead = Request(np.empty(0, np.int64), np.empty(0, np.int64))

    def _make(self, number: int) -> Request | None:
        start = number * self._batch_size
        if start >= self._count:
            return None
        ahead = self._ahead
        if not (len(ahead.positions) and ahead.positions[0] <= start <= ahead.positions[-1]):
            # Many batches at a time: for small samples, a call into NumPy costs more than a read.
            stop = min(start + max(1, 8192 // self._batch_size) * self._batch_size, self._count)
            positions = np.arange(start, stop, dtype=np.int64)
            ahead = self._ahead = Request(self._shuffle(positions), positions)
        first = start - int(ahead.positions[0])
        rows = slice(first, first + self._batch_size)
        return Request(ahead.indices[rows], ahead.positions[rows])


class _FollowedSchedule(Schedule):
    def __init__(self, key: int, batches: Iterable[Iterable[int]], size: int) -> None:
        super().__init__(key)
        self._batches = iter(batches)
        self._size = size
        self._position = 0

    def _make(self, number: int) -> Request | Exception | None:
        # This stays if Ctrl-C strikes below. It ends a generator, which then looks exhausted.
        self._made[number] = RuntimeError("the sampler was interrupted, and indices were lost")
        try:
            checked = (_checks.indices(batch, self._size) for batch in self._batches)
            indices = next(filter(len, checked), None)
        except Exception as error:
            return error
        if indices is None:
            return None
        start, self._position = self._position, self._position + len(indices)
        return Request(indices, np.arange(start, self._position, dtype=np.int64))


class Sampler:
    """Our own order. Iterating gives the indices of the next pass, and claims no epoch."""

    def __init__(self, size: int, shuffle: bool, seed: int, chunking: Chunking | None) -> None:
        self._chunking = chunking  # For shuffle="chunks".
        self._size = size
        self._shuffle = shuffle
        self._seed = seed
        self._epoch = 0

    @property
    def epoch(self) -> int:
        """The next pass's."""
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        self._epoch = _checks.integer("epoch", epoch)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[int]:
        schedule = _OwnSchedule(self, self._epoch, batch_size=4096, drop_last=False)
        for number in itertools.count():
            if (request := schedule._make(number)) is None:
                return
            yield from request.indices.tolist()


class BatchSampler:
    """Cuts any sampler into lists of indices."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        self._sampler = sampler
        self._batch_size = batch_size
        self._drop_last = drop_last

    @property
    def sampler(self) -> Any:
        return self._sampler

    def __len__(self) -> int:
        whole, rest = divmod(len(self._sampler), self._batch_size)
        return whole + bool(rest and not self._drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self._sampler)
        while batch := list(itertools.islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or not self._drop_last:
                yield batch


def _process_rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK") or 0)


class Order:
    """Gives each pass its epoch and its schedule, from our own order or the user's sampler."""

    def __init__(self, own: Sampler, batches: Iterable[Iterable[int]]) -> None:
        self._own = own
        self._batches = batches

    def _samplers(self) -> list[Any]:
        """Where a user's sampler may keep its epoch."""
        samplers = (self._batches, getattr(self._batches, "sampler", None))
        return [sampler for sampler in samplers if sampler is not self._own]

    def set_epoch(self, epoch: int) -> None:
        self._own.set_epoch(epoch)
        for sampler in self._samplers():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(epoch)

    def claim(self) -> Schedule:
        """Starts the next epoch."""
        own, batches = self._own, self._batches
        epoch = own._epoch
        own._epoch += 1
        if isinstance(batches, BatchSampler) and batches.sampler is own:
            return _OwnSchedule(own, epoch, batches._batch_size, batches._drop_last)

        epochs = (getattr(sampler, "epoch", None) for sampler in self._samplers())
        epoch = next((int(e) for e in epochs if isinstance(e, int | np.integer)), epoch)
        key = derive(own._seed, epoch % 2**64, "draws", _process_rank())
        return _FollowedSchedule(key, batches, len(own))
