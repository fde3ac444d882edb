"""Computes one rank's shard of an epoch in the loader's own order, with no table of samples.

An epoch is one sequence of positions, and rank r of W takes r, r + W, and so on. So once each rank
has had `count`, what is left is everything from W * count on, and any number of ranks can share
that in the same way. Each such (W, count) is a *stage*. The ranks may also cut the positions of one
step into a block for each, so that their batches laid end to end are in the epoch's order.

With shuffle="chunks", neighbours in the line of chunks must go to the same rank. So there the line
is cut into a run for each rank, and a rank's positions walk along its run. What is left after a
stage is the rest of each run; those are laid end to end, and cut anew.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.chunking import Chunking, ChunkShuffle
from turboloader._sampling.ranks import Rank


class Stage(NamedTuple):
    """The progress that an epoch made under one world size."""

    world_size: int
    each: int  # Each rank has had this many positions.


def shard_size(samples: int, rank: Rank, tail: str) -> int:
    each, rest = divmod(samples, rank.world_size)
    return each + {"pad": rest > 0, "drop": 0, "exact": rank.number < rest}[tail]


def _run_starts(samples: int, world_size: int) -> NDArray[np.int64]:
    """Returns the start of each rank's run, and then the end. Runs hold no padding."""
    ranks = np.arange(world_size + 1, dtype=np.int64)
    return ranks * (samples // world_size) + np.minimum(ranks, samples % world_size)


class RankShard:
    """The samples that one rank has left. `shuffle` is a flag, or else the chunks to shuffle.

    With a `mixture`, what is shuffled and shared are its slots, and `size` counts those.
    """

    def __init__(
        self,
        size: int,
        shuffle: bool | Chunking,
        key: int,
        earlier: Sequence[Stage],
        rank: Rank,
        tail: str,
        mixture: _core.Mixture | None = None,
    ) -> None:
        self._mixture = mixture
        self._size = size
        self._earlier = earlier
        self._rank = rank
        self._tail = tail
        self._left = max(size - sum(stage.world_size * stage.each for stage in earlier), 0)
        self.length = shard_size(self._left, rank, tail)
        self._chunks = ChunkShuffle(shuffle, key) if isinstance(shuffle, Chunking) else None
        self._permutation = _core.Permutation(size, key) if shuffle is True else None

    def take(self, start: int, stop: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the indices in this range of the shard, and their positions in the epoch."""
        steps = np.arange(start, stop, dtype=np.int64) * self._rank.world_size + self._rank.number
        done = self._size - self._left
        if steps[-1] < self._left:
            return self._indices(steps), done + steps
        # Only a rank's last position can be padding. It repeats a sample from the front.
        pieces = (steps[:-1], steps[-1:] % self._left)
        return np.concatenate(
            [self._indices(piece) for piece in pieces if len(piece)]
        ), done + steps

    def take_block(self, start: int, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns this rank's block of the positions that all ranks would `take` from `start`."""
        number, world_size = self._rank
        end = self._left if self._tail == "exact" else self.length * world_size
        first = start * world_size
        last = min(first + size * world_size, end)
        if self._chunks is not None and (last <= self._left or self._tail == "exact"):
            # Chunks stay with their ranks, except in the step whose padding must come last.
            return self.take(start, min(start + size, self.length))
        begin, stop = first + _run_starts(last - first, world_size)[number : number + 2]
        steps = np.arange(begin, stop, dtype=np.int64)
        pieces = np.split(steps % self._left, 1 if self._chunks is None else len(steps))
        indices = np.concatenate([self._indices(piece) for piece in pieces])
        return indices, self._size - self._left + steps

    def unpadded_size(self, start: int, stop: int) -> int:
        """Counts all ranks' real positions in this range, or gives 0 if none is padding."""
        world_size = self._rank.world_size
        is_padded = self._tail == "pad" and stop * world_size > self._left
        return self._left - start * world_size if is_padded else 0

    def _indices(self, steps: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the samples at `steps`, which are one rank's ascending positions in the rest."""
        if self._chunks is None:
            positions = self._size - self._left + steps
            order = positions if self._permutation is None else self._permutation.take(positions)
            return order if self._mixture is None else self._mixture.take(order)

        world_size, left = self._rank.world_size, self._left
        starts = _run_starts(left, world_size)
        offsets = starts[steps[0] % world_size] + steps // world_size
        for world_size, each in reversed(self._earlier):  # This undoes each earlier cut.
            runs = np.searchsorted(_run_starts(left, world_size), offsets, "right") - 1
            offsets = offsets + (runs + 1) * each
            left += world_size * each
            starts = _run_starts(left, world_size)

        first, last = np.searchsorted(starts, offsets[[0, -1]], "right") - 1
        pieces = np.split(offsets, np.searchsorted(offsets, starts[first + 1 : last + 1]))
        return np.concatenate(
            [
                self._chunks.take(range(starts[run], starts[run + 1]), piece)
                for run, piece in enumerate(pieces, first)
                if len(piece)
            ]
        )
