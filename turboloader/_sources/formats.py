"""Tells a file's format from its content, and finds the shards in a folder."""

import contextlib
import errno
import json
import os
import re
import zipfile
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from turboloader import _core
from turboloader._fields import pillow
from turboloader._io import filesystem
from turboloader._io.paths import is_hidden_file, locations
from turboloader._sources import splits
from turboloader._util.urls import plain

Format: TypeAlias = Literal["images", "arrays", "HDF5", "Zarr", "TFRecord", "WebDataset"]

_NPY_SIGNATURE = b"\x93NUMPY"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_RECORDS: dict[str | None, Format] = {"tfrecord": "TFRecord", "tar": "WebDataset"}
# For files whose first bytes are damaged, so that their own source can say how.
_BY_SUFFIX: dict[str, Format] = {
    ".tfrecord": "TFRecord",
    ".tfrecords": "TFRecord",
    ".tfrec": "TFRecord",
    ".tar": "WebDataset",
    ".tgz": "WebDataset",
    ".h5": "HDF5",
    ".hdf5": "HDF5",
    ".zarr": "Zarr",
}


def is_zarr_store(path: str) -> bool:
    if filesystem.isdir(path):
        return filesystem.is_zarr_folder(path)
    with (
        contextlib.suppress(zipfile.BadZipFile),
        filesystem.open(path) as file,
        zipfile.ZipFile(file) as archive,
    ):
        return any(
            name.rpartition("/")[2] in filesystem.ZARR_METADATA for name in archive.namelist()
        )
    return False


def _is_hdf5_file(path: str) -> bool:
    """The signature follows any user block, whose size is a power of two."""
    with filesystem.open(path) as file:
        size = file.seek(0, os.SEEK_END)
        offsets = [0, *(2**n for n in range(9, size.bit_length()))]
        return any(file.seek(at) >= 0 and file.read(8) == _HDF5_SIGNATURE for at in offsets)


def _is_named_as_image(path: str) -> bool:
    return pillow.is_image_suffix(os.path.splitext(path)[1].lower())


def by_suffix(path: str) -> Format | None:
    return _BY_SUFFIX.get(os.path.splitext(path.removesuffix(".gz"))[1].lower())


def by_content(path: str) -> Format | None:
    if filesystem.isdir(path):
        return "Zarr" if is_zarr_store(path) else None
    if not (filesystem.isfile(path) and (filesystem.is_remote(path) or os.access(path, os.R_OK))):
        return "images" if filesystem.isfile(path) and _is_named_as_image(path) else None
    with filesystem.open(path) as file:
        front = file.read(16)
    if front.startswith(_NPY_SIGNATURE):
        return "arrays"
    with contextlib.suppress(_core.BadSample):
        if records := _RECORDS.get(_core.record_format(os.fsencode(path))):
            return records
    if _is_hdf5_file(path):
        return "HDF5"
    if front.startswith(b"PK") and is_zarr_store(path):
        return "Zarr"
    return "images" if _is_named_as_image(path) or pillow.is_image(path) else None


def is_plain_folder(path: str) -> bool:
    """Whether it is a folder that holds a dataset's files, and is no Zarr store itself."""
    return filesystem.isdir(path) and not filesystem.is_zarr_folder(path)


def _marks(path: str) -> list[str]:
    """Its suffix, and its name but for the numbers, as in train-00001-of-00128."""
    name = re.sub(r"[0-9]+", "0", os.path.basename(path))
    return [mark for mark in (os.path.splitext(path)[1], name) if mark]


def shards_in(root: str) -> dict[Format, list[str]]:
    """A file in no known format goes with those that are named like it: it may be damaged."""
    names = [name for name in sorted(filesystem.listdir(root)) if not is_hidden_file(name)]
    found: dict[str, Format | None] = {}
    by_name: dict[str, Format | None] = {}
    for path in (os.path.join(root, name) for name in names):
        name = _marks(path)[-1]
        alike = by_name.get(name) if filesystem.is_remote(path) else None  # Each look is slow.
        found[path] = by_name[name] = alike or by_content(path)
    by_mark = {mark: kind for path, kind in found.items() if kind for mark in _marks(path)}
    shards: dict[Format, list[str]] = {}
    for path, kind in found.items():
        kind = kind or next((by_mark[mark] for mark in _marks(path) if mark in by_mark), None)
        if kind is not None and kind != "images":
            shards.setdefault(kind, []).append(path)
    if _are_fields_of_one_store(shards.get("Zarr", [])):
        shards["Zarr"] = [root]
    return shards


def _are_fields_of_one_store(paths: list[str]) -> bool:
    """Some writers put arrays such as x/ and y/ into a folder, and no group's metadata."""

    def is_bare_array(path: str) -> bool:
        if by_suffix(path) or not filesystem.isdir(path):
            return False
        metadata = filesystem.read_metadata(os.path.join(path, "zarr.json"), 2**26)
        if metadata is None:
            return filesystem.isfile(os.path.join(path, ".zarray"))
        return bool(json.loads(metadata).get("node_type") == "array")

    return len({_marks(path)[-1] for path in paths}) > 1 and all(map(is_bare_array, paths))


def locate(paths: Any, kind: Format, is_object: Callable[[object], bool] = lambda _: False) -> Any:
    """Gives a `Location` for each file of a source. A folder stands for its shards of that kind."""
    found = locations(paths, is_object)
    if len(found) > 1 or is_object(found[0]) or not is_plain_folder(found[0].real):
        return found
    root = found[0].absolute
    shards = shards_in(root).get(kind)
    if shards is None and kind != "Zarr":  # A Zarr store's groups need no metadata.
        raise FileNotFoundError(errno.ENOENT, f"Expected {kind} files, found none in", plain(root))
    splits.refuse_split_shards(root, shards or [])
    return locations(shards) if shards else found
