"""Sources with one image in each file."""

import copy
import functools
import os
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import Field, Fields, FieldsArgument, Image, name_of
from turboloader._sources.paths import Path, Paths, base_for, expand
from turboloader._sources.scan import scan_folder
from turboloader._sources.source import Source

S = TypeVar("S", bound="_ImageSource")


class _ImageSource(Source):
    def __init__(
        self, files: _core.FileList, labels: NDArray[Any] | None, fields: FieldsArgument | None
    ) -> None:
        self._files = files
        self._labels = labels
        if fields is None:
            fields = "image" if labels is None else ["image", "label"]
        self._fields = Fields.parse(fields, self._resolve)

    def __len__(self) -> int:
        return len(self._files)

    def _path(self, index: int) -> str:
        return os.fsdecode(self._files.path(index))

    def _select(self: S, indices: NDArray[np.int64]) -> S:
        twin = copy.copy(self)
        vars(twin).pop("targets", None)
        twin._files = self._files.select(indices)
        twin._labels = None if self._labels is None else self._labels[indices]
        return twin

    def _resolve(self, field: Field) -> Field:
        name = name_of(field)
        names = ["image", "path"] if self._labels is None else ["image", "label", "path"]
        if name is not None and name not in names:
            hint = "; labels come from class folders, or from labels=" if name == "label" else ""
            raise ValueError(f"no field is named {name!r}; there are {', '.join(names)}{hint}")
        if isinstance(field, Image) and name != "image":
            raise ValueError(f"the field {name!r} holds no images; use Image('image')")
        if isinstance(field, Image) and field.layout is not None:
            raise ValueError("layout describes images stored as arrays, and these are encoded")
        return Image("image") if field == "image" else field

    def _records(self, name: str) -> _core.RecordTable:
        return self._files

    def _values(self, name: str, indices: NDArray[np.int64]) -> Any:
        if name == "label" and self._labels is not None:
            return self._labels[indices]
        return [self._path(index) for index in indices.tolist()]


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
