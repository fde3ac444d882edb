"""Checks what the hooks of a `Source` subclass return, and turns that into columns for the core."""

import contextlib
import functools
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields
from turboloader._io import filesystem
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import FilePath, Path, Paths, is_path
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources.arrays.columns import column_in_memory
from turboloader._sources.byte_ranges import ByteRanges, RangeTable
from turboloader._util import checks, tensors
from turboloader._util.errors import DataError, FileChangedError
from turboloader._util.urls import plain

ReadValue: TypeAlias = Callable[[int], Any]


class Hooks:
    """Calls a source's hooks, and remembers their answers and the files that they used.

    A source's subsets share one of these, and it is pickled with them, so that they all see the
    files as they were at first. Functions are not kept, since most cannot be pickled.
    """

    def __init__(self, remote_paths: RemotePaths) -> None:
        self._remote_paths = remote_paths
        self._snapshots: dict[str, Snapshot] = {}  # By the path that the source gave.
        self._values: dict[str, Any] = {}  # By the field's name: a table, an array or a list.
        self._first_file: str | None = None

    def open(self, source: Any, files: Paths) -> None:
        """Calls each hook, so that a mistake in one shows when the source is made."""
        named = self.snapshots([files] if isinstance(files, str | bytes | os.PathLike) else files)
        self._first_file = plain(named[0].path) if named else None
        name = type(source).__name__
        self.count = checks.integer(f"the result of {name}.count_samples()", source.count_samples())
        listed = source.list_fields()
        try:
            self.fields = Fields.parse(listed)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}.list_fields() returned {listed!r}, but {error}") from None
        if not self.fields.names:
            raise ValueError(f"{name}.list_fields() must name at least one stored field")
        for field in self.fields.names:
            self._open_field(source, field)
        if self.count:
            self.locate(source, 0, None)

    def snapshots(self, paths: Iterable[Path]) -> list[Snapshot]:
        """Returns each file as it was when the source first named it."""
        given = [os.path.expanduser(os.fsdecode(path)) for path in paths]
        new = {path: self._remote_paths.path(path) for path in given if path not in self._snapshots}
        filesystem.stat_at_once(list(new.values()))
        for path, mounted in new.items():
            self._snapshots[path] = Snapshot.of(FilePath.of(mounted).absolute)
        return [self._snapshots[path] for path in given]

    def check_unchanged(self) -> None:
        for snapshot in self._snapshots.values():
            if not filesystem.is_remote(snapshot.path):  # Each remote read checks the version.
                snapshot.check()

    def column(self, source: Any, name: str) -> Column:
        values = self._open_field(source, name)
        if isinstance(values, RangeTable):
            return values.column()
        if isinstance(values, np.ndarray) and tensors.is_numeric(values.dtype):
            return column_in_memory(values)
        read_value = values if callable(values) else values.__getitem__
        return _column_of_function(read_value, self.count, f"{name!r} of {type(source).__name__}")

    def locate(self, source: Any, index: int, field: str | None) -> tuple[str, str]:
        """Returns a sample's file and its place there, from the hook or else from the tables."""
        match found := source.locate_sample(index):
            case None:
                pass
            case (path, str(within)) if is_path(path):
                return plain(os.fsdecode(path)), within
            case _ if is_path(found):
                return plain(os.fsdecode(found)), ""
            case _:
                raise TypeError(
                    f"{type(source).__name__}.locate_sample() must return a path, or a path and "
                    f"some text such as 'row 5', not {found!r}"
                )
        for values in (self._values.get(field or ""), *self._values.values()):
            if isinstance(values, RangeTable):
                return values.locate(index)
        return self._first_file or f"<{type(source).__name__}>", f"item {index}"

    def _open_field(self, source: Any, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        values, hook = source.open_field(name), f"{type(source).__name__}.open_field({name!r})"
        if callable(values):
            return values
        if isinstance(values, ByteRanges):
            values = RangeTable.of(values, name, self.snapshots)
        elif (values := _as_sequence(given := values)) is None:
            raise TypeError(
                f"{hook} must return a ByteRanges, an array or a list with a value for each "
                f"sample, or a function of the sample's index, not {type(given).__name__}"
            )
        if len(values) != self.count:
            raise ValueError(
                f"{hook} gives {len(values)} values, but count_samples() says {self.count}"
            )
        self._values[name] = values
        return values


def refuse_private_names(source: object, base: type) -> None:
    """Raises TypeError if a user's source hides a private attribute of its base class by chance."""
    users_classes = (x for x in type(source).__mro__ if x.__module__.split(".")[0] != "turboloader")
    for name in (name for owner in (source, *users_classes) for name in vars(owner)):
        if name in vars(base) and name.startswith("_") and not name.startswith("__"):
            raise TypeError(
                f"{type(source).__name__} defines {name}, which {base.__name__} uses itself; "
                "give it another name"
            )


def _as_sequence(given: Any) -> Any:
    """Returns values that can be indexed by position, as pandas objects cannot, or else None."""
    if tensors.is_tensor(given):
        given = tensors.to_numpy(given)
    if hasattr(given, "__array__"):
        return np.asarray(given) if np.ndim(given) else None
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        return None
    return np.asarray(given) if all(isinstance(x, numbers.Number) for x in given) else given


def _read(read_value: ReadValue, index: int) -> Any:
    """Only a DataError or a missing value marks a bad sample. Any other error ends the epoch."""
    try:
        value = read_value(index)
    except FileChangedError:
        raise
    except DataError as error:
        raise _core.BadSample(str(error)) from None
    if value is None:
        raise _core.BadSample("it has no value")
    return tensors.to_numpy(value) if tensors.is_tensor(value) else value


def _kind_of(value: Any) -> str:
    if isinstance(value, str):
        return "text"
    if isinstance(value, bytes | bytearray | memoryview):
        return "bytes"
    is_array = isinstance(value, numbers.Number | np.ndarray | np.generic)
    return "numbers" if is_array and tensors.is_numeric(np.asarray(value).dtype) else "objects"


def _read_for_core(read_value: ReadValue, kind: str, index: int) -> bytes | NDArray[Any]:
    value = _read(read_value, index)
    if _kind_of(value) != kind:
        raise _core.BadSample(
            f"expected {kind}, as the first sample has, found {type(value).__name__}"
        )
    if kind == "numbers":
        return np.asarray(value, np.asarray(value).dtype.newbyteorder("="), order="C")
    return value.encode(errors="surrogatepass") if kind == "text" else bytes(value)


def _first_value(read_value: ReadValue, count: int, description: str) -> Any:
    for index in range(count):
        with contextlib.suppress(_core.BadSample):
            return _read(read_value, index)
    try:
        return _read(read_value, 0) if count else b""
    except _core.BadSample as cause:
        raise DataError(
            f"no sample has a good value for {description}; in the first, {cause}"
        ) from None


def _column_of_function(read_value: ReadValue, count: int, description: str) -> Column:
    """The first good value tells whether the field holds bytes, text, numbers or other objects."""
    first = _first_value(read_value, count, description)
    if (kind := _kind_of(first)) == "objects":
        indices = _core.FallbackReader(count, np.array, is_fallback=False)
        return Column(indices, "objects", make=functools.partial(_read, read_value), native=False)
    read = functools.partial(_read_for_core, read_value, kind)
    reader = _core.FallbackReader(count, read, is_fallback=False)
    if kind == "text":
        return Column(reader, "text", finish=_decode_text, native=False)
    if kind == "bytes":
        return Column(reader, "bytes", native=False)
    dtype = np.asarray(first).dtype.newbyteorder("=")
    return Column(reader, "numbers", dtype, np.shape(first), is_guess=True, native=False)


def _decode_text(encoded: bytes) -> str:
    return encoded.decode(errors="surrogatepass")
