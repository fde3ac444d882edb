"""Opens HDF5 files as a source. h5py reads their metadata, and the core reads their data."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, cast

from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import FilePath, is_path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import detection
from turboloader._sources.arrays.hdf5 import datasets
from turboloader._sources.arrays.hierarchy import HierarchySource, Node
from turboloader._sources.arrays.stored import StoredArray, Unreadable
from turboloader._util import resource_errors
from turboloader._util.errors import bad_file, require

# NetCDF gives this to a variable whose own name is taken by a dimension.
_NETCDF_PREFIX = "_nc4_non_coord_"


def is_hdf5_object(value: object) -> bool:
    h5py = sys.modules.get("h5py")
    return h5py is not None and isinstance(value, h5py.Group | h5py.Dataset)


def _location_of(item: Any) -> FilePath:
    path = item.file.filename
    return FilePath(path, os.path.realpath(path), filesystem.absolute(path), item.name or "")


class _HDF5Node(Node):
    def __init__(self, item: Any) -> None:
        self._item = item
        self.is_group = not hasattr(item, "dtype")
        self.identity = hash(item.id)  # Keeping the id itself would hold the file open.

    @property
    def name(self) -> str:
        return str(self._item.name or "data").rpartition("/")[2]

    def children(self) -> list[str]:
        names = dict.fromkeys(os.fsdecode(x).removeprefix(_NETCDF_PREFIX) for x in self._item)
        return [
            name for name in names if name not in ("#refs#", "#subsystem#")
        ]  # MATLAB adds them.

    def child(self, name: str) -> Node | None:
        keys = (each.encode(errors="surrogateescape") for each in (_NETCDF_PREFIX + name, name))
        if (key := next(filter(self._item.id.links.exists, keys), None)) is None:
            return None
        try:
            with resource_errors.unmasked():
                item = self._item[key]
        except (KeyError, OSError, RuntimeError) as error:
            if resource_errors.is_transient(error):
                raise
            raise Unreadable(f"is a broken link, or damaged ({error.args[-1]})") from None
        return _HDF5Node(item) if is_hdf5_object(item) else None

    def group_attributes(self) -> Mapping[str, Any]:
        return cast(Mapping[str, Any], self._item.attrs)

    def describe(self) -> StoredArray:
        return datasets.describe(self._item)


class HDF5(HierarchySource):
    """A dataset of the arrays in HDF5 files, which include NetCDF-4 and MATLAB 7.3 files.

    Args:
        paths: A file, folder, URL, glob, brace range or list. Open h5py files, groups and
            datasets are accepted too.
        groups: A pattern such as "data/demo_*". Each group that matches is treated as a file.
        sample: With "row", the samples are the rows along the first axis, with the files end to
            end. With "whole", each file is one sample.
        fields: The paths of the arrays to read. A member of a compound type is "array/member".
            By default these are all the arrays that can give samples.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How much remote data may be kept on disk between epochs and runs.

    Example:
        >>> with h5py.File("train.h5", "w") as file:
        ...     file["x"], file["y"] = np.zeros((100, 8)), np.arange(100)
        >>> len(HDF5("train.h5", fields=["x", "y"]))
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
        paths = self._remote_paths.paths([paths] if is_hdf5_object(paths) else paths)
        roots = detection.locate(paths, "HDF5", is_hdf5_object)
        super().__init__(roots, groups, sample, fields)
        # An open object is read by its path once the user has closed it.
        self._locations = [_location_of(x) if is_hdf5_object(x) else x for x in roots]

    def _check_unchanged(self) -> None:
        self._roots = [
            root if is_hdf5_object(root) and root.id.valid else location
            for root, location in zip(self._roots, self._locations, strict=True)
        ]
        for root in filter(is_hdf5_object, self._roots):
            root.file.flush()
        super()._check_unchanged()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_roots": self._locations}

    @staticmethod
    @contextlib.contextmanager
    def _open_root(root: Any) -> Iterator[tuple[str, Node]]:
        h5py = require("h5py", "reading HDF5")
        if not isinstance(root, FilePath):
            if not root.id.valid:
                raise ValueError("the h5py file is closed; pass its path instead")
            root.file.flush()
            yield root.file.filename, _HDF5Node(root)
            return
        try:
            # HDF5 looks for linked files beside this path, so a symbolic link must stay in it.
            with datasets.open_file(h5py, root.absolute) as file:
                if file.mode != "r":  # This process is writing it.
                    file.flush()
                yield root.given, _HDF5Node(file[root.inner or "/"])
        except (OSError, RuntimeError) as error:
            code = getattr(error, "errno", None)
            if code in (errno.ENOENT, errno.EACCES) or resource_errors.is_transient(error):
                raise
            raise bad_file(root.given, f"cannot read it as HDF5: {error}") from None
