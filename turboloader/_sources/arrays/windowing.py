"""How arrays are cut into samples."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from turboloader._sources.arrays.stored import Shape, StoredArray


class Segment(NamedTuple):
    """Files that are stacked along their first axis, and cut as one array."""

    files: range
    first_row: int
    counts: Shape  # Of windows, along each axis.


@dataclasses.dataclass(frozen=True)
class Windowing:
    """Windows over the leading axes. With no axes, each file is one sample."""

    segments: Sequence[Segment]
    window: Shape
    stride: Shape
    single_rows: bool = False  # The samples lack the first axis.

    @classmethod
    def rows(cls, lengths: Sequence[int]) -> "Windowing":
        segments = [Segment(range(n, n + 1), 0, (length,)) for n, length in enumerate(lengths)]
        return cls(segments, (1,), (1,), single_rows=True)

    @classmethod
    def wholes(cls, count: int) -> "Windowing":
        return cls([Segment(range(n, n + 1), 0, ()) for n in range(count)], (), ())

    @functools.cached_property
    def starts(self) -> list[int]:
        """Each segment's first sample, and then the end."""
        return [0, *itertools.accumulate(math.prod(each.counts) for each in self.segments)]

    def find(self, index: int) -> tuple[Segment, Shape]:
        """A sample's segment, and its first item there."""
        number = bisect.bisect_right(self.starts, index) - 1
        segment, rest = self.segments[number], index - self.starts[number]
        corner: list[int] = []
        for count, stride in zip(segment.counts[::-1], self.stride[::-1], strict=True):
            rest, step = divmod(rest, count)
            corner.insert(0, step * stride)
        return segment, (corner[0] + segment.first_row, *corner[1:]) if corner else ()

    def sample_shape(self, array: StoredArray) -> Shape:
        shape = (*self.window, *array.shape[len(self.window) :], *array.inner_shape)
        return shape[self.single_rows :]

    def shares_chunks(self, array: StoredArray, chunks: Shape) -> bool:
        axes = zip(array.shape, chunks, self.window, self.stride, strict=False)
        return any(
            extent > window and (stride % chunk or stride < window)
            for extent, chunk, window, stride in axes
        )
