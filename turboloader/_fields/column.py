"""A column is all the values that a source stores under one name."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turboloader import _core
from turboloader._fields import indexing
from turboloader._util.errors import printable

Shape: TypeAlias = tuple[int | None, ...]  # An extent is None where samples differ.
ColumnKind: TypeAlias = Literal["numbers", "bytes", "text", "objects"]


@dataclasses.dataclass(frozen=True)
class Column:
    """The core's reader for a column, and what is known about its values before any is read."""

    values: _core.ColumnReader
    kind: ColumnKind
    dtype: np.dtype[Any] | None = None  # Only numbers have a type and shape, if they are known.
    shape: Shape | None = None
    is_guess: bool = False  # The type and shape are those of one sample, and others may differ.
    is_transposed: bool = False  # If the values are images, their x axis comes before their y axis.
    has_float_pixels: bool = False  # If the values are images, a pixel's four bytes are a float32.
    # This turns a sample from the core, or an array of samples, into what the user gets.
    finish: Callable[[Any], Any] | None = None
    # If the core cannot hold the samples, `values` gives indices. The workers then call this to
    # make the sample at each index.
    make: Callable[[int], Any] | None = None
    classes: tuple[Any, ...] | None = None  # The values are the numbers of these classes.
    has_time_axis: bool = False  # A sample is a series of rows or frames, along a new first axis.
    layout: str | None = None  # If it is known, this is that of images, or empty if there are none.

    # The rest is only shown to people, by the command line.
    chunks: tuple[int, ...] | None = None
    codec: str = ""
    native: bool = True
    has_gaps: bool = False  # Some samples lack values, so the column loads only with `pad`.

    def converted(self, name: str, dtype: np.dtype[Any] | None, wanted: Any) -> "Column":
        """Returns the column in another type and shape. None leaves either as it is stored."""
        if dtype is None and wanted is None:
            return self
        if self.kind == "objects":
            raise ValueError(f"{name!r} holds neither numbers nor bytes: it takes no dtype")
        shape = self.shape
        if self.kind != "numbers":
            dtype, shape = np.dtype(np.uint8) if dtype is None else dtype, (None,)
        elif dtype is not None and self.dtype is not None and self.dtype.kind == "c" != dtype.kind:
            raise ValueError(f"{name!r} is complex, and {dtype} would lose half of it")
        if wanted is not None:
            shape = _reshaped(name, None if self.is_guess else shape, wanted)
        if dtype is None:
            values = _core.Converted(self.values, None, False, wanted)
        else:
            values = _core.Converted(self.values, dtype.name, not dtype.isnative, wanted)
        dtype = self.dtype if dtype is None else dtype.newbyteorder("=")
        return dataclasses.replace(
            self,
            values=values,
            kind="numbers",
            dtype=dtype,
            shape=shape,
            is_transposed=self.is_transposed and wanted is None,
            finish=None,
        )

    def selected(self, name: str, select: indexing.Select | None) -> "Column":
        """Returns the column of some parts of each sample."""
        if select is None:
            return self
        if self.kind != "numbers":
            raise ValueError(f"select needs numbers, and {name!r} is {self.kind}")
        shape = self.shape and indexing.selected_shape(name, self.shape, select)
        if self.shape == ():
            raise ValueError(f"{name!r} has one number in each row, so there is nothing to select")
        values = _core.Indexed(self.values, indexing.for_core(select))
        return dataclasses.replace(self, values=values, shape=shape)

    def with_bad_samples(
        self, indices: NDArray[np.int64], causes: Sequence[str], cause_of: ArrayLike = 0
    ) -> "Column":
        """Marks these samples, in ascending order, as bad. `cause_of` picks each one's cause."""
        if not len(indices):
            return self
        table = np.stack(np.broadcast_arrays(indices, cause_of), axis=1)
        marked = _core.WithBadSamples(self.values, table, list(map(printable, causes)))
        return dataclasses.replace(self, values=marked)

    @property
    def sample_bytes(self) -> float:
        """The size of one sample, which is infinite if it is not known ahead."""
        if self.dtype is None or self.shape is None or None in self.shape:
            return math.inf
        return self.dtype.itemsize * math.prod(extent or 0 for extent in self.shape)

    @property
    def row_shape(self) -> Shape | None:
        return None if self.shape is None else self.shape[self.has_time_axis :]

    @property
    def holds_real_numbers(self) -> bool:
        return self.kind == "numbers" and (self.dtype is None or self.dtype.kind != "c")

    @property
    def may_be_encoded(self) -> bool:
        """Whether each sample is a string of bytes, as an encoded image is."""
        is_flat = self.kind == "numbers" and len(self.row_shape or ()) == 1 and self.layout is None
        return self.kind == "bytes" or (is_flat and _is_byte(self.dtype))

    def describe(self) -> str:
        if self.kind != "numbers":
            return self.kind
        return f"{self.dtype or 'numbers'}" + (
            "" if self.shape is None else f" of shape {self.shape}"
        )


def _reshaped(name: str, stored: Shape | None, wanted: tuple[int, ...]) -> Shape:
    if stored is None or None in stored:
        return tuple(None if extent == -1 else extent for extent in wanted)
    count = math.prod(extent or 0 for extent in stored)
    rest = count // max(-math.prod(wanted), 1)
    shape = tuple(rest if extent == -1 else extent for extent in wanted)
    if math.prod(shape) != count:
        raise ValueError(f"a sample of {name!r} has the shape {stored}, which cannot be {wanted}")
    return shape


def _is_byte(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize == 1
