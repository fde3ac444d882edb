"""What all sources share: a map-style data set in NumPy, and the hooks that `Loader` uses."""

import abc
import dataclasses
import operator
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import chunking
from turboloader._fields.array import Array
from turboloader._fields.base import BaseField, Geometry
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, as_array, name_of
from turboloader._fields.image import Image
from turboloader._fields.output import DecodeOptions
from turboloader._io.mounts import Mounts
from turboloader._sources.arrays import fallback
from turboloader._util import checks, patches
from turboloader._util.errors import DataError, printable

MAX_SAMPLE_BYTES = 2**30

# These attributes govern a torchvision dataset. A source never reads them, so it says what to do.
_PASS_TRANSFORM = "pass transform= to Loader, or set loader.transform"
_CHOOSE_SAMPLES = "choose samples with source.subset(indices), or ImageFiles(paths, labels)"
_PASS_LABELS = "pass the labels as in ImageFiles(paths, labels) or Arrays(y=labels)"
_INSTEAD_OF_SETTING = {
    "transform": _PASS_TRANSFORM,
    "transforms": _PASS_TRANSFORM,
    "target_transform": "pass transform={field: callable} or sample_transform= to Loader",
    "samples": _CHOOSE_SAMPLES,
    "imgs": _CHOOSE_SAMPLES,
    "paths": _CHOOSE_SAMPLES,
    "data": _CHOOSE_SAMPLES,
    "indices": _CHOOSE_SAMPLES,
    "targets": _PASS_LABELS,
    "labels": _PASS_LABELS,
    "loader": "say how to decode with fields=[Image(name, mode=...), ...]",
    "fields": "pass fields= to Loader",
}

S = TypeVar("S", bound="Source")
T = TypeVar("T")


class SampleLocation(NamedTuple):
    path: str
    within: str = ""  # Such as "row 5".

    def __str__(self) -> str:
        return f"{self.path}, {self.within}" if self.within else self.path


class Source(abc.ABC):
    """A subclass deals in stored samples. Subsets, and the forms of fields, are dealt with here."""

    _format: str
    _caches_values = True  # Whether those that are not images cost more to read than to copy.
    _files_were_listed = False  # By us, from a folder or a glob, and so in no order of the user's.
    _mounts: Mounts | None = None  # The first to be set, and so the first to be unpickled.
    _selection: range | NDArray[np.int64] | None = None  # Of the stored samples.

    def __init__(self, fields: FieldsArgument | None) -> None:
        self._built: dict[object, Any] = {}  # The core's objects, which do not pickle.
        opened = self._open(None if fields is None else Fields.parse(fields))
        items = [
            self._meaning(field) if isinstance(field, str) else field for field in opened.items
        ]
        self._fields = dataclasses.replace(opened, items=tuple(items))
        for field in items:  # Refuses now what does not fit.
            if not isinstance(field, str):
                field._reader(self._column)
        self._check_upright_alike()
        if self._mounts is not None:
            self._mounts.forget_listings()

    def __len__(self) -> int:
        if (size := self._size()) > sys.maxsize:
            raise OverflowError(
                f"this Python cannot count {size:,} samples; take them in Windows, or fewer files"
            )
        return size

    def __getitem__(self, index: int) -> Any:
        """One untransformed sample, in the form of `fields`. Images are H,W,C and masks H,W."""
        index = self._checked(index)
        try:
            return self._fields.pack([self._load(field, index) for field in self._fields.declared])
        finally:
            fallback.close_files()

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuses an attribute that would be ignored. A subclass may read it in its own methods."""
        is_ignored = name in _INSTEAD_OF_SETTING and not hasattr(type(self), name)
        if is_ignored and patches.replaced_method(self, "turboloader") in (None, "__len__"):
            raise AttributeError(
                f"setting {name} would have no effect on {type(self).__name__}; "
                f"{_INSTEAD_OF_SETTING[name]}"
            )
        super().__setattr__(name, value)

    def locate(self, index: int) -> str:
        """Where a sample lives: its file, and its place in that."""
        return str(self._locate(self._stored_index(self._checked(index))))

    def subset(self: S, indices: Iterable[int] | slice) -> S:
        """A source of these samples, in this order."""
        if isinstance(indices, slice):
            indices = range(len(self))[indices]
        run = indices if isinstance(indices, range) and indices.step == 1 else None
        if run is not None and 0 <= run.start <= run.stop <= len(self):
            return self._select(run)  # It may be too long for a table.
        table = checks.indices(indices, len(self))
        is_run = len(table) > 0 and (np.diff(table) == 1).all()
        return self._select(range(table[0], table[-1] + 1) if is_run else table)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._size()} samples of {', '.join(self._fields.names)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    @abc.abstractmethod
    def _open(self, fields: Fields | None) -> Fields:
        """Gets ready to give these fields, or those that it chooses. Refuses one that it lacks."""

    @abc.abstractmethod
    def _count(self) -> int: ...

    @abc.abstractmethod
    def _locate(self, index: int, field: str | None = None) -> SampleLocation: ...

    @abc.abstractmethod
    def _stored_column(self, field: Array) -> Column:
        """`dtype` and `shape` are left to the caller."""

    def _whole_column(self, field: Array) -> Column:
        return self._stored_column(field).converted(field.name, field.dtype, field.shape)

    def _stored_chunking(self) -> chunking.Chunking | None:
        return None

    def _is_remote(self) -> bool:
        return self._mounts is not None and bool(self._mounts.stores)

    def _check_unchanged(self) -> None:  # noqa: B027
        """Before a pass, for changes that reading would not notice."""

    def _update(self) -> object:
        """Takes in what the user has changed, and returns a value that differs after a change."""
        return None

    def _holds_images(self, name: str) -> bool:
        """Whether the bare name means `Image(name)`."""
        return False

    def _meaning(self, name: str) -> Field:
        return Image(name) if self._holds_images(name) else name

    def _size(self) -> int:
        return self._count() if self._selection is None else len(self._selection)

    def _once(self, key: object, build: Callable[[], T]) -> T:
        if key not in self._built:
            self._built[key] = build()
        built: T = self._built[key]
        return built

    def _twin(self: S) -> S:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _built={})
        return twin

    def _select(self: S, indices: range | NDArray[np.int64]) -> S:
        twin, before = self._twin(), self._selection
        if before is None:
            twin._selection = indices
        elif isinstance(indices, range):
            twin._selection = before[indices.start : indices.stop]
        else:
            twin._selection = (
                indices + before.start if isinstance(before, range) else before[indices]
            )
        return twin

    def _with_fields(self: S, fields: FieldsArgument) -> S:
        twin = self._twin()
        Source.__init__(twin, fields)
        if self._selection is not None and twin._count() != self._count():
            raise ValueError("these fields have another number of samples than the subset was of")
        return twin

    def _check_upright_alike(self) -> None:
        """MATLAB's images are turned upright, so a plain field of their size would not line up."""
        stored = [field for field in self._fields.declared if field.name is not None]
        images = (self._column(x) for x in stored if x._geometry is not Geometry.IGNORES)
        sizes = [feed.shape[-2:] for feed in images if feed.is_transposed and feed.shape]
        for field in (x for x in stored if sizes and x._geometry is Geometry.IGNORES):
            if (feed := self._column(field)).is_transposed and (feed.shape or ())[-2:] in sizes:
                name = name_of(field)
                raise ValueError(
                    f"MATLAB's images come upright, and {name!r} would come transposed beside "
                    f"them; make it a Mask or an Image, or pass Array({name!r}, unpack=False)"
                )

    def _checked(self, index: int) -> int:
        index, size = operator.index(index), self._size()
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range for {size} samples")
        return index % size

    def _stored_index(self, index: int) -> int:
        return index if self._selection is None else int(self._selection[index])

    def _chunking(self) -> chunking.Chunking | None:
        def build() -> chunking.Chunking | None:
            stored = self._stored_chunking() if self._size() else None
            if stored is None or self._selection is None:
                return stored
            return stored.select(self._selection)

        return self._once("chunking", build)

    def _column(self, field: Field) -> Column:
        array = as_array(field)

        def build() -> Column:
            feed = self._whole_column(array)
            if (chosen := self._selection) is None:
                return feed
            selection = self._once("selection", lambda: core_selection(chosen))
            return dataclasses.replace(feed, values=_core.Selected(feed.values, selection))

        return self._once(array, build)

    def _read_options(self) -> _core.ReadOptions:
        """For single samples. A forked child needs its own: the parent may have held a lock."""

        def build() -> _core.ReadOptions:
            cache_bytes = chunking.cache_bytes(self._chunking(), shuffle=False, workers=1)
            return _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes, read_ahead=0)

        return self._once(("options", os.getpid()), build)

    def _load(self, field: BaseField, index: int) -> Any:
        reader = field._reader(self._column)
        try:
            return reader.load(index, self._read_options(), DecodeOptions(MAX_SAMPLE_BYTES))
        except _core.BadSample as cause:
            raise self._error(index, field.name, str(cause)) from None

    def _error(self, index: int, field: str | None, cause: str) -> DataError:
        place = self._locate(self._stored_index(index), field)
        which = f"sample {index}" + (f", field {field!r}" if field else "")
        return DataError(printable(f"{place} ({which}): {cause}"), place.path, index, field)


def core_selection(indices: range | NDArray[np.int64]) -> _core.Selection:
    if isinstance(indices, range):
        return _core.Selection(indices.start, len(indices))
    return _core.Selection(indices)
