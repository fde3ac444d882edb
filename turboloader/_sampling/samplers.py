"""Provides a loader's `sampler` and `batch_sampler`, for code that expects torch's."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from turboloader._sampling.epochs import Epochs
from turboloader._sampling.schedule import count_batches


class Sampler:
    """The loader's own order. Iterating over it gives this rank's indices for the next epoch."""

    def __init__(self, epochs: Epochs) -> None:
        self._epochs = epochs

    @property
    def epoch(self) -> int:
        return self._epochs.next_epoch

    def set_epoch(self, epoch: int) -> None:
        self._epochs.set_epoch(epoch)

    def __len__(self) -> int:
        return self._epochs.shard_size()

    def __iter__(self) -> Iterator[int]:
        shard = self._epochs.shard(self.epoch)
        for start in range(0, shard.length, 4096):
            yield from shard.take(start, min(start + 4096, shard.length))[0].tolist()


@dataclasses.dataclass(frozen=True, eq=False)
class BatchSampler:
    """Groups the indices of any sampler into lists."""

    sampler: Any
    batch_size: int
    drop_last: bool

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch
