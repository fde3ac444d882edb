"""`turboloader.open`, which picks the source for a path by the content of its files."""

import contextlib
import errno
import functools
import itertools
import os
import pathlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from turboloader._fields.declarations import Fields, FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import expand, is_path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives, detection, formats, splits
from turboloader._sources.annotated.opening import open_annotated
from turboloader._sources.arrays.hdf5.source import is_hdf5_object
from turboloader._sources.arrays.source import Arrays
from turboloader._sources.arrays.zarr.source import is_zarr_object
from turboloader._sources.base import Source
from turboloader._sources.formats import Format
from turboloader._sources.images.array_files import ArrayFiles
from turboloader._sources.images.folders import holds_class_folders
from turboloader._sources.images.source import ImageFolder
from turboloader._sources.media.files import AudioFiles, VideoFiles
from turboloader._sources.media.lerobot import LeRobot, is_lerobot
from turboloader._sources.tables import kinds
from turboloader._sources.tables.source import Table
from turboloader._util import checks
from turboloader._util.errors import printable, warn
from turboloader._util.urls import plain


def open(path: Any, fields: FieldsArgument | None = None, **options: Any) -> Source:
    """Opens a dataset, and tells its format from the content of its files.

    Args:
        path: A folder, file, URL, glob, brace range or list of paths, an open h5py or zarr object,
            or a table in memory.
        fields: The fields that each sample has. None leaves the choice to the source.
        **options: Further arguments for the source, such as `groups=` for HDF5, or
            `storage_options=` and `disk_cache_bytes=` for URLs.

    Returns:
        The source for the format, such as an `ImageFolder` or a `WebDataset`.

    Example:
        ```python
        source = turboloader.open("train-*.tar", fields=["jpg", "cls"])
        image, label = source[0]
        ```
    """
    if kinds.is_table(path):
        return Table(path, fields=fields, **options)
    first = path[0] if isinstance(path, list | tuple) and path else path
    if is_hdf5_object(first) or is_zarr_object(first):
        library_format = formats.named("HDF5" if is_hdf5_object(first) else "Zarr")
        return _open_as(library_format, path, fields, options)
    remote_paths = RemotePaths(
        options.pop("storage_options", None), options.pop("disk_cache_bytes", 0)
    )
    given = remote_paths.paths(path)
    whole = os.path.expanduser(os.fsdecode(given)) if is_path(given) else ""
    paths = [whole] if archives.leads_inside(whole) else expand(given)
    source: Source
    if len(paths) == 1 and (annotated := open_annotated(paths[0], fields, **options)) is not None:
        source = annotated
    elif len(paths) == 1 and detection.is_plain_folder(paths[0]) and is_lerobot(paths[0]):
        source = LeRobot(paths[0], fields=fields, **options)
    elif len(paths) == 1 and detection.is_plain_folder(paths[0]):
        source = _open_folder(paths[0], fields, options)
    elif len(paths) == 1 and _stands_for_folder(paths[0], fields, options):
        source = _open_files_in(paths[0], fields, options)
    else:
        # Several files are tried, since one bad image is no reason to refuse the rest.
        recognised = filter(None, map(detection.by_content, paths[:16]))
        if (found := next(recognised, detection.by_suffix(paths[0]))) is None:
            raise detection.refusal(paths[0])
        source = _open_as(found, paths, fields, options)
    if isinstance(source, ImageFolder) and fields is None and source._media > len(source):
        raise ValueError(
            f"{source.root} holds {source._media} videos or sounds, and {len(source)} images; say "
            "which to load, with 'video', 'audio' or 'image' in fields"
        )
    source._files_were_listed = is_path(path)
    return source


def open_npy(paths: list[str], fields: FieldsArgument | None, sample: str = "row") -> Source:
    """Opens .npy files as the field "data". Their rows go end to end, unless each is a sample."""
    if checks.one_of("sample", sample, ["row", "whole"]) == "whole":
        return ArrayFiles(paths, fields)
    return Arrays(
        data=[x if filesystem.is_remote(x) else pathlib.Path(x) for x in paths], fields=fields
    )


def files_of(path: Any, remote_paths: RemotePaths) -> list[str]:
    """Returns the files and stores that `open` lays end to end. A folder of images has none."""
    paths = expand(remote_paths.paths(path))
    if len(paths) == 1 and detection.is_plain_folder(paths[0]):
        return [each for shards in detection.shards_in(paths[0]).values() for each in shards]
    return paths


def _open_as(
    file_format: Format, paths: Any, fields: FieldsArgument | None, options: dict[str, Any]
) -> Source:
    if file_format in formats.MEDIA and (
        asked := _asked_for(fields)
    ):  # A container may hold either.
        file_format = formats.named(asked[0]._content_field)
    make = pkgutil.resolve_name(f"{__package__}.{file_format.source}")
    source: Source = make(paths, fields=fields, **options)
    source._format = file_format.name
    return source


def _open_images(root: str, fields: FieldsArgument | None, options: dict[str, Any]) -> ImageFolder:
    images = ImageFolder(root, fields=fields, **options)
    images._format = "images"
    return images


def _stands_for_folder(path: str, fields: FieldsArgument | None, options: dict[str, Any]) -> bool:
    """Returns whether a path is a zip file of no other format, or a tar file of class folders."""
    if filesystem.isdir(path) or (archived := archives.split(path)) is None:
        return False
    found = None if archived[1] else detection.by_content(path)
    if found is None:
        return bool(archived[1]) or detection.by_suffix(path, formats.FORMATS) is None
    names = [] if fields is None else Fields.parse(fields).names
    asks_for_files = set(names) <= {"image", "label", "path"} and set(options) <= {"classes"}
    return found.name == "WebDataset" and asks_for_files and holds_class_folders(path)


def _open_files_in(root: str, fields: FieldsArgument | None, options: dict[str, Any]) -> Source:
    """Opens the images in a folder or an archive or, if there are none, its other files."""
    try:
        if _asked_for(fields):
            raise FileNotFoundError(
                errno.ENOENT, "Expected videos or sounds, found none in", plain(root)
            )
        return _open_images(root, fields, options)
    except FileNotFoundError as error:
        return _open_other_files(root, fields, options, error)


def _open_other_files(
    root: str, fields: FieldsArgument | None, options: dict[str, Any], otherwise: Exception
) -> Source:
    for kind in _asked_for(fields) or (ArrayFiles, VideoFiles, AudioFiles):
        with contextlib.suppress(FileNotFoundError):
            return kind(root, fields, options.get("classes"))
    raise otherwise from None


def _asked_for(fields: FieldsArgument | None) -> list[type[VideoFiles | AudioFiles]]:
    """Returns the sources of media that have these fields. Thumbnails then do not count."""
    names = [] if fields is None else Fields.parse(fields).names
    return [kind for kind in (VideoFiles, AudioFiles) if kind._content_field in names]


def _open_folder(root: str, fields: FieldsArgument | None, options: dict[str, Any]) -> Source:
    """Opens the images in a folder or, if there are none, its shards."""
    if "labels" in options:
        raise TypeError("labels= goes with a list of files; a folder's labels are its classes")
    # The search for images would list a remote Zarr store chunk by chunk.
    may_hold_images = not (
        filesystem.is_remote(root) and any(x.endswith(".zarr") for x in filesystem.listdir(root))
    )
    find_shards = functools.cache(lambda: detection.shards_in(root))
    try:
        if may_hold_images and not options and not _asked_for(fields):
            images = _open_images(root, None, {})
            if images.classes or len(images) > 16 or not _outweigh(find_shards(), images):
                return images if fields is None else images._with_fields(fields)
            warn(f"{root} is taken as a folder of shards; its {len(images)} image(s) are left out")
    except FileNotFoundError as error:
        if not find_shards():
            hint = printable(detection.hint_for_folder(root))
            explained = FileNotFoundError(error.errno, f"{error.strerror} {plain(root)}{hint}")
            return _open_other_files(root, fields, options, explained)
    if "classes" in options or not (shards := find_shards()):
        return _open_files_in(root, fields, options)
    if len(shards) > 1:
        examples = " and ".join(paths[0] for paths in shards.values())
        raise ValueError(
            plain(f"{root!r} holds several formats, as in {examples}; pick one with a glob")
        )
    ((found, paths),) = shards.items()
    splits.refuse_split_shards(root, paths)
    if found in formats.TABLES:
        splits.refuse_missing_shards(root, paths)
    return _open_as(found, paths, fields, options)


def _outweigh(by_format: dict[Format, list[str]], images: ImageFolder) -> bool:
    """Returns whether a folder's shards outnumber its loose images, and are larger than they."""
    shards = [path for paths in by_format.values() for path in paths]
    image_bytes = sum(
        filesystem.getsize(os.fsdecode(images._files.path(index))) for index in range(len(images))
    )
    return len(shards) >= len(images) and (
        any(map(filesystem.isdir, shards)) or sum(map(filesystem.getsize, shards)) > image_bytes
    )


def can_open(dataset: Any) -> bool:
    """Returns whether `Loader`'s first argument names files, rather than holds samples."""
    if _names_a_file(dataset) or kinds.is_frame(dataset):
        return True
    is_torch_dataset = any(base.__name__ == "Dataset" for base in type(dataset).__mro__)
    if is_torch_dataset or isinstance(dataset, Mapping | range) or not hasattr(dataset, "__iter__"):
        return False
    if not hasattr(dataset, "__getitem__"):  # It is an iterator, such as the one from Path.glob.
        return True
    if not (isinstance(dataset, list | tuple) or hasattr(dataset, "__array__")):
        return False
    return all(map(_names_a_file, itertools.islice(dataset, 1)))


def _names_a_file(item: object) -> bool:
    return is_path(item) or is_hdf5_object(item) or is_zarr_object(item)
