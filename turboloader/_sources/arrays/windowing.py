"""Describes how arrays are divided into samples."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from turboloader._sources.arrays.stored import Shape, StoredArray


class FileRun(NamedTuple):
    """Consecutive files that are joined along their first axis, and divided as one array."""

    files: range
    first_row: int
    counts: Shape  # This is the number of windows along each axis.


@dataclasses.dataclass(frozen=True)
class Windowing:
    """Divides arrays into windows along their leading axes. With no axes, a file is one sample."""

    runs: Sequence[FileRun]
    window: Shape
    stride: Shape
    single_rows: bool = False  # The samples lack the first axis.

    @classmethod
    def rows(cls, lengths: Sequence[int]) -> "Windowing":
        """Makes each row a sample, for files with these numbers of rows."""
        runs = [FileRun(range(n, n + 1), 0, (length,)) for n, length in enumerate(lengths)]
        return cls(runs, (1,), (1,), single_rows=True)

    @classmethod
    def wholes(cls, count: int) -> "Windowing":
        """Makes each of `count` files a sample."""
        return cls([FileRun(range(n, n + 1), 0, ()) for n in range(count)], (), ())

    @functools.cached_property
    def starts(self) -> list[int]:
        """Returns the index of each run's first sample, followed by the number of samples."""
        return [0, *itertools.accumulate(math.prod(each.counts) for each in self.runs)]

    def find(self, index: int) -> tuple[FileRun, Shape]:
        """Returns the run of files that holds a sample, and the corner of its window there."""
        number = bisect.bisect_right(self.starts, index) - 1
        run, rest = self.runs[number], index - self.starts[number]
        corner: list[int] = []
        for count, stride in zip(run.counts[::-1], self.stride[::-1], strict=True):
            rest, step = divmod(rest, count)
            corner.insert(0, step * stride)
        return run, (corner[0] + run.first_row, *corner[1:]) if corner else ()

    def sample_shape(self, array: StoredArray) -> Shape:
        shape = (*self.window, *array.shape[len(self.window) :], *array.inner_shape)
        return shape[self.single_rows :]

    def shares_chunks(self, array: StoredArray, chunks: Shape) -> bool:
        """Returns whether any chunk is needed by more than one sample."""
        axes = zip(array.shape, chunks, self.window, self.stride, strict=False)
        return any(
            extent > window and (stride % chunk or stride < window)
            for extent, chunk, window, stride in axes
        )
