"""Sources with one image in each file."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import bands
from turboloader._fields.array import Array
from turboloader._fields.base import BaseField
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, name_of
from turboloader._fields.image import Image
from turboloader._fields.label import checked_classes
from turboloader._fields.mask import Mask
from turboloader._io import filesystem
from turboloader._io.paths import Path, Paths, base_for, expand, is_path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives
from turboloader._sources.arrays.source import column_of_rows
from turboloader._sources.base import MAX_SAMPLE_BYTES, SampleLocation, Source
from turboloader._sources.images.folders import ArchivedFolder, Members, open_folder
from turboloader._sources.images.pairing import files_in, pair_masks
from turboloader._sources.images.scan import NameTest, enter_wrappers, scan_folder
from turboloader._util import tensors
from turboloader._util.errors import listed, no_such_field
from turboloader._util.urls import plain

S = TypeVar("S", bound="FileSource")

_HINTS = {
    "label": "; labels come from class folders, or from labels=",
    "mask": "; masks come from ImageFiles(paths, masks=...)",
}


@dataclasses.dataclass
class _Targets:
    """Holds the labels that the user can change. Copies of a source with other fields share it."""

    values: Any = None

    def keep(self, given: Any, labels: NDArray[Any]) -> None:
        """Keeps the given object itself if it is indexed by position, as pandas objects are not."""
        is_positional = isinstance(given, list | np.ndarray) or tensors.is_tensor(given)
        self.values = given if is_positional else labels.copy()


class FileSource(Source):
    """The base of sources whose samples are files."""

    _caches_values = False
    _content_field = "image"  # This field gives what a file holds.

    def __init__(
        self,
        files: _core.FileList,
        labels: NDArray[Any] | None,
        fields: FieldsArgument | None,
        masks: _core.FileList | None = None,
        members: Members | None = None,
    ) -> None:
        self._members = members  # The files are in an archive.
        self._files = files
        self._labels = labels
        self._masks = masks
        self._targets = _Targets()
        super().__init__(fields)

    @property
    def targets(self) -> Any:
        """Each sample's label, or an empty list if there are none. You may change it or set it."""
        if self._labels is None:
            return []
        if self._targets.values is None:
            is_classes = self._labels.dtype == np.int64 and self._labels.ndim == 1
            self._targets.values = self._labels.tolist() if is_classes else self._labels.copy()
        return self._targets.values

    @targets.setter
    def targets(self, given: Any) -> None:
        if self._labels is None:
            raise AttributeError(
                "these images have no labels to set; use ImageFiles(paths, labels)"
            )
        self._targets.keep(given, _own_labels(given, self._count()))
        self._update()

    def _update(self) -> object:
        if (values := self._targets.values) is not None:
            labels = _own_labels(values, self._count())
            if _content(labels) != _content(self._labels):
                self._labels, self._built = labels, {}
        return _content(self._labels)

    def _load(self, field: BaseField, index: int, options: _core.ReadOptions | None = None) -> Any:
        values, labels = self._targets.values, self._labels
        if name_of(field) == "label" and values is not None and labels is not None:
            now, before = np.asarray(values[index]), labels[index]
            if not np.array_equal(now, before, equal_nan=True):
                self._update()
        return super()._load(field, index, options)

    def _open(self, fields: Fields | None) -> Fields:
        held = {self._content_field: self._files, "label": self._labels, "mask": self._masks}
        names = [name for name, values in held.items() if values is not None]
        if fields is None:
            fields = Fields.parse(names if len(names) > 1 else self._content_field)
        names.append("path")
        for name in fields.names:
            if name not in names:
                hint = _HINTS.get(name, "")
                raise ValueError(f"{no_such_field(name, names)}{hint}")
        return fields

    def _count(self) -> int:
        return len(self._files)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        return SampleLocation(plain(os.fsdecode(self._files_of(field).path(index))))

    def _files_of(self, field: str | None) -> _core.FileList:
        return self._masks if field == "mask" and self._masks is not None else self._files

    def _meaning(self, name: str) -> Field:
        if self._holds_images(name) and self._begins_with_many_bands():
            return Image(name, mode="bands")
        return Mask(name) if name == "mask" else super()._meaning(name)

    def _begins_with_many_bands(self) -> bool:
        if not (len(self._files) and self._files.path(0).lower().endswith((b".tif", b".tiff"))):
            return False
        options = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=0, read_ahead=0)
        with contextlib.suppress(_core.BadSample):
            return bands.has_many_bands(_core.PlainField(self._contents()).load(0, options))
        return False

    def _contents(self) -> _core.ColumnReader:
        return self._files if self._members is None else self._members.reader()

    def _check_unchanged(self) -> None:
        if self._members is not None:
            filesystem.check_snapshots([self._members.archive.snapshot])

    def _holds_images(self, name: str) -> bool:
        return name == "image"

    def _stored_column(self, field: Array) -> Column:
        if field.name == "label" and self._labels is not None:
            return column_of_rows(self._labels)
        if field.name == "path":
            return Column(_core.FilePaths(self._files), "text", finish=os.fsdecode)
        return Column(self._files_of("mask") if field.name == "mask" else self._contents(), "bytes")

    def _select(self: S, indices: range | NDArray[np.int64]) -> S:
        self._update()
        twin = self._twin()
        twin._targets = _Targets()
        twin._files = self._files.select(np.asarray(indices, np.int64))
        twin._masks = (
            None if self._masks is None else self._masks.select(np.asarray(indices, np.int64))
        )
        if self._members is not None:
            twin._members = self._members._replace(numbers=self._members.numbers[indices])
        twin._labels = None if self._labels is None else self._labels[indices]
        return twin


class ClassFolders(NamedTuple):
    files: _core.FileList
    labels: NDArray[np.int64] | None
    classes: list[str]
    members: Members | None
    media: int


def list_class_folders(
    root: str, given: Sequence[Any] | None, takes: NameTest | None = None
) -> ClassFolders:
    """Lists the images below a folder or in an archive, or the files whose names pass the test."""
    wanted = None if given is None else list(map(str, checked_classes(given)))
    folder = open_folder(root)
    if isinstance(folder, ArchivedFolder):
        enter_wrappers(folder, wanted or [], takes, is_top=not archives.leads_inside(root))
    listing = scan_folder(folder, takes)
    classes = listing.classes if wanted is None else wanted
    numbers = {name: number for number, name in enumerate(classes)}
    found = zip(listing.classes, listing.counts, strict=True)
    if unknown := [name for name, count in found if count and name not in numbers]:
        raise ValueError(
            f"{plain(root)} has class folders that classes lacks: {listed(unknown, 5)}"
        )
    if wanted is not None and not listing.classes:
        raise ValueError(f"classes were given, but {plain(root)} has no class folders")
    labels = np.repeat(
        np.array([numbers.get(x, 0) for x in listing.classes], np.int64), listing.counts
    )
    files = _core.FileList(
        base_for([root]), os.fsencode(os.path.join(folder.path, "")), listing.names
    )
    members = folder.members(listing.names)
    return ClassFolders(files, labels if classes else None, classes, members, listing.media)


class ImageFolder(FileSource):
    """Reads the images in a folder, with one subfolder for each class.

    Classes are numbered as in torchvision. A folder without class folders gives images without
    labels.

    Args:
        root: The folder, or its URL. It may also be a zip or tar file, or a folder in one, as in
            "photos.zip/train".
        classes: The names of the classes, in the order of their numbers. Pass those of the training
            data for a validation folder, which may lack some. None sorts the folders' names.
        fields: Any of "image", "label" and "path". By default a sample is (image, label).
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Attributes:
        classes: The names of the classes, in the order of their numbers.
        class_to_idx: The number of each class, by its name.

    Example:
        ```python
        source = turboloader.ImageFolder("photos")
        image, label = source[0]
        ```
    """

    __module__ = "turboloader"

    def __init__(
        self,
        root: Path,
        *,
        classes: Sequence[str] | None = None,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        root = self._remote_paths.path(os.path.expanduser(os.fsdecode(root)))
        self.root = plain(root)
        found = list_class_folders(root, classes)
        self._media = found.media
        self.classes = found.classes
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        super().__init__(found.files, found.labels, fields, members=found.members)

    def __repr__(self) -> str:
        return f"<ImageFolder {self.root!r}: {len(self)} images, {len(self.classes)} classes>"


class ImageFiles(FileSource):
    """Reads a list of image files, with optional labels and masks.

    Args:
        paths: A list of files or URLs, a glob or a brace range. With `masks`, it may be a folder.
        labels: Any numeric array with a row for each path. It keeps its type, and pandas objects
            are read by position.
        masks: A list with a file for each path. It may also be a folder or a glob, in which each
            image finds the file with its own name.
        fields: Any of "image", "label", "mask" and "path". By default a sample has the image, and
            the label and the mask if they were given.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        source = turboloader.ImageFiles("images/*.jpg", masks="masks")
        image, mask = source[0]
        ```
    """

    __module__ = "turboloader"

    def __init__(
        self,
        paths: Paths,
        labels: Any = None,
        masks: Paths | None = None,
        *,
        fields: FieldsArgument | None = None,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        by_name = is_path(masks)
        paths, masks = map(self._remote_paths.paths, (paths, masks))
        names = expand(paths) if masks is None else files_in(paths)
        if filesystem.isdir(names[0]):
            raise ValueError(
                f"expected files, but {plain(names[0])!r} is a folder; use ImageFolder"
            )
        super().__init__(
            file_list(names),
            None if labels is None else _own_labels(labels, len(names)),
            fields,
            None if masks is None else file_list(pair_masks(names, masks, by_name)),
        )
        if self._labels is not None:
            self._targets.keep(labels, self._labels)

    def __repr__(self) -> str:
        return f"<ImageFiles: {len(self)} images>"


def file_list(names: list[str]) -> _core.FileList:
    blob = os.fsencode("\0".join([*names, ""]))
    if blob.count(0) != len(names):
        raise ValueError("a path holds a NUL character")
    return _core.FileList(base_for(names), b"", blob)


def _content(labels: NDArray[Any] | None) -> object:
    return None if labels is None else (labels.dtype, labels.shape, labels.tobytes())


def _own_labels(labels: Iterable[Any], count: int) -> NDArray[Any]:
    array = np.asarray(labels)
    if array.dtype == object:  # pandas gives objects for nullable or mixed columns.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"labels must be numbers, not {array.dtype}; number class names first, "
            "for example with np.unique(names, return_inverse=True), or use a Table and a Label"
        )
    if array.shape[:1] != (count,):
        raise ValueError(f"expected a label for each of {count} paths, found shape {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), order="C")
