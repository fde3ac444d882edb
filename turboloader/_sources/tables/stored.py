"""The interface of the places in which a table is stored, and the simplest of them."""

import abc
import bisect
import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import FilePath
from turboloader._sources.base import SampleLocation
from turboloader._sources.tables import values
from turboloader._util import resource_errors
from turboloader._util.errors import DataError, bad_file

ColumnPath: TypeAlias = tuple[str, ...]  # It names a column, and then members of structs in that.


@dataclasses.dataclass(frozen=True)
class StoredColumn:
    column: Column
    chunking: Chunking | None = None  # Its values are decoded in these groups.
    nulls: NDArray[np.int64] | None = None  # These are its null rows, if they are known.


class StoredTable(abc.ABC):
    """The rows of one or more files, end to end."""

    schema: Any
    files: Sequence[FilePath] = ()
    snapshots: Sequence[Snapshot] = ()
    starts: Sequence[int]  # These are the first row of each file, and then the end.
    ignores_case = False  # People typed its column names.

    def __len__(self) -> int:
        return self.starts[-1]

    @abc.abstractmethod
    def read(self, path: ColumnPath) -> Any:
        """Returns all of a column, as a ChunkedArray."""

    def as_written(self, path: ColumnPath, column: Any) -> Any:
        """Returns a column that `read` gave, or the text that its numbers were parsed from."""
        return column

    def check_header(self) -> None:  # noqa: B027
        """Raises DataError if the names of the columns may be a sample. Nobody has named any."""

    def column(self, path: ColumnPath, share: float) -> StoredColumn:
        """Returns a column, which may take this share of the memory that a table is allowed."""
        return held(self.read(path))

    def locate(self, index: int) -> SampleLocation:
        number = bisect.bisect_right(self.starts, index) - 1
        name = self.files[number].given if self.files else "<table>"
        return SampleLocation(name, f"row {index - self.starts[number]}")

    def folder(self) -> str | None:
        return os.path.dirname(self.files[0].absolute) if self.files else None


def held(chunks: Any, files: Sequence[values.MappedFile] = ()) -> StoredColumn:
    nulls = np.flatnonzero(chunks.is_null()) if chunks.null_count else np.empty(0, np.int64)
    return StoredColumn(values.column_of(chunks, files), nulls=nulls)


def lists_structs(kind: Any) -> bool:
    """A member of such a column is taken as a list of that member's values."""
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list and pa.types.is_struct(kind.value_type))


def member_of(table: Any, path: ColumnPath) -> Any:
    """Returns a column of a pyarrow table, or a member of it."""
    return functools.reduce(_member, path[1:], table.column(path[0]))


def _member(column: Any, name: str) -> Any:
    if not lists_structs(column.type):
        return pc.struct_field(column, [name])
    chunks = []
    for chunk in column.chunks:
        ends = np.cumsum(pc.list_value_length(chunk).fill_null(0), dtype=np.int64)
        items = pc.struct_field(chunk.flatten(), [name])
        chunks.append(
            pa.LargeListArray.from_arrays(np.append(0, ends), items, mask=chunk.is_null())
        )
    return pa.chunked_array(chunks, _member_type(column.type, name))


def _member_type(kind: Any, name: str) -> Any:
    if isinstance(kind, pa.DataType) and lists_structs(kind):
        return pa.large_list(kind.value_type.field(name).type)
    return kind.field(name).type


def type_at(schema: Any, path: ColumnPath) -> Any:
    return functools.reduce(_member_type, path, schema)


def joined(columns: Sequence[Any], files: Sequence[FilePath], path: ColumnPath) -> Any:
    """Lays the columns of several files end to end, in a type that holds them all."""
    schema = pa.schema([("x", columns[0].type)])
    for column, file in zip(columns, files, strict=True):
        try:
            own = pa.schema([("x", column.type)])
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException:
            cause = (
                f"{path[-1]!r} is {column.type}, but in {files[0].given} it is {columns[0].type}"
            )
            raise bad_file(file.given, cause, path[0]) from None
    kind = schema.types[0]
    return pa.chunked_array([x for column in columns for x in column.cast(kind).chunks], kind)


def check_has(schema: Any, path: ColumnPath, file: FilePath) -> None:
    try:
        type_at(schema, path)
    except (KeyError, AttributeError):
        cause = f"it lacks the column {'.'.join(path)!r}, which the first file has"
        raise bad_file(file.given, cause, path[0]) from None


@contextlib.contextmanager
def reading(file: FilePath, kind: str) -> Iterator[None]:
    """Turns pyarrow's complaints about a file into a DataError. Its OSErrors have no errno."""
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if resource_errors.is_transient(error) or getattr(error, "errno", None):
            raise
        raise bad_file(file.given, f"it cannot be read as {kind}: {str(error).strip()}") from None


def open_input(file: FilePath) -> Any:
    """Opens a file for pyarrow, which reads a local one without the GIL."""
    if filesystem.is_remote(file.real):
        return pa.PythonFile(filesystem.open(file.real), "r")
    return pa.OSFile(os.fsencode(file.real))


class InMemory(StoredTable):
    """A pyarrow table. Anything else that has one as `table` pickles in its own way."""

    def __init__(self, holder: Any, schema: Any = None) -> None:
        self._holder = holder
        self.schema = self._table.schema if schema is None else schema
        self.starts = [0, self._table.num_rows]

    @property
    def _table(self) -> Any:
        return self._holder if isinstance(self._holder, pa.Table) else self._holder.table

    def read(self, path: ColumnPath) -> Any:
        return member_of(self._table, path)
