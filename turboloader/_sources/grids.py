"""Sources whose samples are cut from arrays: the rules that all their formats share."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turboloader import _checks
from turboloader._chunking import Chunking
from turboloader._errors import DataError, bad_file, listed, printable
from turboloader._fields import Array, Fields, FieldsArgument, name_of
from turboloader._sources.cut_chunks import chunking_of
from turboloader._sources.cut_feeds import feed_of
from turboloader._sources.cuts import Cut
from turboloader._sources.feed import Feed
from turboloader._sources.source import Place, Source
from turboloader._sources.stored import StoredArray


class UnequalLengths(DataError):
    lengths: dict[str, int]


class Table(NamedTuple):
    """A file, or a group that stands for one."""

    place: Place
    arrays: Mapping[str, StoredArray]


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
        if self._sample == "whole":
            self._cut = Cut.wholes(len(self._tables))
        else:
            self._cut = Cut.rows(
                [_length(table, names or list(table.arrays)) for table in self._tables]
            )
        for field in fields.items:
            if (name := name_of(field)) is not None:
                self._check_alike(name, unpack=not isinstance(field, Array) or field.unpack)
        return fields

    def _check_alike(self, name: str, unpack: bool) -> None:
        def form(array: StoredArray) -> str:
            if not array.holds_objects:
                is_number = array.value_type.kind in "biufc"
                what = str(array.result_type(unpack) if is_number else array.value_type)
            else:
                what = f"variable-length {getattr(array.element, '__name__', array.element)}"
            return f"{what} with {len(array.shape + array.inner_shape)} axes"

        first = self._tables[0]
        expected = form(first.arrays[name])
        for table in self._tables[1:]:
            if (found := form(table.arrays[name])) != expected:
                cause = f"{name!r} is {found}, but in {first.place} it is {expected}"
                path, group = table.place
                cause = f"in {group}, {cause}" if group else cause
                raise bad_file(path, f"{cause}; the files must agree in type", name)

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
        return feed_of(self._cut, self._arrays(field.name), field.unpack)

    def _stored_chunking(self) -> Chunking | None:
        return chunking_of(self._cut, [self._arrays(name) for name in self._fields.names])


def _length(table: Table, names: list[str]) -> int:
    lengths = {name: table.arrays[name].shape[0] for name in names}
    if len(set(lengths.values())) > 1:
        found = listed([f"{name} has {length}" for name, length in lengths.items()])
        advice = "name some of equal length with fields=[...] where the source is opened"
        if any("/" in name for name in names):
            advice += ", or take each group as a file with groups="
        cause = f"the fields must have the same length, but {found}; {advice}"
        error = UnequalLengths(printable(f"{table.place}: {cause}"), table.place.path)
        error.lengths = lengths
        raise error
    return lengths[names[0]]
