"""Sources whose samples are cut from arrays: the rules that all their formats share."""

import abc
import dataclasses
from collections.abc import Sequence

from turboloader import _checks
from turboloader._chunking import Chunking
from turboloader._fields import Array, Fields, FieldsArgument, as_array, name_of
from turboloader._sources.cut_chunks import chunking_of
from turboloader._sources.cut_feeds import feed_of
from turboloader._sources.cuts import Cut
from turboloader._sources.feed import Feed
from turboloader._sources.source import Place, Source
from turboloader._sources.stored import StoredArray
from turboloader._sources.tables import Table, arrays_of, count_rows


class GridSource(Source):
    _tables: Sequence[Table] = ()
    _cut: Cut

    def __init__(self, fields: FieldsArgument | None, sample: str = "row") -> None:
        self._sample = _checks.one_of("sample", sample, ["row", "whole"])
        super().__init__(fields)

    @abc.abstractmethod
    def _read_tables(self, names: list[str] | None) -> Sequence[Table]:
        """With these arrays, or with all that can give samples."""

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
            self._cut = Cut.wholes(len(self._tables))
        else:
            counted = wanted or list(map(Array, self._tables[0].arrays))
            self._cut = Cut.rows([count_rows(table, counted) for table in self._tables])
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

    def _place_in(self, table: Table, field: str | None) -> Place:
        return table.place

    def _place(self, index: int, field: str | None = None) -> Place:
        segment, corner = self._cut.find(index)
        path, group = self._place_in(self._tables[segment.files.start], field)
        return Place(path, ", ".join(filter(None, [group, f"row {corner[0]}" if corner else ""])))

    def _stored_feed(self, field: Array) -> Feed:
        return feed_of(self._cut, self._arrays_of(field))

    def _stored_chunking(self) -> Chunking | None:
        return chunking_of(self._cut, [self._arrays(name) for name in self._fields.names])
