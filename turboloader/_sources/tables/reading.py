"""Gives the columns of one stored table, whatever it is stored in."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._fields.image import Image
from turboloader._fields.image_spec import CHANNELS
from turboloader._io.paths import FilePath
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.arrays.columns import column_in_memory
from turboloader._sources.images.named_files import NamedFiles, named_files
from turboloader._sources.labels import Categories
from turboloader._sources.tables import features, numbers, objects, values
from turboloader._sources.tables.arrow import ArrowFiles
from turboloader._sources.tables.parquet import ParquetFiles
from turboloader._sources.tables.stored import (
    ColumnPath,
    StoredColumn,
    StoredTable,
    lists_structs,
    type_at,
)
from turboloader._sources.tables.text import CsvFiles, JsonLinesFiles
from turboloader._util.errors import no_such_field

_BY_FORMAT: dict[str, Any] = {
    "Parquet": ParquetFiles,
    "Arrow": ArrowFiles,
    "CSV": CsvFiles,
    "JSON Lines": JsonLinesFiles,
}


def _paths_in(fields: Any, above: ColumnPath = ()) -> Iterator[tuple[ColumnPath, bool]]:
    """Yields each column and member, and whether it is one of the table's own fields."""
    for field in fields:
        path, is_struct = (*above, field.name), pa.types.is_struct(field.type)
        is_file = is_struct and features.holds_files(field.type)
        yield path, is_file or not is_struct
        for inner, is_field in _paths_in(field.type, path) if is_struct else ():
            yield inner, is_field and not is_file
        for inner, _ in _paths_in(field.type.value_type, path) if lists_structs(field.type) else ():
            yield inner, False


def _as_text(column: Any) -> Any:
    chunks = [values.plain(chunk).cast(pa.large_string()) for chunk in column.chunks]
    return pa.chunked_array(chunks, pa.large_string())


class TableReader:
    """A source and its subsets share one of these, so that each column is prepared once."""

    def __init__(self, stored: StoredTable, root: str | None, remote_paths: RemotePaths) -> None:
        self.stored = stored
        self._root = root
        self._remote_paths = remote_paths
        self._paths = list(_paths_in(stored.schema))
        self._by_name: dict[str, list[ColumnPath]] = {}
        for path, _ in self._paths:
            self._by_name.setdefault(".".join(path), []).append(path)
        self._columns: dict[tuple[ColumnPath, float], StoredColumn] = {}
        self._files: dict[ColumnPath, NamedFiles] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_columns": {}, "_files": {}}

    @staticmethod
    def open_files(file_format: str, files: Sequence[FilePath]) -> StoredTable:
        table: StoredTable = _BY_FORMAT[file_format](files)
        return table

    open_object = staticmethod(objects.in_memory)

    def default_names(self) -> list[str]:
        """Names the columns, with the members of a struct in its place."""
        self.stored.check_header()
        names = [".".join(path) for path, is_field in self._paths if is_field]
        return [name for name in names if not name.startswith("__index_level_")]  # It is pandas'.

    def path_of(self, name: str) -> ColumnPath:
        """Members are named as in "meta.width". Raises ValueError unless exactly one fits."""
        by_name = self._by_name
        found = by_name.get(name) or by_name.get(name.replace("/", "."), [])
        if not found and self.stored.ignores_case:
            found = [
                x for key in by_name if key.casefold() == name.casefold() for x in by_name[key]
            ]
        if len(found) > 1:
            raise ValueError(f"the table has {len(found)} columns named {name!r}; rename them")
        if not found:
            where = f" in {self.stored.files[0].given}" if self.stored.files else ""
            raise no_such_field(name, list(by_name), where)
        return found[0]

    def image_field(self, name: str) -> Image | None:
        """Returns the field for a column that `datasets` marks as images, and turns upright."""
        feature = features.feature_at(self.stored.schema, self.path_of(name))
        if feature.get("_type") != "Image":
            return None
        return Image(name, mode if (mode := feature.get("mode")) in CHANNELS else None, exif=True)

    def class_names(self, name: str) -> list[str]:
        """Returns the names of a column's class numbers, if the table has them."""
        feature = features.feature_at(self.stored.schema, self.path_of(name))
        return list(feature.get("names") or []) if feature.get("_type") == "ClassLabel" else []

    def is_text(self, name: str) -> bool:
        return values.is_text(values.plain_type(self._type_of(name)))

    def may_name_files(self, name: str) -> bool:
        """A file's name may be a number, if its suffix is left out."""
        return self.is_text(name) or pa.types.is_integer(values.plain_type(self._type_of(name)))

    def is_of_identifiers(self, name: str) -> bool:
        """Returns whether its first cells all differ, and name files in the root that was given."""
        if self._root is None or not self.may_name_files(name):
            return False
        cells = self._text(self.path_of(name))[:64].to_pylist()
        is_unique = len(set(cells)) == len(cells)
        return is_unique and named_files(cells, self._root, None, self._remote_paths).were_found

    def column(self, name: str, share: float) -> StoredColumn:
        path = self.path_of(name)
        if (path, share) not in self._columns:
            kind = type_at(self.stored.schema, path)
            is_file = pa.types.is_struct(kind) and features.holds_files(kind)
            read = self._bytes_or_file if is_file else self.stored.column
            self._columns[path, share] = read(path, share)
        return self._columns[path, share]

    def files(self, name: str) -> NamedFiles:
        return self._files_at(self.path_of(name))

    def path_of_file(self, name: str, index: int) -> str | None:
        """Returns the file that a row names, if the column is being read as paths."""
        path = self.path_of(name)
        files = self._files.get(path) or self._files.get((*path, "path"))
        return None if files is None else os.fsdecode(files.paths.path(index)) or None

    def has_null_integers(self, name: str) -> bool:
        is_integer = pa.types.is_integer(self._type_of(name))
        return bool(is_integer and self.stored.read(self.path_of(name)).null_count)

    def numbers_in(self, name: str, dtype: np.dtype[Any]) -> Column:
        text = self._text(self.path_of(name))
        parsed, bad = numbers.parsed(text, dtype)
        kind = "a number" if dtype.kind in "fc" else "a whole number"
        found = pc.dictionary_encode(text.take(bad).fill_null("").combine_chunks())
        causes = [f"expected {kind}, found {cell!r}" for cell in found.dictionary.to_pylist()]
        return column_in_memory(parsed).with_bad_samples(bad, causes, np.asarray(found.indices))

    def categories(self, name: str) -> Categories:
        column = self.stored.read(self.path_of(name))
        kind = values.plain_type(column.type)
        if pa.types.is_nested(kind):
            raise ValueError(f"a label is one name or number, but {name!r} is {kind}")
        if names := self.class_names(name):
            codes = np.asarray(column.fill_null(-1), np.int64)
            return Categories(names, np.where(codes < len(names), np.maximum(codes, -1), -1), names)
        as_written = self.stored.as_written(self.path_of(name), column)
        is_text = values.is_text(values.plain_type(as_written.type))
        cells = _as_text(as_written) if is_text else column.cast(kind)
        encoded = pc.dictionary_encode(cells.combine_chunks())
        names = encoded.dictionary.to_pylist()
        codes = np.asarray(encoded.indices.fill_null(-1), np.int64)
        if not is_text or values.is_text(kind):
            return Categories(names, codes)
        # These are numbers in a CSV file, where "1.10" and "1.1" may be two codes.
        parsed = column.take(np.unique(codes, return_index=True)[1]).to_pylist()
        ordered = sorted((x, y) for x, y in zip(parsed, names, strict=True) if x is not None)
        is_whole = pa.types.is_integer(kind)
        return Categories(
            names, codes, list(dict.fromkeys(x if is_whole else y for x, y in ordered))
        )

    def _type_of(self, name: str) -> Any:
        return type_at(self.stored.schema, self.path_of(name))

    def _text(self, path: ColumnPath) -> Any:
        return _as_text(self.stored.as_written(path, self.stored.read(path)))

    def _files_at(self, path: ColumnPath, rows: Any = None) -> NamedFiles:
        """With `rows`, the other rows name no file."""
        if path not in self._files:
            cells = np.array(self._text(path).to_pylist(), object)
            if rows is not None:
                cells[np.isin(np.arange(len(cells)), rows, invert=True)] = None
            beside = self.stored.folder()
            self._files[path] = named_files(cells.tolist(), self._root, beside, self._remote_paths)
        return self._files[path]

    def _bytes_or_file(self, path: ColumnPath, share: float) -> StoredColumn:
        count, inside = len(self.stored), self.stored.column((*path, "bytes"), share)
        if inside.nulls is None or not len(inside.nulls):
            return inside
        files = self._files_at((*path, "path"), inside.nulls).column
        if len(inside.nulls) == count:
            return StoredColumn(files)
        table = np.arange(count)
        table[inside.nulls] += count
        either = _core.Chained([inside.column.values, files.values])
        column = Column(_core.Selected(either, _core.Selection(table)), "bytes")
        return StoredColumn(column, inside.chunking)
