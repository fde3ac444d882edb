"""Reads the tables that are text: CSV, TSV and JSON Lines. They are parsed whole, when opened."""

import bisect
import codecs
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json
from numpy.typing import NDArray

from turboloader._io.paths import FilePath
from turboloader._sources.base import SampleLocation
from turboloader._sources.tables import delimited, numbers, stored
from turboloader._sources.tables.stored import ColumnPath, StoredColumn, StoredTable
from turboloader._util.errors import bad_file, listed, warn


def _content_of(file: FilePath) -> bytes:
    compression = "gzip" if file.given.lower().endswith(".gz") else None
    with stored.open_input(file) as source:
        return bytes(pa.input_stream(source, compression).read())


class _TextFiles(StoredTable):
    ignores_case = True
    _unit = "row"

    def __init__(self, files: Sequence[FilePath], table: Any, rows: list[NDArray[Any]]) -> None:
        self.files = files
        self.schema = table.schema
        self.starts = [0, *itertools.accumulate(map(len, rows))]
        self._table = table
        self._rows = np.concatenate(rows)

    def read(self, path: ColumnPath) -> Any:
        return stored.member_of(self._table, path)

    def locate(self, index: int) -> SampleLocation:
        file = self.files[bisect.bisect_right(self.starts, index) - 1]
        return SampleLocation(file.given, f"{self._unit} {self._rows[index]}")


class CsvFiles(_TextFiles):
    def __init__(self, files: Sequence[FilePath]) -> None:
        parsed = []
        for file in files:
            with stored.reading(file, "CSV"):
                parsed.append(delimited.parse(_content_of(file), file.given))
        names = parsed[0].table.column_names
        for file, each in zip(files, parsed, strict=True):
            if sorted(own := each.table.column_names) != sorted(names):
                cause = (
                    f"it has the columns {listed(own)}, but {files[0].given} has {listed(names)}"
                )
                raise bad_file(file.given, cause)
        self._text = pa.concat_tables([each.table.select(names) for each in parsed])
        commas = all(each.delimiter != "," for each in parsed)
        table = pa.table({name: numbers.typed(self._text[name], commas) for name in names})
        super().__init__(files, table, [each.rows for each in parsed])

    def as_written(self, path: ColumnPath, column: Any) -> Any:
        return stored.member_of(self._text, path)

    def column(self, path: ColumnPath, share: float) -> StoredColumn:
        cells = self.read(path)
        if cells.type == pa.large_string() and (index := numbers.first_stray(cells)) is not None:
            row = self.locate(index)
            warn(
                f"{row.path}: {path[0]!r} is read as text, since {row.within} holds "
                f"{cells[index].as_py()!r}; for numbers, use Array({path[0]!r}, 'float32')"
            )
        return super().column(path, share)

    def check_header(self) -> None:
        """A header that has a number above each column of numbers may well be the first sample."""
        names = [x.name for x in self.schema if x.type != pa.large_string()]
        header = numbers.typed(pa.array(names, pa.large_string()), True)
        by_position = self.schema.names == [str(n) for n in range(len(self.schema))]
        if header.type != pa.large_string() and not by_position:
            raise bad_file(
                self.files[0].given,
                f"its first row ({listed(self.schema.names, 5)}) looks like a sample; add a header "
                "above it, or if it is one, name the columns with fields=",
            )


class JsonLinesFiles(_TextFiles):
    _unit = "line"

    def __init__(self, files: Sequence[FilePath]) -> None:
        tables, rows = zip(*map(_parse_json_lines, files), strict=True)
        schema = tables[0].schema
        for file, each in zip(files, tables, strict=True):
            with stored.reading(file, "more of the table before it"):
                schema = pa.unify_schemas([schema, each.schema], promote_options="permissive")
        table = pa.concat_tables(tables, promote_options="permissive")
        super().__init__(files, table, list(rows))


def _without_times(kind: Any) -> Any:
    """pyarrow takes text that looks like a date for one."""
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _without_times(each.type)) for each in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _parse_json_lines(file: FilePath) -> tuple[Any, NDArray[Any]]:
    with stored.reading(file, "JSON Lines, with an object on each line"):
        content = _content_of(file).removeprefix(codecs.BOM_UTF8)
        lengths = np.fromiter((len(line.strip()) for line in content.splitlines()), np.int64)
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=2**28)
        table = pyarrow.json.read_json(pa.BufferReader(content), options)
        if (schema := pa.schema(_without_times(pa.struct(table.schema)))) != table.schema:
            as_text = pyarrow.json.ParseOptions(explicit_schema=schema)
            table = pyarrow.json.read_json(pa.BufferReader(content), options, as_text)
        table.validate(full=True)
        if table.num_rows != len(lines := np.flatnonzero(lengths) + 1):
            raise pa.ArrowInvalid(f"its {len(lines)} lines hold {table.num_rows} object(s)")
    return table, lines
