"""Tells a data set's format from its content."""

import contextlib
import functools
import itertools
import os
import pathlib
import re
from collections.abc import Callable, Mapping
from typing import Any

from turboloader import _core, _files, _pillow
from turboloader._errors import bad_file, warn
from turboloader._fields import FieldsArgument
from turboloader._sources.arrays import NPY_SIGNATURE, Arrays
from turboloader._sources.hdf5 import HDF5, is_hdf5_file, is_hdf5_object
from turboloader._sources.images import ImageFiles, ImageFolder
from turboloader._sources.mounting import Mounts
from turboloader._sources.paths import expand, is_litter_file, is_path
from turboloader._sources.source import Source
from turboloader._sources.tfrecord import TFRecord
from turboloader._sources.webdataset import WebDataset
from turboloader._sources.zarr import Zarr, is_zarr_object, is_zarr_store
from turboloader._urls import plain

_Shards = dict[Callable[..., Source], list[str]]  # Paths, by their format.

# For files whose first bytes are damaged, so that their own source can say how.
_BY_SUFFIX: dict[str, Callable[..., Source]] = {
    **dict.fromkeys([".tfrecord", ".tfrecords", ".tfrec"], TFRecord),
    **dict.fromkeys([".tar", ".tgz"], WebDataset),
    **dict.fromkeys([".h5", ".hdf5"], HDF5),
    ".zarr": Zarr,
}
_UNKNOWN = "in no known format; for bare numbers, use Arrays(x=Raw(path, dtype))"
_ADVICE = {
    b"CDF": "NetCDF-3; convert it with nccopy -k nc4",
    b"MATLAB 5": "a MATLAB 5 file; save it with -v7.3",
    b"PK\3\4": "a zip file, and no Zarr store; unpack it",
    **dict.fromkeys(
        [b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"], "compressed, but not by gzip; unpack it"
    ),
}


def open(path: Any, fields: FieldsArgument | None = None, **options: Any) -> Source:
    """Opens a folder, file, glob, brace range or list of paths as a source.

    URLs and open h5py and zarr objects do too. `options` go to the source: `groups=` for HDF5, for
    example, or `storage_options=` and `disk_cache_bytes=` for URLs.
    """
    first = path[0] if isinstance(path, list | tuple) and path else path
    if is_hdf5_object(first) or is_zarr_object(first):
        return (HDF5 if is_hdf5_object(first) else Zarr)(path, fields=fields, **options)
    mounts = Mounts(options.pop("storage_options", None), options.pop("disk_cache_bytes", 0))
    paths = expand(mounts.paths(path))
    if len(paths) == 1 and _files.isdir(paths[0]) and _by_content(paths[0]) is None:
        return _open_folder(paths[0], fields, options)
    # One bad image is a fault of its sample, met in its batch, and no reason to refuse the rest.
    for each in paths[:16]:
        if source := _by_content(each):
            return source(paths, fields=fields, **options)
    if source := _BY_SUFFIX.get(os.path.splitext(paths[0].removesuffix(".gz"))[1].lower()):
        return source(paths, fields=fields, **options)
    raise _unknown(paths[0])


def files_of(path: Any, mounts: Mounts) -> list[str]:
    """The files and stores that `open` lays end to end. A folder of images has none."""
    paths = expand(mounts.paths(path))
    if len(paths) == 1 and _files.isdir(paths[0]) and _by_content(paths[0]) is None:
        return [each for shards in _shards_in(paths[0]).values() for each in shards]
    return paths


def _open_npy(paths: list[str], fields: FieldsArgument | None) -> Source:
    return Arrays(
        data=[x if _files.is_remote(x) else pathlib.Path(x) for x in paths], fields=fields
    )


def _front(path: str) -> bytes:
    with _files.open(path) as file:
        return file.read(16)


def _by_content(path: str) -> Callable[..., Source] | None:
    if _files.isdir(path):
        return Zarr if is_zarr_store(path) else None
    if not (_files.isfile(path) and (_files.is_remote(path) or os.access(path, os.R_OK))):
        return ImageFiles if _files.isfile(path) and _is_named_as_image(path) else None
    if _front(path).startswith(NPY_SIGNATURE):
        return _open_npy
    with contextlib.suppress(_core.BadSample):
        if records := {"tfrecord": TFRecord, "tar": WebDataset}.get(
            _core.record_format(os.fsencode(path)) or ""
        ):
            return records
    if is_hdf5_file(path):
        return HDF5
    if _front(path).startswith(b"PK") and is_zarr_store(path):
        return Zarr
    return ImageFiles if _is_named_as_image(path) or _pillow.is_image(path) else None


def _is_named_as_image(path: str) -> bool:
    return _pillow.is_image_suffix(os.path.splitext(path)[1].lower())


def _open_folder(root: str, fields: FieldsArgument | None, options: dict[str, Any]) -> Source:
    """Images; or, where there are none, the shards that lie in it."""
    if "labels" in options:
        raise TypeError("labels= goes with a list of files; a folder's labels are its classes")
    # A remote Zarr store would be listed chunk by chunk in the search for images.
    may_hold_images = not (
        _files.is_remote(root) and any(x.endswith(".zarr") for x in _files.listdir(root))
    )
    find_shards = functools.cache(lambda: _shards_in(root))
    try:
        if may_hold_images and not options:
            images = ImageFolder(root)
            if images.classes or len(images) > 16 or not _outweigh(find_shards(), images):
                return images if fields is None else images._with_fields(fields)
            warn(f"{root} is taken as a folder of shards; its {len(images)} image(s) are left out")
    except FileNotFoundError:
        if not find_shards():
            raise
    if not (shards := find_shards()):
        return ImageFolder(root, fields=fields, **options)
    if len(shards) > 1:
        examples = " and ".join(paths[0] for paths in shards.values())
        raise ValueError(
            plain(f"{root!r} holds several formats, as in {examples}; pick one with a glob")
        )
    ((source, paths),) = shards.items()
    return source(paths, fields=fields, **options)


def _marks(path: str) -> list[str]:
    """Its suffix, and its name but for the numbers, as in train-00001-of-00128."""
    name = re.sub(r"[0-9]+", "0", os.path.basename(path))
    return [mark for mark in (os.path.splitext(path)[1], name) if mark]


def _outweigh(found: _Shards, images: ImageFolder) -> bool:
    """Whether a few loose images are only strays among shards."""
    shards = [path for paths in found.values() for path in paths]
    image_bytes = sum(
        _files.getsize(os.fsdecode(images._files.path(index))) for index in range(len(images))
    )
    return len(shards) >= len(images) and (
        any(map(_files.isdir, shards)) or sum(map(_files.getsize, shards)) > image_bytes
    )


def _shards_in(root: str) -> _Shards:
    """A file in no known format goes with those that are named like it: it may be damaged."""
    names = [name for name in sorted(_files.listdir(root)) if not is_litter_file(name)]
    sources: dict[str, Callable[..., Source] | None] = {}
    by_name: dict[str, Callable[..., Source] | None] = {}
    for path in (os.path.join(root, name) for name in names):
        alike = (
            by_name.get(_marks(path)[-1]) if _files.is_remote(path) else None
        )  # Each look is slow.
        sources[path] = by_name[_marks(path)[-1]] = alike or _by_content(path)
    by_mark = {mark: source for path, source in sources.items() if source for mark in _marks(path)}
    shards: _Shards = {}
    for path, source in sources.items():
        source = source or next((by_mark[mark] for mark in _marks(path) if mark in by_mark), None)
        if source not in (None, ImageFiles):
            shards.setdefault(source, []).append(path)
    return shards


def _unknown(path: str) -> Exception:
    if not _files.exists(path):
        return _files.not_found(path)
    found = "one of several folders" if _files.isdir(path) else _UNKNOWN
    if _files.isfile(path):
        front = _front(path)
        found = next((text for start, text in _ADVICE.items() if front.startswith(start)), found)
        try:
            _core.record_format(os.fsencode(path))
        except _core.BadSample as cause:
            return bad_file(path, cause)
    expected = "one folder of images, or image, HDF5, Zarr, TFRecord, tar or .npy files"
    return bad_file(path, f"expected {expected}, but this is {found}")


def can_open(dataset: Any) -> bool:
    """Whether `Loader`'s first argument names files, rather than holds samples."""
    if _names_a_file(dataset):
        return True
    is_torchs = any(kind.__name__ == "Dataset" for kind in type(dataset).__mro__)
    if is_torchs or isinstance(dataset, Mapping | range) or not hasattr(dataset, "__iter__"):
        return False
    if not hasattr(dataset, "__getitem__"):  # Such as what Path.glob gives.
        return True
    if not (isinstance(dataset, list | tuple) or hasattr(dataset, "__array__")):
        return False
    return all(map(_names_a_file, itertools.islice(dataset, 1)))


def _names_a_file(item: object) -> bool:
    return is_path(item) or is_hdf5_object(item) or is_zarr_object(item)
