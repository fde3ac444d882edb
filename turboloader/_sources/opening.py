"""Tells a data set's format from its content."""

import functools
import itertools
import os
import pathlib
from collections.abc import Callable, Mapping
from typing import Any

from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.mounts import Mounts
from turboloader._io.paths import expand, is_path
from turboloader._sources import formats, splits, unknown_formats
from turboloader._sources.arrays.hdf5.source import HDF5, is_hdf5_object
from turboloader._sources.arrays.source import Arrays
from turboloader._sources.arrays.zarr.source import Zarr, is_zarr_object
from turboloader._sources.base import Source
from turboloader._sources.formats import Format
from turboloader._sources.images.source import ImageFiles, ImageFolder
from turboloader._sources.records.tfrecord import TFRecord
from turboloader._sources.records.webdataset import WebDataset
from turboloader._util.errors import printable, warn
from turboloader._util.urls import plain


def _open_npy(paths: list[str], fields: FieldsArgument | None) -> Source:
    return Arrays(
        data=[x if filesystem.is_remote(x) else pathlib.Path(x) for x in paths], fields=fields
    )


_SOURCES: dict[Format, Callable[..., Source]] = {
    "images": ImageFiles,
    "arrays": _open_npy,
    "HDF5": HDF5,
    "Zarr": Zarr,
    "TFRecord": TFRecord,
    "WebDataset": WebDataset,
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
    if len(paths) == 1 and formats.is_plain_folder(paths[0]):
        source = _open_folder(paths[0], fields, options)
    else:
        # One bad image is a fault of its sample, and no reason to refuse the rest.
        kind = next(filter(None, map(formats.by_content, paths[:16])), formats.by_suffix(paths[0]))
        if kind is None:
            raise unknown_formats.refusal(paths[0])
        source = _SOURCES[kind](paths, fields=fields, **options)
    source._files_were_listed = is_path(path)
    return source


def files_of(path: Any, mounts: Mounts) -> list[str]:
    """The files and stores that `open` lays end to end. A folder of images has none."""
    paths = expand(mounts.paths(path))
    if len(paths) == 1 and formats.is_plain_folder(paths[0]):
        return [each for shards in formats.shards_in(paths[0]).values() for each in shards]
    return paths


def _open_folder(root: str, fields: FieldsArgument | None, options: dict[str, Any]) -> Source:
    """Images; or, where there are none, the shards that lie in it."""
    if "labels" in options:
        raise TypeError("labels= goes with a list of files; a folder's labels are its classes")
    # A remote Zarr store would be listed chunk by chunk in the search for images.
    may_hold_images = not (
        filesystem.is_remote(root) and any(x.endswith(".zarr") for x in filesystem.listdir(root))
    )
    find_shards = functools.cache(lambda: formats.shards_in(root))
    try:
        if may_hold_images and not options:
            images = ImageFolder(root)
            if images.classes or len(images) > 16 or not _outweigh(find_shards(), images):
                return images if fields is None else images._with_fields(fields)
            warn(f"{root} is taken as a folder of shards; its {len(images)} image(s) are left out")
    except FileNotFoundError as error:
        if not find_shards():
            hint = printable(unknown_formats.hint_for_folder(root))
            raise FileNotFoundError(error.errno, f"{error.strerror} {plain(root)}{hint}") from None
    if not (shards := find_shards()):
        return ImageFolder(root, fields=fields, **options)
    if len(shards) > 1:
        examples = " and ".join(paths[0] for paths in shards.values())
        raise ValueError(
            plain(f"{root!r} holds several formats, as in {examples}; pick one with a glob")
        )
    ((kind, paths),) = shards.items()
    splits.refuse_split_shards(root, paths)
    return _SOURCES[kind](paths, fields=fields, **options)


def _outweigh(found: dict[Format, list[str]], images: ImageFolder) -> bool:
    """Whether a few loose images are only strays among shards."""
    shards = [path for paths in found.values() for path in paths]
    image_bytes = sum(
        filesystem.getsize(os.fsdecode(images._files.path(index))) for index in range(len(images))
    )
    return len(shards) >= len(images) and (
        any(map(filesystem.isdir, shards)) or sum(map(filesystem.getsize, shards)) > image_bytes
    )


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
