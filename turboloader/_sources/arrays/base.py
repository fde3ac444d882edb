"""Holds the rules that all array formats share for turning arrays into samples."""

import abc
import dataclasses
from collections.abc import Sequence

from turboloader._fields.array import Array
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument, as_array, name_of
from turboloader._sources.arrays.chunks import chunking_of
from turboloader._sources.arrays.columns import column_of
from turboloader._sources.arrays.stored import StoredArray
from turboloader._sources.arrays.tables import Table, arrays_of, count_rows
from turboloader._sources.arrays.windowing import Windowing
from turboloader._sources.base import SampleLocation, Source
from turboloader._util import checks


class GridSource(Source):
    """A source whose samples are rows, windows or the whole of n-dimensional arrays."""

    _tables: Sequence[Table] = ()
    _cut: Windowing

    def __init__(self, fields: FieldsArgument | None, sample: str = "row") -> None:
        self._sample = checks.one_of("sample", sample, ["row", "whole"])
        super().__init__(fields)

    @abc.abstractmethod
    def _read_tables(self, names: list[str] | None) -> Sequence[Table]:
        """Describes the named arrays in each file. None means all that can give samples."""

    def _open(self, fields: Fields | None) -> Fields:
        names = fields.names if fields and fields.names else None
        if not self._tables or (names and not set(names) <= set(self._tables[0].arrays)):
            self._tables = self._read_tables(names)
        if fields is None:
            fields = Fields.all_of(list(self._tables[0].arrays))
            if len(fields.items) == 1:
                fields = dataclasses.replace(fields, keys=None, bare=True)
        wanted = [as_array(field) for field in fields.items if name_of(field) is not None]
        if self._sample == "whole":
            self._cut = Windowing.wholes(len(self._tables))
        else:
            counted = wanted or list(map(Array, self._tables[0].arrays))
            self._cut = Windowing.rows([count_rows(table, counted) for table in self._tables])
        for field in wanted:
            self._arrays_of(field)
        return fields

    def _arrays_of(self, field: Array) -> list[StoredArray]:
        is_joined = any(len(segment.files) > 1 for segment in self._cut.segments)
        return arrays_of(self._tables, field, has_rows=bool(self._cut.window) and not is_joined)

    def _arrays(self, name: str) -> list[StoredArray]:
        return [table.arrays[name] for table in self._tables]

    def _count(self) -> int:
        return self._cut.starts[-1]

    def _locate_in(self, table: Table, field: str | None) -> SampleLocation:
        return table.place

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        segment, corner = self._cut.find(index)
        path, group = self._locate_in(self._tables[segment.files.start], field)
        return SampleLocation(
            path, ", ".join(filter(None, [group, f"row {corner[0]}" if corner else ""]))
        )

    def _stored_column(self, field: Array) -> Column:
        return column_of(self._cut, self._arrays_of(field))

    def _stored_chunking(self) -> Chunking | None:
        return chunking_of(self._cut, [self._arrays(name) for name in self._fields.names])
