"""The kind of field that says which rows of a sample lie beyond its episode."""

from collections.abc import Sequence
from dataclasses import dataclass

from turboloader._fields import indexing
from turboloader._fields.array import Array, ArrayReader
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader


@dataclass(frozen=True)
class Padding(BaseField):
    """A field of `Steps` that is true for each offset that lies outside the episode.

    That is the meaning of torch's `key_padding_mask`.

    Args:
        at: The offsets, as in `Array`.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Padding, Steps

        steps = Steps(Arrays(x=np.arange(5)), fields=Padding(range(3)))
        assert steps[3].tolist() == [False, False, True]
        ```
    """

    at: int | Sequence[int]

    name = None

    def __post_init__(self) -> None:
        if self.at is None:
            raise TypeError("Padding needs the offsets, as in Padding(range(16))")
        object.__setattr__(self, "at", indexing.parse_at(self.at))

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return ArrayReader(Array("padding"), columns(self))
