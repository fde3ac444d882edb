"""Reads Parquet files. Each column goes one of three ways.

The core reads large binary values one at a time. pyarrow decodes any other column: all at once if
that fits in memory, and otherwise a row group at a time, into the core's chunk cache.
"""

import concurrent.futures
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import FilePath
from turboloader._sources.tables import stored, values
from turboloader._sources.tables.stored import ColumnPath, StoredColumn, StoredTable
from turboloader._util import resource_errors
from turboloader._util.cpus import usable_cpus
from turboloader._util.errors import DataError, bad_file
from turboloader._util.file_indexes import cached_index
from turboloader._util.seeds import derive

T = TypeVar("T")

# Which way a column goes decides the order of shuffle="chunks", so these must never change.
HELD_BYTES = 2**30
_LARGE_VALUE_BYTES = 2**12

_NATIVE_ENCODINGS = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4}  # Any other value takes about 8 bytes or more.


class _File(NamedTuple):
    path: FilePath
    snapshot: Snapshot
    footer: Any
    schema: Any

    @classmethod
    def open(cls, path: FilePath) -> "_File":
        snapshot = Snapshot.of(path.real)
        with stored.reading(path, "Parquet"), stored.open_input(path) as file:
            parquet = pq.ParquetFile(file)
            return cls(path, snapshot, parquet.metadata, parquet.schema_arrow)

    def read(self, path: ColumnPath, groups: Sequence[int]) -> Any:
        filesystem.check_snapshots([self.snapshot])
        with stored.reading(self.path, "Parquet"), stored.open_input(self.path) as file:
            parquet = pq.ParquetFile(file, metadata=self.footer, page_checksum_verification=True)
            table = parquet.read_row_groups(groups, [self._name_of(path)], use_threads=False)
            table.validate(full=True)
        if table.num_rows != sum(self.footer.row_group(n).num_rows for n in groups):
            raise bad_file(self.path.given, f"{path[0]!r} has fewer rows than its footer says")
        return stored.member_of(table, path)

    def leaves(self, path: ColumnPath) -> list[int]:
        """Numbers the columns of single values that the path stands for."""
        name, schema = self._name_of(path), self.footer.schema
        return [n for n in range(len(schema)) if f"{schema.column(n).path}.".startswith(f"{name}.")]

    def _name_of(self, path: ColumnPath) -> str:
        """Writers name the levels within a list differently, so a list of structs is read whole."""
        above = (path[:depth] for depth in range(1, len(path)))
        lists = (x for x in above if stored.lists_structs(stored.type_at(self.schema, x)))
        return ".".join(next(lists, path))

    def chunks(self, path: ColumnPath) -> Iterator[tuple[int, list[Any]]]:
        """Yields the number of rows in each row group, and the column's chunks in it."""
        leaves = self.leaves(path)
        for group in map(self.footer.row_group, range(self.footer.num_row_groups)):
            yield group.num_rows, [group.column(leaf) for leaf in leaves]


def _decoded_bytes(chunks: list[Any]) -> int:
    return sum(
        max(chunk.total_uncompressed_size, chunk.num_values * _WIDTHS.get(chunk.physical_type, 8))
        for chunk in chunks
    )


class ParquetFiles(StoredTable):
    def __init__(self, files: Sequence[FilePath]) -> None:
        self.files = files
        self._files = self._for_each(_File.open, files)
        self.snapshots = [file.snapshot for file in self._files]
        self.schema = self._files[0].schema
        self.starts = [0, *itertools.accumulate(file.footer.num_rows for file in self._files)]

    def _for_each(self, work: Callable[[Any], T], files: Sequence[Any]) -> list[T]:
        if len(files) == 1:
            return [work(files[0])]
        threads = 16 if filesystem.is_remote(self.files[0].real) else min(usable_cpus(), 16)
        pool = concurrent.futures.ThreadPoolExecutor(threads, "turboloader", _core.unbind_thread)
        try:
            with resource_errors.unmasked():
                results = pool.map(work, files)
            return list(results)
        finally:
            pool.shutdown(cancel_futures=True)

    def read(self, path: ColumnPath) -> Any:
        def read_file(file: _File) -> Any:
            stored.check_has(file.schema, path, file.path)
            return file.read(path, range(file.footer.num_row_groups))

        return stored.joined(self._for_each(read_file, self._files), self.files, path)

    def column(self, path: ColumnPath, share: float) -> StoredColumn:
        for file in self._files:
            stored.check_has(file.schema, path, file.path)
        kind = stored.type_at(self.schema, path)
        groups = [group for file in self._files for group in file.chunks(path)]
        chunks = [chunk for _, own in groups for chunk in own]
        size = _decoded_bytes(chunks)
        is_large = values.is_bytes(kind) and size >= _LARGE_VALUE_BYTES * max(len(self), 1)
        found = None
        if is_large or size > share * HELD_BYTES:
            is_native = values.is_bytes(kind) and all(map(_is_native, chunks))
            found = self._by_value(path) if is_native else self._by_row_group(path, groups)
        found = found or super().column(path, share)
        codec = "/".join(sorted({x.compression.lower() for x in chunks} - {"uncompressed"}))
        return dataclasses.replace(found, column=dataclasses.replace(found.column, codec=codec))

    def _by_value(self, path: ColumnPath) -> StoredColumn:
        readers = self._for_each(functools.partial(_value_reader, path), self._files)
        sizes, pages = zip(*(reader.pages_of_rows() for reader in readers), strict=True)
        size, page = np.concatenate(sizes), np.concatenate(pages)
        column, nulls = Column(_core.Chained(readers), "bytes"), np.flatnonzero(size < 0)
        if not len(rows := np.flatnonzero(size > 0)):
            return StoredColumn(column, nulls=nulls)
        file = np.searchsorted(self.starts, rows, "right")
        firsts = rows[1:][(np.diff(page[rows]) != 0) | (np.diff(file) != 0)]
        return StoredColumn(column, _chunking([0, *firsts, len(self)], size.max()), nulls)

    def _by_row_group(
        self, path: ColumnPath, groups: list[tuple[int, list[Any]]]
    ) -> StoredColumn | None:
        """Returns None for values that are objects."""
        kind, rows = stored.type_at(self.schema, path), [count for count, _ in groups]
        places = [(x, n) for x in self._files for n in range(x.footer.num_row_groups)]
        if not values.has_runs(kind):
            return None
        first = _runs(path, kind, *places[next(n for n, count in enumerate(rows) if count)])
        if (layout := values.layout_of(kind, [first])) is None:
            return None
        if layout.shape and isinstance(kind, pa.ListType | pa.LargeListType):
            layout = layout._replace(shape=(None, *layout.shape[1:]))
        decode = functools.partial(_decode_row_group, path, kind, first.lengths[1:], places)
        reader = _core.RowGroupReader(rows, derive(0, ascii((self.snapshots, path))), decode)
        largest = max(_decoded_bytes(chunks) + 16 * count for count, chunks in groups)
        return StoredColumn(layout.column(reader), _chunking(np.cumsum([0, *rows]), largest))


def _chunking(edges: Any, chunk_bytes: int) -> Chunking:
    edges = np.unique(edges)
    return Chunking(edges, int(chunk_bytes), int(chunk_bytes), edges[-1] / (len(edges) - 1))


def _is_native(chunk: Any) -> bool:
    is_known = chunk.compression in _core.ParquetCompression.__members__
    return (
        chunk.physical_type == "BYTE_ARRAY"
        and set(chunk.encodings) <= _NATIVE_ENCODINGS
        and is_known
        and (chunk.compression != "ZSTD" or "zstd" in _core.codecs)
    )


def _value_reader(path: ColumnPath, file: _File) -> _core.ParquetReader:
    def build() -> bytes:
        chunks = [
            (
                min(filter(None, [x.dictionary_page_offset, x.data_page_offset]), default=0),
                x.total_compressed_size,
                rows,
                _core.ParquetCompression[x.compression],
            )
            for rows, (x,) in file.chunks(path)
        ]
        if any(min(chunk[:3]) < 0 for chunk in chunks):
            raise _core.BadSample("its footer is damaged")
        leaf = file.footer.schema.column(file.leaves(path)[0])
        return _core.index_parquet(reference, chunks, leaf.max_definition_level)

    reference, kind = file.snapshot.for_core(), f"parquet 1 {path!a}"
    try:
        index = cached_index(kind, file.path.real, build)
        reader = _core.ParquetReader(reference, index)
        if len(reader) != file.footer.num_rows:
            raise _core.BadSample("its row groups do not add up to its rows")
    except _core.BadSample as cause:
        raise bad_file(file.path.given, f"in {path[0]!r}: {cause}", path[0]) from None
    return reader


def _runs(path: ColumnPath, kind: Any, file: _File, group: int) -> values.Runs:
    column = file.read(path, [group])
    if column.type != kind:
        cause = f"{path[-1]!r} is {column.type}, but in the first file it is {kind}"
        raise bad_file(file.path.given, cause, path[0])
    chunks = [values.plain(chunk) for chunk in column.chunks]
    if len(chunks) > 1 and (values.is_text(chunks[0].type) or values.is_bytes(chunks[0].type)):
        chunks = [chunk.cast(pa.large_binary()) for chunk in chunks]
    return values.runs_of(chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks))


def _decode_row_group(
    path: ColumnPath,
    kind: Any,
    inner_lengths: list[set[int]],
    places: list[tuple[_File, int]],
    number: int,
) -> NDArray[np.uint8]:
    """Returns a row group in the form that the core's `RowGroupReader` takes."""
    try:
        runs = _runs(path, kind, *places[number])
    except DataError as error:
        if type(error) is not DataError:  # The file has changed, which is no fault of a sample.
            raise
        raise _core.BadSample(str(error).removeprefix(f"{error.path}: ")) from None
    if not all(x <= y for x, y in zip(runs.lengths[1:], inner_lengths, strict=True)):
        raise _core.BadSample("its inner lists have other lengths than in the first row group")
    bounds = np.stack([runs.bounds[:-1], runs.bounds[1:]], axis=1)
    bounds += bounds.nbytes
    bounds[runs.is_null] = -1
    return np.concatenate([bounds.reshape(-1).view(np.uint8), runs.data])
