"""Which samples come in which batch. Pure arithmetic: nothing here reads data."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _checks, _core
from turboloader._seeds import derive


class Request(NamedTuple):
    """One batch: its samples, and where each stands in the epoch."""

    indices: NDArray[np.int64]
    positions: NDArray[np.int64]


@dataclass
class Sampler:
    """Our own order. `epoch` is the next pass's; iterating shows its indices and claims nothing."""

    size: int
    shuffle: bool
    seed: int
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = _checks.integer("epoch", epoch)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        requests = self._requests(self.epoch, 4096, self.size)
        return (index for request in requests for index in request.indices.tolist())

    def _requests(self, epoch: int, batch_size: int, count: int) -> Iterator[Request]:
        permutation = _core.Permutation(self.size, derive(self.seed, epoch, "order"))
        for start in range(0, count, batch_size):
            positions = np.arange(start, min(start + batch_size, count), dtype=np.int64)
            yield Request(permutation.take(positions) if self.shuffle else positions, positions)


@dataclass
class BatchSampler:
    """Cuts any sampler into lists of indices."""

    sampler: Any
    batch_size: int
    drop_last: bool

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch


def _process_rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    return int(os.environ.get("RANK") or 0)


class Order:
    """Gives each pass its epoch and its requests, from our own order or the user's sampler."""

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

    def claim(self) -> tuple[int, Iterator[Request]]:
        """Starts the next epoch. Gives the key of its random draws, and its batches."""
        own, batches = self._own, self._batches
        epoch = own.epoch
        own.epoch += 1
        if isinstance(batches, BatchSampler) and batches.sampler is own:
            count = min(len(batches) * batches.batch_size, own.size)
            return derive(own.seed, epoch, "draws"), own._requests(epoch, batches.batch_size, count)

        epochs = (getattr(sampler, "epoch", None) for sampler in self._samplers())
        epoch = next((int(e) for e in epochs if isinstance(e, int | np.integer)), epoch)
        key = derive(own.seed, epoch % 2**64, "draws", _process_rank())
        return key, self._follow(iter(batches))

    def _follow(self, batches: Iterator[Iterable[int]]) -> Iterator[Request]:
        start = 0
        for batch in batches:
            indices = _checks.indices(batch, self._own.size)
            if len(indices):
                yield Request(indices, np.arange(start, start + len(indices), dtype=np.int64))
            start += len(indices)
