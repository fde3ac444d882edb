"""Holds the rules that all array formats share for turning arrays into samples."""

import abc
import copy
import dataclasses
from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from turboloader._fields.array import Array
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument, as_array
from turboloader._sources.arrays.array_group import (
    ArrayGroup,
    UnpairedFields,
    arrays_of,
    count_rows,
)
from turboloader._sources.arrays.chunks import chunking_of
from turboloader._sources.arrays.columns import column_of
from turboloader._sources.arrays.stored import StoredArray
from turboloader._sources.arrays.windowing import Windowing
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.selection import spans_between
from turboloader._util import checks
from turboloader._util.errors import listed

S = TypeVar("S", bound="GridSource")


class GridSource(Source):
    """A source whose samples are rows, windows or the whole of n-dimensional arrays."""

    _array_groups: Sequence[ArrayGroup] = ()
    _reuses_chunks = False  # Other samples will want the chunks, whatever the windows suggest.
    # Arrays of unequal length are an error only if they are all still wanted when it is read.
    _cut: Windowing | UnpairedFields

    def __init__(self, fields: FieldsArgument | None, sample: str = "row") -> None:
        self._sample = checks.one_of("sample", sample, ["row", "whole"])
        super().__init__(fields)

    @abc.abstractmethod
    def _read_array_groups(self, names: list[str] | None) -> Sequence[ArrayGroup]:
        """Describes the named arrays in each file. None means all that can give samples."""

    def _open(self, fields: Fields | None) -> Fields:
        names = fields.names if fields and fields.names else None
        if not self._array_groups or (
            names and not set(names) <= set(self._array_groups[0].arrays)
        ):
            self._array_groups = self._read_array_groups(names)
        if fields is None:
            fields = Fields.all_of(list(self._array_groups[0].arrays))
            if len(fields.items) == 1:
                fields = dataclasses.replace(fields, keys=None, bare=True)
        wanted = list(map(as_array, fields.stored))
        counted = wanted or list(map(Array, self._array_groups[0].arrays))
        try:
            self._cut = (
                Windowing.wholes(len(self._array_groups))
                if self._sample == "whole"
                else Windowing.rows([count_rows(group, counted) for group in self._array_groups])
            )
        except UnpairedFields as error:
            if not fields.by_default:
                raise
            self._cut = error.with_traceback(None)
            return fields
        for field in wanted:
            self._arrays_of(field)
        return fields

    @property
    def _windowing(self) -> Windowing:
        if isinstance(self._cut, UnpairedFields):
            raise copy.copy(self._cut)
        return self._cut

    def subset(self: S, indices: Iterable[int] | slice) -> S:
        """A range can be taken before the fields are chosen, and is checked once they are."""
        is_range = (
            isinstance(indices, range) and indices.step == 1 and 0 <= indices.start <= indices.stop
        )
        if isinstance(self._cut, UnpairedFields) and self._selection is None and is_range:
            return self._select(cast(range, indices))
        return super().subset(indices)

    def _check_subset_fits(self, count: int) -> None:
        if not isinstance(self._cut, UnpairedFields):
            super()._check_subset_fits(count)
        elif isinstance(self._selection, range) and self._selection.stop > count:
            raise IndexError(f"the subset {self._selection} is out of range for {count} samples")

    def __repr__(self) -> str:
        if isinstance(self._cut, UnpairedFields):
            return (
                f"<{type(self).__name__}: arrays of unequal length, {listed(self._fields.names)}>"
            )
        return super().__repr__()

    def _as_wholes(self: S, fields: FieldsArgument) -> S:
        """Returns a source of the same files, in which each is one sample."""
        twin = self._twin()
        twin._sample, twin._reuses_chunks = "whole", True
        twin._set_fields(fields)
        return twin

    def _rows_for_steps(self, fields: FieldsArgument | None, has_episodes: bool) -> Source:
        if self._sample == "whole":
            raise ValueError("Steps needs the rows of the arrays; leave out sample='whole'")
        twin = self._twin()
        twin._reuses_chunks = True
        return twin if fields is None else twin._with_fields(fields)

    def _file_spans(self) -> NDArray[np.int64]:
        return spans_between(self._windowing.starts)

    def _arrays_of(self, field: Array) -> list[StoredArray]:
        is_joined = any(len(run.files) > 1 for run in self._windowing.runs)
        return arrays_of(
            self._array_groups, field, has_rows=bool(self._windowing.window) and not is_joined
        )

    def _arrays(self, name: str) -> list[StoredArray]:
        return [group.arrays[name] for group in self._array_groups]

    def _count(self) -> int:
        return self._windowing.starts[-1]

    def _locate_in(self, group: ArrayGroup, field: str | None) -> SampleLocation:
        return group.location

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        run, corner = self._windowing.find(index)
        path, within = self._locate_in(self._array_groups[run.files.start], field)
        return SampleLocation(
            path, ", ".join(filter(None, [within, f"row {corner[0]}" if corner else ""]))
        )

    def _stored_column(self, field: Array) -> Column:
        reuse = self._reuses_chunks or field.select is not None
        return column_of(self._windowing, self._arrays_of(field), reuse)

    def _stored_chunking(self) -> Chunking | None:
        return chunking_of(self._windowing, [self._arrays(name) for name in self._fields.names])
