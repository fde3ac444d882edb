"""A source with one array in each .npy file."""

import os
from collections.abc import Sequence
from typing import Any

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import FieldsArgument
from turboloader._io.paths import is_hidden_file
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.images.source import FileSource, file_list, list_class_folders
from turboloader._sources.records.base import column_of_arrays


def is_npy(name: str) -> bool:
    return name.lower().endswith(".npy") and not is_hidden_file(name)


class ArrayFiles(FileSource):
    """Each file gives the field "data". `open` makes one, from a list or from class folders."""

    _content_field = "data"
    _format = "arrays"

    def __init__(
        self,
        paths: str | list[str],
        fields: FieldsArgument | None = None,
        classes: Sequence[Any] | None = None,
    ) -> None:
        self._remote_paths = RemotePaths(None, 0)
        if isinstance(paths, list):
            super().__init__(file_list(self._remote_paths.paths(paths)), None, fields)
            return
        found = list_class_folders(self._remote_paths.path(paths), classes, is_npy)
        self.classes = found.classes
        super().__init__(found.files, found.labels, fields, members=found.members)

    def _holds_images(self, name: str) -> bool:
        return False

    def _stored_column(self, field: Array) -> Column:
        column = super()._stored_column(field)
        if field.name != self._content_field:
            return column
        arrays = _core.NpyReader(column.values)
        return column_of_arrays(arrays, range(len(arrays))) or Column(arrays, "numbers")

    def __repr__(self) -> str:
        first = os.fsdecode(self._files.path(0)) if len(self) else ""
        return f"<{len(self)} files like {os.path.basename(first)!r}>"
