"""`Source`, the base class of every dataset that the core reads."""

import dataclasses
import operator
import os
import random
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turboloader import _core
from turboloader._fields import chunking
from turboloader._fields.array import Array
from turboloader._fields.base import BaseField
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, as_array, name_of
from turboloader._fields.image import Image
from turboloader._fields.label import Label
from turboloader._fields.output import DecodeOptions
from turboloader._io import filesystem
from turboloader._io.paths import Path, Paths
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import labels, selection
from turboloader._sources.arrays import fallback
from turboloader._sources.byte_ranges import ByteRanges
from turboloader._sources.hooks import Hooks, refuse_private_names
from turboloader._sources.torchvision_attributes import INSTEAD_OF_SETTING
from turboloader._util import patches
from turboloader._util.errors import DataError, no_such_field, printable

MAX_SAMPLE_BYTES = 2**30

S = TypeVar("S", bound="Source")
T = TypeVar("T")


class SampleLocation(NamedTuple):
    """Where a sample is stored: its file, and its place in that file, such as "row 5"."""

    path: str
    within: str = ""

    def __str__(self) -> str:
        return f"{self.path}, {self.within}" if self.within else self.path


class _SetByInit:
    """Stands in for an attribute, to explain its absence if `Source.__init__` was not called."""

    def __get__(self, source: object, owner: type) -> Any:
        if source is None:
            return self
        raise TypeError(f"{owner.__name__}.__init__ must call super().__init__(), as its last step")


class Source:
    """A dataset that `Loader` reads natively. Subclass it to add a format.

    A subclass defines `count_samples`, `list_fields` and `open_field`, and may define
    `locate_sample`. It calls `super().__init__` last, since that runs these hooks. The hooks always
    speak of the whole dataset, even in a subset. Do not define `__len__` or `__getitem__`: they
    come from this class, and a source with its own runs in Python.

    Args:
        fields: The fields that each sample has. None stands for those of `list_fields`.
        files: Files that the hooks read through another library. An epoch raises `DataError` if one
            has changed. Those in a `ByteRanges`, or given to `open_file`, need not be listed.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        class Squares(turboloader.Source):
            def count_samples(self):
                return 100

            def list_fields(self):
                return ["x", "y"]

            def open_field(self, name):
                return np.arange(100) ** (2 if name == "y" else 1)

        x, y = next(iter(turboloader.Loader(Squares(), batch_size=10)))
        ```
    """

    __module__ = "turboloader"

    _format = ""  # The name in the table of formats, which `open` sets.
    _caches_values = True  # It is false if reading a value that is no image costs only a copy.
    _is_random = False  # Each read of a sample draws at random, so none may be cached.
    _takes_offsets = False  # Its fields may have `at`.
    _files_were_listed = False  # They came from a folder or a glob, so the user chose no order.
    _remote_paths: RemotePaths | None = None  # It is set first, so that it is unpickled first.
    _selection: selection.Selection | None = None  # A subset holds these stored samples.
    _hooks = cast(Hooks, _SetByInit())
    _fields = cast(Fields, _SetByInit())
    _built = cast(dict[object, Any], _SetByInit())  # The core's objects, which do not pickle.

    def __init__(
        self,
        fields: FieldsArgument | None = None,
        *,
        files: Paths = (),
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        if self._uses_hooks():
            refuse_private_names(self, Source)
            self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
            self._hooks = Hooks(self._remote_paths)
            self._hooks.open(self, files)
        self._set_fields(fields)

    def count_samples(self) -> int:
        """Returns how many samples the dataset has. A subclass must define this hook."""
        raise self._missing("count_samples(self)")

    def list_fields(self) -> FieldsArgument:
        """Returns the dataset's fields, as `fields=` takes them. A subclass must define this hook.

        With `[Image("image"), "label"]`, a sample is by default that pair, and the bare name
        "image" stands for decoded images.
        """
        raise self._missing("list_fields(self)")

    def open_field(self, name: str) -> ByteRanges | ArrayLike | Callable[[int], Any]:
        """Says where the values of one field are. A subclass must define this hook.

        Returns:
            A `ByteRanges`, which the core reads by itself; an array or a list with a value for each
            sample; or a function from a sample's index to its value. Several threads may call the
            function at once. It raises `DataError` for a bad sample.
        """
        raise self._missing("open_field(self, name)")

    def locate_sample(self, index: int) -> Path | tuple[Path, str] | None:
        """Says where a sample is stored, for error messages. A subclass may define this hook.

        Returns:
            A path, or a pair such as `(path, "row 5")`. None leaves it to the fields' byte ranges.
        """
        return None

    def open_file(self, path: Path) -> BinaryIO:
        """Opens a local file or a URL for reading bytes, so that a hook can parse an index."""
        return filesystem.open(self._hooks.snapshots([path])[0].path)

    def __len__(self) -> int:
        if (size := self._size()) > sys.maxsize:
            raise OverflowError(
                f"this Python cannot count {size:,} samples; take them in Windows, or fewer files"
            )
        return size

    def __getitem__(self, index: int) -> Any:
        """Returns one untransformed sample, laid out as `fields`. Images are H,W,C, masks H,W."""
        index, options = self._checked(index), self._read_options()
        if self._is_random or any(field._is_random for field in self._fields.declared):
            # Both torch's loader and ours seed this generator in their workers.
            options = options.with_key(random.getrandbits(64))
        try:
            return self._fields.pack([self._load(x, index, options) for x in self._fields.declared])
        finally:
            fallback.close_files()

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuses an attribute that would be ignored. A subclass may read it in its own methods."""
        is_ignored = name in INSTEAD_OF_SETTING and not (
            hasattr(type(self), name) or self._uses_hooks()
        )
        if is_ignored and patches.replaced_method(self, "turboloader") in (None, "__len__"):
            raise AttributeError(
                f"setting {name} would have no effect on {type(self).__name__}; "
                f"{INSTEAD_OF_SETTING[name]}"
            )
        super().__setattr__(name, value)

    def locate(self, index: int) -> str:
        """Says where a sample is stored: its file, and its place in that file."""
        return str(self._locate(self._stored_index(self._checked(index))))

    def subset(self: S, indices: Iterable[int] | slice) -> S:
        """Returns a source of only these samples, in this order. It copies no data.

        Example:
            ```python
            validation = turboloader.open("photos").subset(range(2))
            ```
        """
        return self._select(selection.parse(indices, len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._size()} samples of {', '.join(self._fields.names)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_built": {}}

    # The built-in sources know more about their fields than the hooks can say, such as how they are
    # chunked. So they override the methods from here to `_meaning`, which count stored samples.

    def _open(self, fields: Fields | None) -> Fields:
        """Gets ready to give these fields, or its default ones. It refuses one that it lacks."""
        listed = self._hooks.fields
        for name in fields.names if fields else ():
            if name not in listed.names:
                raise no_such_field(name, listed.names)
        return fields or listed

    def _count(self) -> int:
        return self._hooks.count

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        return SampleLocation(*self._hooks.locate(self, index, field))

    def _stored_column(self, field: Array) -> Column:
        """Returns a field's column. The caller applies the field's `dtype` and `shape`."""
        return self._hooks.column(self, field.name)

    def _request(self, field: Field) -> Array | Label:
        """Returns what says how a field's column is taken from the source."""
        return field if isinstance(field, Label) else as_array(field)

    def _whole_column(self, field: Array | Label) -> Column:
        if isinstance(field, Label):
            return labels.label_column(field, self._categories(field.name))
        column = self._stored_column(field).selected(field.name, field.select)
        return column.converted(field.name, field.dtype, field.shape)

    def _categories(self, name: str) -> labels.Categories:
        return labels.read_categories(name, self._stored_column(Array(name)), MAX_SAMPLE_BYTES)

    def _stored_chunking(self) -> chunking.Chunking | None:
        return None

    def _file_spans(self) -> NDArray[np.int64]:
        """Returns the start and the stop of each file's samples."""
        raise ValueError(f"{type(self).__name__} has no files of rows; give the spans as episodes=")

    def _rows_for_steps(self, fields: FieldsArgument | None, has_episodes: bool) -> "Source":
        """Returns the source whose samples `Steps` takes for rows."""
        return self if fields is None else self._with_fields(fields)

    def _shares(self) -> list[tuple[int, int]] | None:
        """If it is a mixture, returns the size of each source and its samples in an epoch."""
        return None

    def _definition(self) -> str:
        """Returns what decides its samples, beside their files. Saved states hold its hash."""
        return ""

    def _is_remote(self) -> bool:
        return self._remote_paths is not None and bool(self._remote_paths.stores)

    def _explained(self, index: int, field: str | None, cause: str) -> str:
        """Adds to the core's cause of a bad sample what only the source knows."""
        return cause

    def _check_unchanged(self) -> None:
        """Looks, before an epoch, for changes to the files that reading would not notice."""
        if self._uses_hooks():
            self._hooks.check_unchanged()

    def _update(self) -> object:
        """Takes in what the user has changed, and returns a value that differs after a change."""
        return None

    def _holds_images(self, name: str) -> bool:
        """Returns whether the bare name stands for `Image(name)`."""
        return False

    def _names_images(self, name: str) -> bool:
        """Returns whether the values are the paths of images, which `Image(name)` would read."""
        return False

    def _meaning(self, name: str) -> Field:
        """Returns the field that a bare name stands for."""
        if self._uses_hooks():
            return next(field for field in self._hooks.fields.items if name_of(field) == name)
        return Image(name) if self._holds_images(name) else name

    def _uses_hooks(self) -> bool:
        cls = type(self)
        return cls._open is Source._open or cls.open_field is not Source.open_field

    def _missing(self, hook: str) -> TypeError:
        return TypeError(f"{type(self).__name__} does not define the hook {hook}")

    def _set_fields(self, fields: FieldsArgument | Fields | None) -> None:
        self._built = {}
        given = None if fields is None else Fields.parse(fields)
        for field in (*given.items, *given.stored) if given and not self._takes_offsets else ():
            if getattr(field, "at", None) is not None:
                raise ValueError(
                    f"{type(field).__name__} has at=, which counts rows within an episode; give "
                    "these fields to Steps(source, fields=...)"
                )
        opened = self._open(given)
        items = [
            self._meaning(field) if isinstance(field, str) else field for field in opened.items
        ]
        self._fields = dataclasses.replace(opened, items=tuple(items))
        for item, field in zip(items, self._fields.declared, strict=True):
            if not isinstance(item, str):  # A field that does not fit its data is refused now.
                field._reader(self._column)
        self._fields.check_upright_alike(self._column)
        if self._remote_paths is not None:
            self._remote_paths.forget_listings()

    def _size(self) -> int:
        return self._count() if self._selection is None else len(self._selection)

    def _once(self, key: object, build: Callable[[], T]) -> T:
        """Caches the result of `build` until the source is copied or pickled."""
        if key not in self._built:
            self._built[key] = build()
        built: T = self._built[key]
        return built

    def _twin(self: S) -> S:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _built={})
        return twin

    def _select(self: S, indices: selection.Selection) -> S:
        twin = self._twin()
        twin._selection = selection.compose(self._selection, indices)
        return twin

    def _with_fields(self: S, fields: FieldsArgument | Fields) -> S:
        twin = self._twin()
        twin._set_fields(fields)
        if self._selection is not None:
            self._check_subset_fits(twin._count())
        return twin

    def _check_subset_fits(self, count: int) -> None:
        if count != self._count():
            raise ValueError("these fields have another number of samples than the subset was of")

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
        """Returns a field's column, converted as the field asks and limited to the subset."""
        request = self._request(field)

        def build() -> Column:
            column = self._whole_column(request)
            if (chosen := self._selection) is None:
                return column
            subset = self._once("selection", lambda: selection.for_core(chosen))
            return dataclasses.replace(column, values=_core.Selected(column.values, subset))

        return self._once(request, build)

    def _read_options(self) -> _core.ReadOptions:
        """Returns options for single samples. A forked child makes its own, to get new locks."""

        def build() -> _core.ReadOptions:
            cache_bytes = chunking.cache_bytes(self._chunking(), shuffle=False, workers=1)
            return _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes, read_ahead=0)

        return self._once(("options", os.getpid()), build)

    def _load(self, field: BaseField, index: int, options: _core.ReadOptions | None = None) -> Any:
        reader, options = field._reader(self._column), options or self._read_options()
        try:
            return reader.load(index, options, DecodeOptions(MAX_SAMPLE_BYTES))
        except _core.BadSample as cause:
            raise self._error(index, field.name, str(cause)) from None

    def _error(self, index: int, field: str | None, cause: str) -> DataError:
        location = self._locate(self._stored_index(index), field)
        which = f"sample {index}" + (f", field {field!r}" if field else "")
        cause = self._explained(self._stored_index(index), field, cause)
        return DataError(printable(f"{location} ({which}): {cause}"), location.path, index, field)
