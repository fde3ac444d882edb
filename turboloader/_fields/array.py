"""The kind of field that holds numbers, bytes or text as they are stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import indexing, padding
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader, FieldTransform
from turboloader._fields.column import Column
from turboloader._fields.image import Image, image_reader, infer_layout
from turboloader._fields.image_spec import ImageSpec
from turboloader._fields.output import SHARED_RNG_ID, DecodeOptions, FieldOutput, Output
from turboloader._util import checks, tensors


@dataclass(frozen=True)
class Array(BaseField):
    """A field of numbers, and how to take them.

    Args:
        name: The source's name for the field.
        dtype: Raw bytes are viewed as this type, and numbers are cast to it.
        shape: The shape of one sample. One extent may be -1.
        pad: The number that fills samples of different shapes, up to the batch's longest on each
            axis. It also fills the rows beyond an episode, where "edge" repeats the nearest one,
            and the part of a patch that lies beyond its volume.
        unpack: Apply the CF attributes `scale_factor`, `add_offset` and `_FillValue`.
        at: In `Steps`, the rows to read, as offsets from the sample's own. A sequence of them makes
            a new first axis.
        select: The parts of a row to read: an integer, a slice or a list of positions, or a tuple
            with one of those for each axis.

    Example:
        ```python
        import numpy as np
        from turboloader import Array, Arrays, Loader

        field = Array("x", dtype="float32", shape=(2, -1))
        batch = next(iter(Loader(Arrays(x=np.zeros((4, 6))), 4, fields=field)))
        assert batch.shape == (4, 2, 3)
        ```
    """

    name: str
    dtype: Any = None
    shape: int | Sequence[int] | None = None
    pad: complex | str | None = None
    unpack: bool = True
    at: indexing.At = None
    select: Any = None

    def __post_init__(self) -> None:
        self._check_name()
        if self.dtype is not None:
            object.__setattr__(self, "dtype", tensors.numeric_dtype(self.dtype))
        if self.shape is not None:
            shape = checks.extents("shape", self.shape, least=-1)
            if shape.count(-1) > 1:
                raise ValueError(f"only one extent of a shape may be -1, not two as in {shape}")
            object.__setattr__(self, "shape", shape)
        padding.check_pad(self.pad, may_be_edge=True)
        object.__setattr__(self, "at", indexing.parse_at(self.at, self.pad))
        object.__setattr__(self, "select", indexing.parse_select(self.select))

    @property
    def _batch_pad(self) -> Any:
        return None if isinstance(self.pad, str) else self.pad

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return ArrayReader(self, columns(self))

    def _batch_key(self) -> object:
        return Array, self.pad  # Each source converts its own values before they meet.


class ArrayReader(FieldReader):
    def __init__(self, field: Array, column: Column) -> None:
        self._field = field
        self._column = column

    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        column = self._column
        value = _core.PlainField(column.values).load(index, read)
        if column.make is not None:
            return column.make(int(value))
        value = value if column.finish is None else column.finish(value)
        return value[()] if isinstance(value, np.ndarray) else value

    def output(self, transform: FieldTransform) -> FieldOutput:
        field = self._field
        if transform.functions is not None:
            return _ArrayOutput(field, self._column, transform.functions)
        if transform.conversion is not None and self._is_no_image(transform.conversion):
            return transform.apply_to_numbers(field, self._column)
        pad: Any = field.pad  # An image checks it again, and refuses a complex number.
        image = Image(field.name, layout=self._column.layout or None, at=field.at, pad=pad)
        return image_reader(image, self._column).output(transform)

    def _is_no_image(self, conversion: ImageSpec) -> bool:
        """A matrix is an image of one channel, unless `Normalize` has a value for each row."""
        column, shape = self._column, self._column.row_shape
        if column.layout is not None:
            return not column.layout
        if shape is None or column.may_be_encoded or not column.holds_real_numbers:
            return False
        counts = {np.size(each) for step in conversion.normalizations for each in step} - {1}
        if len(shape) == 2:
            return bool(counts)
        if len(shape) != 3 or infer_layout(shape):
            return len(shape) != 3
        # With two short ends it is an image in either layout, unless `Normalize` shows which.
        return (shape[0] or 5) > 4 or (counts == {shape[0]} and shape[0] != shape[2])


class _ArrayOutput(Output):
    def __init__(
        self, field: Array, column: Column, functions: Sequence[Callable[[Any], Any]]
    ) -> None:
        self.name = field.name
        self.shape = None if functions or column.is_guess else column.shape
        self.sample_bytes = column.sample_bytes
        self.stays_a_list = column.kind != "numbers" and not functions and field._batch_pad is None
        self.is_plain = column.kind == "numbers" and not functions and column.finish is None
        self._column = column
        self._functions = functions
        self._pad = field._batch_pad
        # Functions may change a sample's shape, so Python pads after them.
        self._core_pad = None if functions or self._pad is None else _core_pad(field, column)

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        make = self._column.make
        callback = None if make is None else lambda index, key: make(int(index))
        if pool is None and self._core_pad is not None:
            pool = _core.BufferPool(max_idle=0)
        field = _core.PlainField(self._column.values, options.cache if make is None else None)
        return _core.Output(field, SHARED_RNG_ID, pool, callback, self._core_pad)

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        if (finish := self._column.finish) is not None:
            values = finish(values) if isinstance(values, np.ndarray) else list(map(finish, values))
        if isinstance(values, list) and self._column.kind == "numbers":
            values = [value[()] for value in values]
        for function in self._functions:
            values = [function(value) for value in values]
        if self._pad is not None and isinstance(values, list):
            return padding.padded(values, self._pad)
        return values


def _core_pad(field: Array, column: Column) -> NDArray[Any] | None:
    """Returns the pad in the column's type, or None for objects, which only Python can pad."""
    if column.kind == "objects":
        return None
    if column.kind != "numbers":
        raise ValueError(f"pad needs numbers, and {field.name!r} is {column.kind}; give a dtype")
    return padding.pad_as(field.pad, column.dtype, field.name)
