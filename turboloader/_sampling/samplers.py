"""A loader's `sampler` and `batch_sampler`, for code that expects torch's."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

from turboloader._sampling.epochs import Epochs


class Sampler:
    """Our own order. Iterating gives this rank's indices in the next pass's epoch."""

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
        share = self._epochs.share(self.epoch)
        for start in range(0, share.length, 4096):
            yield from share.take(start, min(start + 4096, share.length))[0].tolist()


@dataclasses.dataclass(frozen=True, eq=False)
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
