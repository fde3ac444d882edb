"""Reads arrays in memory, in .npy files, and in files of bare numbers."""

import dataclasses
import math
import mmap
import os
from collections.abc import Mapping, Sequence
from typing import IO, Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from turboloader._fields.column import Column
from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import FilePath, Paths, is_path, locations
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import detection
from turboloader._sources.arrays import fallback
from turboloader._sources.arrays.array_group import ArrayGroup, snapshots_of
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.arrays.columns import column_of
from turboloader._sources.arrays.stored import (
    InFallback,
    InFile,
    InMemory,
    StoredArray,
    c_strides,
    span_bytes,
    variable_length,
)
from turboloader._sources.arrays.windowing import Windowing
from turboloader._sources.base import SampleLocation
from turboloader._util import checks, tensors
from turboloader._util.errors import bad_file, file_changed, listed, no_such_field
from turboloader._util.platform import may_map_another_file
from turboloader._util.urls import is_url, without_secrets


@dataclasses.dataclass(frozen=True)
class Raw:
    """A file of bare values of one type, such as tokens, for use in `Arrays`.

    Args:
        path: A file or URL. A glob or a list gives several files end to end.
        dtype: The NumPy type of one row. `("uint8", (32, 32, 3))` gives each row a shape.
        offset: The number of header bytes to skip in each file.

    Example:
        >>> np.arange(1000, dtype="uint16").tofile("train.bin")
        >>> len(Arrays(tokens=Raw("train.bin", "uint16")))
        1000
    """

    __module__ = "turboloader"

    path: Paths
    dtype: Any
    offset: int = 0

    def __repr__(self) -> str:
        paths = self.path if isinstance(self.path, list | tuple) else [self.path]
        shown = [without_secrets(x) if isinstance(x, str) else x for x in paths]
        path = shown if paths is self.path else shown[0]
        return f"Raw(path={path!r}, dtype={self.dtype!r}, offset={self.offset})"

    def __post_init__(self) -> None:
        dtype = np.dtype(self.dtype)
        if dtype.hasobject or dtype.itemsize == 0:
            raise TypeError(f"a raw file holds items of a fixed size, which {dtype} has not")
        checks.integer("offset", self.offset)


def _in_file(
    location: FilePath, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], fortran: bool
) -> StoredArray:
    snapshot, size = filesystem.Snapshot.of(location.real), math.prod(shape) * dtype.itemsize
    if offset + size > (end := snapshot.version[0]):
        cause = f"its shape {shape} needs {offset + size} bytes, and it ends at byte {end}"
        raise bad_file(location.given, f"the file is truncated: {cause}")
    strides = c_strides(shape[::-1], dtype.itemsize)[::-1] if fortran else None
    storage = InFile.whole(location.real, snapshot, offset, size)
    return StoredArray(location.given, shape, dtype, storage, strides=strides)


def _from_raw(location: FilePath, raw: Raw) -> StoredArray:
    dtype, size = np.dtype(raw.dtype), filesystem.getsize(location.real)
    count, rest = divmod(size - raw.offset, dtype.itemsize)
    if count < 0 or rest:
        raise bad_file(
            location.given,
            f"from byte {raw.offset} to {size} is no whole number of {dtype} items; the file is "
            "truncated, or the dtype or offset is wrong",
        )
    return _in_file(location, raw.offset, (count, *dtype.shape), dtype.base, fortran=False)


def read_npy_header(file: IO[bytes], path: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Returns an array's shape, whether it is in Fortran's order, and its type."""
    npy = np.lib.format
    try:
        is_first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    except OSError:
        raise
    except Exception as error:  # NumPy's parser fails on a damaged header in many ways.
        cause = f"expected a .npy file ({error}); use Raw(path, dtype) for bare numbers"
        raise bad_file(path, cause) from None
    if any(not 0 <= extent < 2**62 for extent in shape):
        raise bad_file(path, f"its shape {shape} is absurd")
    if dtype.hasobject:
        raise bad_file(path, "it holds pickled objects, and nothing is ever unpickled")
    return shape, fortran, dtype


def _from_npy(location: FilePath) -> StoredArray:
    with filesystem.open(location.real) as file:
        shape, fortran, dtype = read_npy_header(file, location.given)
        return _in_file(location, file.tell(), shape, dtype, fortran)


def _root_of(array: NDArray[Any]) -> Any:
    """Returns the array that this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _from_memory_map(array: NDArray[Any]) -> StoredArray | None:
    """Describes the file behind a memory map, or returns None if the array is not such a map.

    Reading the file is safer, since a map crashes the process if the file shrinks. A map would also
    be pickled with all its data.
    """
    root = _root_of(array)
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap)):
        return None
    if root.mode == "c" or not (root.filename and os.path.isfile(root.filename) and array.size):
        return None
    path = os.path.realpath(root.filename)
    if may_map_another_file(root.ctypes.data, path):
        return None
    offset = root.offset + array.ctypes.data - root.ctypes.data
    size = span_bytes(array.shape, array.strides, array.itemsize)
    storage = InFile.whole(
        path, filesystem.Snapshot.of(path) if root.mode == "r" else None, offset, size
    )
    return StoredArray(path, array.shape, array.dtype, storage, strides=array.strides)


def _as_objects(items: NDArray[Any]) -> StoredArray:
    """Describes an array of strings, or of arrays that differ in length."""
    element: Any = None
    kinds = {type(item) for item in items}
    if kinds in ({str}, {bytes}):
        element = kinds.pop()
    elif kinds <= {list, np.ndarray} and all(np.ndim(item) == 1 for item in items):
        types = {np.asarray(item).dtype for item in items if len(item)}
        if types and all(map(tensors.is_numeric, types)):
            element = np.result_type(*types)
    storage = InFallback(fallback.OpenArray(items))
    return StoredArray(
        f"objects at {id(items):#x}", (len(items),), variable_length(element), storage
    )


def _from_memory(value: Any) -> StoredArray:
    if tensors.is_tensor(value):
        value = tensors.to_numpy(value)
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | bytes):
        return _as_objects(np.fromiter(value, object))
    try:
        array = np.asarray(value)
    except ValueError:  # It is ragged.
        array = np.fromiter(value, object)
    if array.ndim == 1 and array.dtype.kind in "OT":
        return _as_objects(array)
    if array.dtype.hasobject:
        raise TypeError(f"expected an array of numbers, found objects of shape {array.shape}")
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    in_memory = StoredArray("<memory>", array.shape, array.dtype, InMemory(array))
    return _from_memory_map(array) or in_memory


def _files_of(value: Any, remote_paths: RemotePaths) -> list[StoredArray]:
    if isinstance(value, Raw):
        return [
            _from_raw(location, value) for location in locations(remote_paths.paths(value.path))
        ]
    if is_path(value) and not isinstance(value, bytes):
        return [_from_npy(each) for each in detection.locate(remote_paths.paths(value), "arrays")]
    if isinstance(value, list | tuple) and value and all(map(_is_file, value)):
        return [array for each in value for array in _files_of(each, remote_paths)]
    if isinstance(value, list | tuple):
        _refuse_parts_of_several_maps(value)
    return [_from_memory(value)]


def _refuse_parts_of_several_maps(items: Sequence[Any]) -> None:
    """Raises for slices of several memory maps, which could be samples or trimmed files."""
    if len(items) < 2 or not all(isinstance(item, np.memmap) for item in items):
        return
    if len({item.filename for item in items} - {None}) == len(items):
        raise ValueError(
            "a list with a slice of each of several memory maps may be samples or files; wrap "
            "each in np.asarray for one sample each, or use ConcatDataset to lay them end to end"
        )


def _is_file(value: object) -> bool:
    """Returns whether an item of a list is a file. A string may also be the text of a sample."""
    name = urlsplit(str(value)).path if is_url(value) else value
    is_npy = isinstance(name, str) and (name.endswith(".npy") or filesystem.is_remote(str(value)))
    if isinstance(value, np.memmap):
        return value.filename is not None and value.nbytes == _root_of(value).nbytes
    return is_npy or isinstance(value, Raw | os.PathLike)


def column_of_rows(array: NDArray[Any]) -> Column:
    return column_of(Windowing.rows([len(array)]), [_from_memory(array)])


class Arrays(GridSource):
    """A dataset of the rows of arrays, which are read in place and not copied.

    Args:
        fields: The fields of a sample. By default these are all the arrays.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How much remote data may be kept on disk between epochs and runs.
        **arrays: A NumPy array, memory map, tensor, .npy file or `Raw` for each field name. A
            glob or a list of files gives their rows end to end.

    Example:
        >>> dataset = Arrays(x=np.zeros((100, 8), "float32"), y=np.arange(100))
        >>> len(dataset)
        100
    """

    __module__ = "turboloader"
    _caches_values = False

    def __init__(
        self,
        /,
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
        **arrays: Any,
    ) -> None:
        if not arrays:
            raise TypeError("Arrays needs at least one array, by keyword: Arrays(x=...)")
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        given = (x.path if isinstance(x, Raw) else x for x in arrays.values())
        self._files_were_listed = all(map(is_path, given))
        self._files = {name: _files_of(value, self._remote_paths) for name, value in arrays.items()}
        # The values of a writable memory map may change, but it must stay the same file.
        paths = {x.metadata_file for files in self._files.values() for x in files}
        self._inodes = {path: _inode_of(path) for path in paths if path is not None}
        super().__init__(fields)

    def _check_unchanged(self) -> None:
        filesystem.check_snapshots(snapshots_of(self._array_groups))
        for path, inode in self._inodes.items():
            if _inode_of(path) != inode:
                raise file_changed(path, "it has been replaced or removed")

    def _read_array_groups(self, names: list[str] | None) -> list[ArrayGroup]:
        chosen = {name: self._find(name) for name in names or self._files}
        if len({len(files) for files in chosen.values()}) > 1:
            found = listed([f"{name} has {len(files)}" for name, files in chosen.items()])
            raise ValueError(f"the fields must have the same number of files, but {found}")
        return [
            ArrayGroup(SampleLocation(_path_of(arrays)), dict(zip(chosen, arrays, strict=True)))
            for arrays in zip(*chosen.values(), strict=True)
        ]

    def _find(self, name: str) -> list[StoredArray]:
        keyword, _, member = name.partition("/")
        if name in self._files:
            found = self._files[name]
        else:
            parts = [array.member_named(member) for array in self._files.get(keyword, [])]
            if not parts or None in parts:
                raise no_such_field(name, self._files)
            found = [part for part in parts if part is not None]
        if any(array.shape == () for array in found):
            raise ValueError(f"{name!r} is a scalar, which has no rows")
        return found

    def _locate_in(self, group: ArrayGroup, field: str | None) -> SampleLocation:
        return group.location if field is None else SampleLocation(_path_of([group.arrays[field]]))


def _inode_of(path: str) -> int | None:
    return os.stat(path).st_ino if os.path.exists(path) else None


def _path_of(arrays: Sequence[StoredArray]) -> str:
    return next((x.identity for x in arrays if isinstance(x.storage, InFile)), "<memory>")
