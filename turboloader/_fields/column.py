"""What a source offers for one field."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.declarations import Array

Shape: TypeAlias = tuple[int | None, ...]  # None where samples differ.
Kind: TypeAlias = Literal["numbers", "bytes", "text", "objects"]


@dataclasses.dataclass(frozen=True)
class Column:
    values: _core.ColumnReader
    kind: Kind
    dtype: np.dtype[Any] | None = None  # With `shape`, of numbers, where they are known ahead.
    shape: Shape | None = None
    is_guess: bool = False  # They are only those of one sample.
    is_transposed: bool = False  # Taken as images, the columns come before the rows.
    has_float_pixels: bool = False  # Taken as images, the four bytes of a pixel are a float32.
    # From what the core gives to what the user gets. It takes a sample, or an array of them.
    finish: Callable[[Any], Any] | None = None
    # For what the core cannot hold: `values` are indices, and this runs on the workers.
    make: Callable[[int], Any] | None = None

    # For people.
    chunks: tuple[int, ...] | None = None
    codec: str = ""
    native: bool = True
    has_gaps: bool = False  # Some samples lack values, so it loads only with `pad`.

    def converted(self, field: Array) -> "Column":
        """With the field's `dtype` and `shape`."""
        wanted: Any = field.shape
        if field.dtype is None and wanted is None:
            return self
        if self.kind == "objects":
            raise ValueError(f"{field.name!r} holds neither numbers nor bytes: it takes no dtype")
        dtype, shape = field.dtype, self.shape
        if self.kind != "numbers":
            dtype, shape = np.dtype(np.uint8) if dtype is None else dtype, (None,)
        elif dtype is not None and self.dtype is not None and self.dtype.kind == "c" != dtype.kind:
            raise ValueError(f"{field.name!r} is complex, and {dtype} would lose half of it")
        if wanted is not None:
            shape = _reshaped(field.name, None if self.is_guess else shape, wanted)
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

    def pad_value(self, field: Array) -> NDArray[Any]:
        pad = np.asarray(field.pad)
        if self.dtype is None:
            return pad
        with np.errstate(all="ignore"):
            cast = (pad if self.dtype.kind == "c" else pad.real).astype(self.dtype)
        if self.dtype.kind in "biu" and cast != pad:
            raise ValueError(f"pad={field.pad} does not fit {field.name!r}, which is {self.dtype}")
        return cast

    @property
    def sample_bytes(self) -> float:
        """Infinite where it is not known ahead."""
        if self.dtype is None or self.shape is None or None in self.shape:
            return math.inf
        return self.dtype.itemsize * math.prod(extent or 0 for extent in self.shape)

    @property
    def may_be_encoded(self) -> bool:
        is_flat = self.kind == "numbers" and len(self.shape or ()) == 1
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
