"""Reads Arrow's own files, in the file format (also called Feather) and in the stream format."""

import functools
import itertools
import os
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import FilePath
from turboloader._sources.tables import stored
from turboloader._sources.tables.stored import ColumnPath, StoredColumn, StoredTable
from turboloader._sources.tables.values import MappedFile

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowFiles(StoredTable):
    """Mapping a local file tells where its values are. A remote or compressed one is read whole."""

    def __init__(self, files: Sequence[FilePath]) -> None:
        self.files = files
        self.snapshots = [Snapshot.of(file.real) for file in files]
        tables = [table for table, _ in self._contents]
        self.schema = tables[0].schema
        self.starts = [0, *itertools.accumulate(table.num_rows for table in tables)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_contents"}

    @functools.cached_property
    def _contents(self) -> list[tuple[Any, Any]]:
        """Each file's table, and the buffer that holds the file."""
        filesystem.check_snapshots(self.snapshots)
        return list(map(_load, self.files))

    def read(self, path: ColumnPath) -> Any:
        filesystem.check_snapshots(self.snapshots)
        columns = []
        for file, (table, _) in zip(self.files, self._contents, strict=True):
            stored.check_has(table.schema, path, file)
            with stored.reading(file, "Arrow"):
                table.column(path[0]).validate(full=True)
                columns.append(stored.member_of(table, path))
        return stored.joined(columns, self.files, path)

    def column(self, path: ColumnPath, share: float) -> StoredColumn:
        maps = [
            MappedFile(content.address, snapshot)
            for snapshot, (_, content) in zip(self.snapshots, self._contents, strict=True)
            if not filesystem.is_remote(snapshot.path)
        ]
        return stored.held(self.read(path), maps)


def _load(file: FilePath) -> tuple[Any, Any]:
    is_local = not filesystem.is_remote(file.real)
    with (
        stored.reading(file, "Arrow"),
        pa.memory_map(os.fsencode(file.real)) if is_local else stored.open_input(file) as source,
    ):
        content = source.read_buffer()
        if content[:6].to_pybytes() == b"ARROW1":
            return pa.ipc.open_file(content).read_all(), content
        table = pa.ipc.open_stream(content).read_all()
        if content[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
            raise pa.ArrowInvalid("it is truncated, since it lacks the mark of its end")
        return table, content
