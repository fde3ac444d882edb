"""Sources with one image in each file."""

import functools
import os
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._errors import no_such_field
from turboloader._fields import Array, Fields, FieldsArgument
from turboloader._sources.arrays import feed_of_rows
from turboloader._sources.feed import Feed
from turboloader._sources.paths import Path, Paths, base_for, expand
from turboloader._sources.scan import scan_folder
from turboloader._sources.source import Place, Source

S = TypeVar("S", bound="_ImageSource")


class _ImageSource(Source):
    _format = "images"

    def __init__(
        self, files: _core.FileList, labels: NDArray[Any] | None, fields: FieldsArgument | None
    ) -> None:
        self._files = files
        self._labels = labels
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        if fields is None:
            fields = Fields.parse("image" if self._labels is None else ["image", "label"])
        names = ["image", "path"] if self._labels is None else ["image", "label", "path"]
        for name in fields.names:
            if name not in names:
                hint = "; labels come from class folders, or from labels=" * (name == "label")
                raise ValueError(f"{no_such_field(name, names)}{hint}")
        return fields

    def _count(self) -> int:
        return len(self._files)

    def _place(self, index: int, field: str | None = None) -> Place:
        return Place(os.fsdecode(self._files.path(index)))

    def _holds_images(self, name: str) -> bool:
        return name == "image"

    def _stored_feed(self, field: Array) -> Feed:
        if field.name == "label" and self._labels is not None:
            return feed_of_rows(self._labels)
        if field.name == "path":
            return Feed(_core.FilePaths(self._files), "text", finish=os.fsdecode)
        return Feed(self._files, "bytes")

    def _select(self: S, indices: range | NDArray[np.int64]) -> S:
        twin = self._twin()
        vars(twin).pop("targets", None)
        twin._files = self._files.select(np.asarray(indices, np.int64))
        twin._labels = None if self._labels is None else self._labels[indices]
        return twin


class ImageFolder(_ImageSource):
    """The images under `root`. Its folders are the classes, numbered as torchvision does.

    A folder without class folders gives images without labels. The fields are "image", "label"
    and "path".
    """

    __module__ = "turboloader"

    def __init__(self, root: Path, *, fields: FieldsArgument | None = None) -> None:
        self.root = os.path.expanduser(os.fsdecode(root))
        found = scan_folder(self.root)
        self.classes: list[str] = found.classes
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        prefix = os.fsencode(os.path.join(self.root, ""))
        files = _core.FileList(base_for([self.root]), prefix, found.names)
        labels = np.repeat(np.arange(len(self.classes), dtype=np.int64), found.counts)
        super().__init__(files, labels if self.classes else None, fields)

    @functools.cached_property
    def targets(self) -> list[int]:
        """Each sample's class number. Empty without classes."""
        return [] if self._labels is None else list(self._labels.tolist())

    def __repr__(self) -> str:
        return f"<ImageFolder {self.root!r}: {len(self)} images, {len(self.classes)} classes>"


class ImageFiles(_ImageSource):
    """A list of image files, or those that a glob or brace range names.

    `labels` is any numeric array with a row for each path, and keeps its type. pandas objects are
    read by position. The fields are "image", "label" and "path".
    """

    __module__ = "turboloader"

    def __init__(
        self, paths: Paths, labels: Any = None, *, fields: FieldsArgument | None = None
    ) -> None:
        names = expand(paths)
        if os.path.isdir(names[0]):
            raise ValueError(f"expected files, but {names[0]!r} is a folder; use ImageFolder")
        blob = os.fsencode("\0".join([*names, ""]))
        if blob.count(0) != len(names):
            raise ValueError("a path holds a NUL character")
        files = _core.FileList(base_for(names), b"", blob)
        super().__init__(files, None if labels is None else _own_labels(labels, len(names)), fields)

    def __repr__(self) -> str:
        return f"<ImageFiles: {len(self)} images>"


def _own_labels(labels: Iterable[Any], count: int) -> NDArray[Any]:
    array = np.asarray(labels)
    if array.dtype == object:  # As from pandas, for nullable or mixed columns.
        array = np.array(array.tolist())
    if array.dtype.kind not in "biufc":
        raise TypeError(
            f"labels must be numbers, not {array.dtype}; number class names first, "
            "for example with np.unique(names, return_inverse=True)"
        )
    if array.shape[:1] != (count,):
        raise ValueError(f"expected a label for each of {count} paths, found shape {array.shape}")
    return array.astype(array.dtype.newbyteorder("="), order="C")
