"""Holds the rules that all array formats share for turning arrays into samples."""

import abc
import dataclasses
from collections.abc import Sequence

from turboloader._fields.array import Array
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument, as_array, name_of
from turboloader._sources.arrays.array_group import ArrayGroup, arrays_of, count_rows
from turboloader._sources.arrays.chunks import chunking_of
from turboloader._sources.arrays.columns import column_of
from turboloader._sources.arrays.stored import StoredArray
from turboloader._sources.arrays.windowing import Windowing
from turboloader._sources.base import SampleLocation, Source
from turboloader._util import checks


class GridSource(Source):
    """A source whose samples are rows, windows or the whole of n-dimensional arrays."""

    _array_groups: Sequence[ArrayGroup] = ()
    _windowing: Windowing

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
        wanted = [as_array(field) for field in fields.items if name_of(field) is not None]
        if self._sample == "whole":
            self._windowing = Windowing.wholes(len(self._array_groups))
        else:
            counted = wanted or list(map(Array, self._array_groups[0].arrays))
            self._windowing = Windowing.rows(
                [count_rows(group, counted) for group in self._array_groups]
            )
        for field in wanted:
            self._arrays_of(field)
        return fields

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
        return column_of(self._windowing, self._arrays_of(field))

    def _stored_chunking(self) -> Chunking | None:
        return chunking_of(self._windowing, [self._arrays(name) for name in self._fields.names])
