"""The kind of field that joins several arrays as the channels of one."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.array import Array, ArrayReader
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader, Geometry
from turboloader._fields.column import Column, Shape
from turboloader._fields.indexing import At
from turboloader._util import checks


@dataclass(frozen=True, init=False)
class Stack(BaseField):
    """A field that joins several arrays along one axis of channels.

    The arrays agree in their last `keep` axes, and their other axes are flattened and joined. With
    `keep=0`, the shapes (3,) and (4,) give (7,). With `keep=2`, (4, X, Y) and (X, Y) give
    (5, X, Y), which transforms take for an image. An axis of time comes first.

    Args:
        fields: The arrays, as names or as `Array` fields.
        keep: How many of their last axes stay as they are.
        at: The rows to read from all of them, as in `Array`.
        pad: The pad of those that have none of their own.
        dtype: The type of the result. By default it is one that holds all their values.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Loader, Stack

        data = Arrays(position=np.zeros((8, 3)), turn=np.zeros((8, 4)))
        states = next(iter(Loader(data, 8, fields=Stack(["position", "turn"], dtype="float32"))))
        assert states.shape == (8, 7)
        ```
    """

    fields: tuple[Array, ...]
    keep: int
    dtype: Any

    def __init__(
        self,
        fields: Sequence[str | Array],
        keep: int = 0,
        at: At = None,
        pad: float | str | None = None,
        dtype: Any = None,
    ) -> None:
        members = [] if isinstance(fields, str | Array) else list(fields)
        if not members or not all(isinstance(each, str | Array) for each in members):
            raise TypeError(f"Stack takes a list of names or Array fields, not {fields!r}")
        arrays = [Array(each) if isinstance(each, str) else each for each in members]
        if at is not None and any(each.at is not None for each in arrays):
            raise ValueError("give at= to the Stack or to its fields, and not to both")
        shared: dict[str, Any] = {"at": at, "pad": pad}
        arrays = [
            dataclasses.replace(x, **{k: v for k, v in shared.items() if getattr(x, k) is None})
            for x in arrays
        ]
        if len({len(x.at) if isinstance(x.at, tuple) else None for x in arrays}) > 1:
            raise ValueError("the fields of a Stack need the same number of offsets in at=")
        vars(self).update(fields=tuple(arrays), keep=checks.integer("keep", keep, 0, 32))
        vars(self).update(name=arrays[0].name, dtype=Array("", dtype).dtype)

    @property
    def _geometry(self) -> Geometry:  # type: ignore[override]
        return Geometry.LEADS if self.keep == 2 else Geometry.IGNORES

    @property
    def _parts(self) -> tuple[BaseField, ...]:
        """A member is cast before it is padded, so that the pad need fit only the result."""
        return tuple(
            dataclasses.replace(x, dtype=self.dtype) if x.dtype is None else x for x in self.fields
        )

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        members = [(str(part.name), columns(part)) for part in self._parts]
        for name, column in members:
            if column.kind != "numbers" or column.dtype is None or column.shape is None:
                raise ValueError(f"a Stack joins numbers, but {name!r} is {column.describe()}")
        types: list[Any] = [column.dtype for _, column in members]
        dtype = np.result_type(*types) if self.dtype is None else self.dtype
        has_time_axis = members[0][1].has_time_axis
        readers = [
            (column.converted(name, None if column.dtype == dtype else dtype, None).values, name)
            for name, column in members
        ]
        values = _core.Stacked(readers, int(has_time_axis), self.keep)
        shape = (*(members[0][1].shape or ())[:has_time_axis], *self._row_shape(members))
        column = Column(
            values,
            "numbers",
            dtype,
            shape,
            is_guess=any(column.is_guess for _, column in members),
            has_time_axis=has_time_axis,
            layout="CHW" if self.keep == 2 else "",
        )
        return ArrayReader(Array(members[0][0]), column)

    def _row_shape(self, members: list[tuple[str, Column]]) -> Shape:
        shapes = {name: column.row_shape or () for name, column in members}
        rows = [column.row_shape or () for _, column in members]
        kept = [row[len(row) - self.keep :] for row in rows]
        extents = [set(axis) for axis in zip(*kept, strict=False)]
        if min(map(len, rows)) < self.keep or any(len(each - {None}) > 1 for each in extents):
            raise ValueError(
                f"the fields of a Stack must agree in their last {self.keep} axes, but their rows "
                f"have the shapes {shapes}"
            )
        flattened = [row[: len(row) - self.keep] for row in rows]
        channels = None
        if not any(None in each for each in flattened):
            channels = sum(math.prod(extent or 0 for extent in each) for each in flattened)
        return (channels, *(None if None in each else each.pop() for each in extents))
