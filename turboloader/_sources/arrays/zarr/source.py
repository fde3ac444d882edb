"""Opens Zarr stores as a source. We parse their JSON metadata, and zarr is only the fallback."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Literal

from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import FilePath, is_path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import detection
from turboloader._sources.archives import Archive
from turboloader._sources.arrays import fallback
from turboloader._sources.arrays.hierarchy import HierarchySource, Node
from turboloader._sources.arrays.stored import InFolder, StoredArray, Unreadable
from turboloader._sources.arrays.zarr import array_metadata, zipped
from turboloader._sources.arrays.zarr.consolidated import Consolidated
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util.errors import bad_file

_MAX_METADATA_BYTES = 2**26
_CHECKED_ARRAYS = 8
_NATIVE_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_CHUNK_NAME = re.compile(r"(c|[0-9]+)(\.[0-9]+)*")


def is_zarr_object(value: object) -> bool:
    kind = type(value)
    return kind.__module__.partition(".")[0] == "zarr" and kind.__name__ in ("Array", "Group")


class _Folder:
    def __init__(self, location: FilePath) -> None:
        self.location = location

    def read(self, key: str) -> bytes | None:
        return filesystem.read_metadata(
            os.path.join(self.location.real, key), _MAX_METADATA_BYTES + 1
        )

    def is_folder(self, key: str) -> bool:
        return filesystem.isdir(os.path.join(self.location.real, key))

    def names(self, key: str) -> list[str]:
        return filesystem.listdir(os.path.join(self.location.real, key))

    def describe(self, key: str, metadata: dict[str, Any], is_local: bool = True) -> StoredArray:
        reopen = array_metadata.opener(self.location.real, key, metadata, isinstance(self, _Zip))
        folder = os.path.join(self.location.real, key)
        return array_metadata.describe(metadata, folder, reopen, is_local)


class _RemoteFolder(_Folder):
    """A remote store. Consolidated metadata spares the requests for the nodes that it lists.

    zarr does not renew that when an array changes. So the first arrays that are used are held
    against their own metadata, and if one differs, each node is asked for.
    """

    def __init__(self, location: FilePath) -> None:
        super().__init__(location)
        self._ask = functools.cache(super().read)
        self._consolidated = Consolidated.find(self._ask)
        self._checked: set[str] = set()  # These arrays are described by their own files.

    def read(self, key: str) -> bytes | None:
        node = key.rpartition("/")[0]
        if (known := self._consolidated) is None or node not in known.nodes:
            return self._ask(key)
        if len(self._checked) < _CHECKED_ARRAYS and known.is_array(node):
            self._checked.add(node)
        if node not in self._checked or (known.read(key) is None and not key.endswith(".zattrs")):
            return known.read(key)
        if not known.agrees_with(key, own := self._ask(key)):
            self._consolidated = None
        return own

    def is_folder(self, key: str) -> bool:
        known = self._consolidated
        return (known is not None and key in known.nodes) or super().is_folder(key)

    def names(self, key: str) -> list[str]:
        with contextlib.suppress(PermissionError):
            if names := super().names(key):
                return names
        if (known := Consolidated.find(self._ask)) is None:
            raise ValueError(
                f"the server does not list {self.location.given}, which has no consolidated "
                "metadata either; name its arrays with fields=[...]"
            )
        return known.children(key)

    def describe(self, key: str, metadata: dict[str, Any], is_local: bool = True) -> StoredArray:
        array, folder = super().describe(key, metadata), os.path.join(self.location.real, key)
        if array.codec.endswith("gzip"):
            filesystem.expect_gzip_in(folder)
        if (known := self._consolidated) is None or key not in known.nodes or key in self._checked:
            return array
        return dataclasses.replace(
            array, consolidated_in=os.path.join(self.location.real, known.key)
        )


class _Zip(_Folder):
    def __init__(self, location: FilePath, archive: zipfile.ZipFile) -> None:
        super().__init__(location)
        self._archive = archive
        self._folders: dict[str, set[str]] = {}
        for entry in archive.infolist():
            name = entry.filename
            if entry.file_size > max(MAX_SAMPLE_BYTES, 2 * entry.compress_size):
                cause = (
                    f"{name} is too large, at {entry.file_size} bytes; unpack it if that is real"
                )
                raise bad_file(location.given, cause)
            steps = name.split("/")
            for depth in range(len(steps) if steps[-1] in filesystem.ZARR_METADATA else 0):
                self._folders.setdefault("/".join(steps[:depth]), set()).add(steps[depth])

    def read(self, key: str) -> bytes | None:
        try:
            with self._archive.open(key) as file:
                return file.read(_MAX_METADATA_BYTES + 1)
        except KeyError:
            return None

    def is_folder(self, key: str) -> bool:
        return key in self._folders

    def names(self, key: str) -> list[str]:
        return list(self._folders.get(key, ()))

    def describe(self, key: str, metadata: dict[str, Any], is_local: bool = True) -> StoredArray:
        array = super().describe(key, metadata)
        methods = {entry.compress_type for entry in self._archive.infolist()}
        if (
            isinstance(array.storage, InFolder)
            and methods <= _NATIVE_METHODS
            and (storage := zipped.in_zip(self._members, key, array)) is not None
        ):
            is_plain = not (array.codec or array.storage.sharding)
            codec = "zip" if is_plain else array.codec
            return dataclasses.replace(array, storage=storage, codec=codec)
        return super().describe(key, metadata, is_local=False)

    @functools.cached_property
    def _members(self) -> Archive:
        return Archive.open(self.location.real)


class _StoredNode(Node):
    """A node in a folder or a zip file. A folder without metadata counts as a group."""

    def __init__(self, store: _Folder, key: str) -> None:
        self._store = store
        self._key = key
        self._folder = os.path.join(store.location.real, key)
        self._metadata = self._json("zarr.json") or self._json(".zarray") or {}
        self.is_group = not self._metadata or self._metadata.get("node_type") == "group"

    @functools.cached_property
    def identity(self) -> str:  # type: ignore[override]
        return filesystem.realpath(self._folder)

    @property
    def name(self) -> str:
        return os.path.basename(self._folder.rstrip("/")).partition(".")[0] or "data"

    def _below(self, name: str) -> str:
        return f"{self._key}/{name}".lstrip("/")

    def _json(self, name: str) -> dict[str, Any] | None:
        if (text := self._store.read(self._below(name))) is None:
            return None
        if len(text) > _MAX_METADATA_BYTES:
            cause = f"{self._below(name)} is absurd: it is over 64 MiB long"
            raise bad_file(self._store.location.given, cause)
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError, RecursionError) as error:
            cause = f"{self._below(name)} is no JSON object: {error}"
            raise bad_file(self._store.location.given, cause) from None

    def children(self) -> list[str]:
        names = self._store.names(self._key)
        return [name for name in names if self._store.is_folder(self._below(name))]

    def child(self, name: str) -> Node | None:
        key = self._below(name)
        return _StoredNode(self._store, key) if self._store.is_folder(key) else None

    def group_attributes(self) -> Mapping[str, Any]:
        if not self._store.is_folder(self._below("indptr")):
            return {}  # Only those of sparse matrices matter, and a request may be slow.
        return self._metadata.get("attributes") or self._json(".zattrs") or {}

    def check_group(self) -> None:
        if self._metadata or self._json(".zgroup"):
            return
        chunks = filter(_CHUNK_NAME.fullmatch, self._store.names(self._key))
        if not all(self._store.is_folder(self._below(name)) for name in chunks):
            raise Unreadable("has chunks, but no metadata")

    def describe(self) -> StoredArray:
        metadata = self._metadata
        if "attributes" not in metadata:
            metadata = {**metadata, "attributes": self._json(".zattrs") or {}}
        return self._store.describe(self._key, metadata)


class _ObjectNode(Node):
    """A node in a store that only zarr can read, such as one in memory."""

    def __init__(self, item: Any) -> None:
        self._item = item
        self.is_group = type(item).__name__ == "Group"
        self.identity = item.path

    @property
    def name(self) -> str:
        return str(self._item.path).rpartition("/")[2] or "data"

    def children(self) -> list[str]:
        return list(self._item.keys())

    def group_attributes(self) -> Mapping[str, Any]:
        return dict(self._item.attrs)

    def child(self, name: str) -> Node | None:
        return _ObjectNode(self._item[name]) if name in self._item else None

    def describe(self) -> StoredArray:
        array = self._item
        if hasattr(array, "metadata"):
            from zarr.registry import get_buffer_class

            # zarr 3.0 has no public class for this argument, of which only `buffer` is used.
            stored = array.metadata.to_buffer_dict(SimpleNamespace(buffer=get_buffer_class()))
            text = (stored.get("zarr.json") or stored[".zarray"]).to_bytes()
        else:
            text = array.store[f"{array.path}/.zarray".lstrip("/")]
        metadata = {**json.loads(text), "attributes": dict(array.attrs)}
        identity = f"{self.name} at {id(array):#x}"
        return array_metadata.describe(
            metadata, identity, fallback.OpenArray(array), is_local=False
        )


def _location_of(item: Any) -> Any:
    """Returns the path of an open object that is in a local folder, and otherwise the object."""
    store = item.store
    attribute = {"LocalStore": "root", "DirectoryStore": "path", "NestedDirectoryStore": "path"}
    if (name := attribute.get(type(store).__name__)) and getattr(
        item, "chunk_store", store
    ) is store:
        return FilePath.of(os.path.join(getattr(store, name), item.path).rstrip("/"))
    return item


class Zarr(HierarchySource):
    """A dataset of the arrays in Zarr stores of version 2 or 3.

    Args:
        paths: A store, a folder of stores, a URL, glob, brace range or list. Open zarr groups
            and arrays are accepted too.
        groups: A pattern such as "data/demo_*". Each group that matches is treated as a store.
        sample: With "row", the samples are the rows along the first axis, with the stores end to
            end. With "whole", each store is one sample.
        fields: The paths of the arrays to read. By default these are all the arrays that can
            give samples. An array that is opened by itself is named after its folder.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How much remote data may be kept on disk between epochs and runs.

    Example:
        >>> zarr.save_group("train.zarr", x=np.zeros((100, 8)), y=np.arange(100))
        >>> len(Zarr("train.zarr", fields=["x", "y"]))
        100
    """

    __module__ = "turboloader"

    def __init__(
        self,
        paths: Any,
        groups: str | Sequence[str] | None = None,
        sample: Literal["row", "whole"] = "row",
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        self._files_were_listed = is_path(paths)
        paths = self._remote_paths.paths([paths] if is_zarr_object(paths) else paths)
        found = detection.locate(paths, "Zarr", is_zarr_object)
        roots = [_location_of(x) if is_zarr_object(x) else x for x in found]
        super().__init__(roots, groups, sample, fields)

    @staticmethod
    @contextlib.contextmanager
    def _open_root(root: Any) -> Iterator[tuple[str, Node]]:
        if not isinstance(root, FilePath):
            yield f"<{type(root.store).__name__}>/{root.path}", _ObjectNode(root)
        elif filesystem.isdir(root.real):
            kind = _RemoteFolder if filesystem.is_remote(root.real) else _Folder
            yield root.given, _StoredNode(kind(root), "")
        else:
            try:
                with filesystem.open(root.real) as file, zipfile.ZipFile(file) as archive:
                    yield root.given, _StoredNode(_Zip(root, archive), "")
            except zipfile.BadZipFile as error:
                raise bad_file(root.given, f"expected a folder or a zip store: {error}") from None
