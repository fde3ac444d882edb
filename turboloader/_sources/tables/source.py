"""The source whose samples are the rows of a table."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader._fields.array import Array
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, name_of
from turboloader._fields.label import Label
from turboloader._io import filesystem
from turboloader._io.paths import FilePath, Path, is_path, locations
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives, detection, formats, splits
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.labels import Categories
from turboloader._sources.selection import spans_between
from turboloader._sources.tables import kinds
from turboloader._util.errors import DataError, bad_file, require
from turboloader._util.urls import plain


@dataclasses.dataclass(frozen=True)
class _NamedFiles(Array):
    """Stands for the content of the files that a column names."""


class Table(Source):
    """A dataset of the rows of a table, in files or in memory.

    Args:
        data: Parquet, Arrow, CSV, TSV or JSON Lines files, as a path, URL, folder, glob or list.
            It may also be a pyarrow table, a pandas or polars frame, or a `datasets.Dataset`.
        root: The folder, URL or zip file that paths in the table count from. By default that is
            the table's own folder or the working folder, whichever has the files.
        fields: The columns to read. By default a sample is a dict of all of them. `Image(name)`
            decodes bytes, or the file that a path or URL names.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        from turboloader import Image, Label, Table

        source = Table("train.csv", root="images", fields=[Image("file"), Label("species")])
        image, label = source[0]
        print(source.classes[label])
        ```
    """

    __module__ = "turboloader"
    _caches_values = False

    def __init__(
        self,
        data: Any,
        root: Path | None = None,
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        require("pyarrow", "a table", extra="tables")
        from turboloader._sources.tables.reading import TableReader

        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        if kinds.is_table(data):
            wanted = None if fields is None else Fields.parse(fields).names
            stored, self._selection = TableReader.open_object(data, wanted)
            self._format = "table"
        else:
            self._format, files = _find_files(self._remote_paths.paths(data))
            stored = TableReader.open_files(self._format, files)
        self._reader = TableReader(stored, self._checked_root(root), self._remote_paths)
        super().__init__(fields)

    @property
    def classes(self) -> list[Any]:
        """The class names of the first field that has any, in the order of their numbers."""
        for field in self._fields.declared:
            if isinstance(field, Label):
                return list(self._column(field).classes or ())
            if field.name is not None and (names := self._reader.class_names(field.name)):
                return names
        return []

    def _checked_root(self, root: Path | None) -> str | None:
        assert self._remote_paths is not None
        if root is None:
            return None
        path = self._remote_paths.path(os.path.expanduser(os.fsdecode(root)))
        if not (filesystem.is_remote(path) or os.path.isdir(path) or archives.split(path)):
            raise filesystem.not_found(path, "Expected a folder or a zip file as root")
        return filesystem.absolute(path)

    def _open(self, fields: Fields | None) -> Fields:
        fields = fields or Fields.all_of(self._reader.default_names())
        if not fields.items:
            raise bad_file(self._locate(0).path, "the table has no columns")
        for name in fields.names:
            self._reader.path_of(name)
        return fields

    def _count(self) -> int:
        return len(self._reader.stored)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        row = self._reader.stored.locate(index)
        if field is not None and (file := self._reader.path_of_file(field, index)) is not None:
            return SampleLocation(plain(file), f"named in {row.within} of {row.path}")
        return row

    def _file_spans(self) -> NDArray[np.int64]:
        return spans_between(self._reader.stored.starts)

    def _check_unchanged(self) -> None:
        filesystem.check_snapshots(self._reader.stored.snapshots)

    def _holds_images(self, name: str) -> bool:
        return self._reader.image_field(name) is not None

    def _names_images(self, name: str) -> bool:
        if len(self) and self._reader.is_of_identifiers(name):
            return True
        if not (len(self) and self._reader.is_text(name)):
            return False
        for index in range(min(len(self), 8)):
            with contextlib.suppress(DataError):
                if formats.is_named_as_image(self._load(Array(name), index).strip()):
                    return True
        return False

    def _meaning(self, name: str) -> Field:
        return self._reader.image_field(name) or name

    def _request(self, field: Field) -> Array | Label:
        is_pixels = not isinstance(field, str) and field._geometry.is_pixels
        if is_pixels and self._reader.may_name_files(name := name_of(field) or ""):
            return _NamedFiles(name)
        return super()._request(field)

    def _stored_column(self, field: Array) -> Column:
        if isinstance(field, _NamedFiles):
            return self._named_files(field.name)
        if field.dtype is not None and (
            self._reader.is_text(field.name)
            or (field.dtype.kind == "f" and self._reader.has_null_integers(field.name))
        ):
            return self._reader.numbers_in(field.name, field.dtype)
        return self._reader.column(field.name, self._share).column

    def _named_files(self, name: str) -> Column:
        files = self._reader.files(name)
        if not files.were_found:
            index = next(n for n in range(self._count()) if files.paths.path(n))
            location = self._locate(index, name)
            cause = "neither this file nor the next few exist; give their folder as root="
            raise bad_file(location.path, f"{cause} ({location.within})", name)
        return files.column

    def _categories(self, name: str) -> Categories:
        return self._reader.categories(name)

    @property
    def _share(self) -> float:
        return 1 / max(len(self._fields.names), 1)

    def _stored_chunking(self) -> Chunking | None:
        """Follows the column with the largest chunks."""
        requests = map(self._request, self._fields.stored)
        names = [request.name for request in requests if type(request) is Array]
        found = [self._reader.column(name, self._share).chunking for name in names]
        if not (chunked := [each for each in found if each is not None]):
            return None
        largest = max(chunked, key=lambda each: each.bytes)
        return dataclasses.replace(largest, held_bytes=sum(each.bytes for each in chunked))


def _find_files(paths: Any) -> tuple[str, list[FilePath]]:
    """Returns the format of a table's files, and the files."""
    files = locations(paths)
    if is_path(paths) and len(files) == 1 and detection.is_plain_folder(root := files[0].absolute):
        if len(shards := detection.tables_in(root)) != 1:
            found = " and ".join(each.name for each in shards) or "none"
            raise bad_file(plain(root), f"expected the files of one table, found {found}")
        splits.refuse_split_shards(root, names := next(iter(shards.values())))
        splits.refuse_missing_shards(root, names)
        files = locations(names)
    return detection.table_format(files[0].absolute).name, files
