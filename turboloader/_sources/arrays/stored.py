"""An array as a file holds it, whatever the format, and its description for the core."""

import dataclasses
import functools
import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._io.filesystem import Snapshot
from turboloader._sources.arrays import cf, fallback
from turboloader._sources.arrays.chunk_keys import ChunkKeys
from turboloader._util import tensors
from turboloader._util.seeds import derive

Codecs: TypeAlias = tuple[tuple[str, int], ...]  # Names and item sizes, in the order of writing.
Shape: TypeAlias = tuple[int, ...]


class Unfit(Exception):
    """An array cannot give samples. The message completes "it ..."."""


class Unreadable(Unfit):
    """It holds samples that cannot be read, so it is never left out unless the user says so."""


def has_objects(dtype: np.dtype[Any]) -> bool:
    """NumPy's strings of variable length count too."""
    return dtype.hasobject or dtype.kind == "T"


def is_string_type(dtype: np.dtype[Any]) -> bool:
    """Whether it is bytes or text of a fixed width."""
    return dtype.kind in "SUV" and dtype.names is None


def c_strides(shape: Shape, item_bytes: int) -> Shape:
    return tuple(item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclasses.dataclass(frozen=True, eq=False)
class InMemory:
    array: NDArray[Any]

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        return _core.MemoryGrid(layout, self.array)


@dataclasses.dataclass(frozen=True, eq=False)
class InFile:
    path: str
    snapshot: Snapshot | None  # None if it is open for writing, so that its values may change.
    table: NDArray[np.uint64]  # A row for each chunk: number, offset, size, skipped codecs.
    codecs: Codecs = ()

    @classmethod
    def whole(cls, path: str, snapshot: Snapshot | None, offset: int, size: int) -> "InFile":
        return cls(path, snapshot, np.array([[0, offset, size, 0]], np.uint64))

    def file(self) -> _core.FileRef:
        if self.snapshot is None:
            return _core.FileRef(os.fsencode(self.path))
        return _core.FileRef(
            os.fsencode(self.path), self.snapshot.version, self.snapshot.fingerprint
        )

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        return _core.TableGrid(layout, self.codecs, self.file(), self.table)


@dataclasses.dataclass(frozen=True)
class InFolder:
    keys: ChunkKeys
    codecs: Codecs
    sharding: tuple[Shape, bool, bool, bool] | None  # Those of _core.Sharding.

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        sharding = None if self.sharding is None else _core.Sharding(*self.sharding)
        return _core.ZarrGrid(layout, self.codecs, self.keys.native(), sharding)


@dataclasses.dataclass(frozen=True)
class InHeap:
    """HDF5's values of variable length."""

    references: "StoredArray"
    file: InFile
    sizes: tuple[int, int, int]  # Of the user block, an address and a length.
    open: fallback.Opener  # For samples that are more than one value.


@dataclasses.dataclass(frozen=True)
class InLibrary:
    open: fallback.Opener
    metadata: str | None = None  # Its file, where that is apart from the values.
    keys: ChunkKeys | None = None


class _Part(NamedTuple):
    """Of an item, which may be a record or an array itself."""

    dtype: np.dtype[Any]
    offset: int
    shape: Shape
    strides: Shape


def variable_length(element: object) -> np.dtype[Any]:
    """The type of such values, marked as h5py marks it."""
    return np.dtype(object, metadata={"vlen": element})


@dataclasses.dataclass(frozen=True, eq=False)
class StoredArray:
    identity: str  # Arrays with the same one have the same chunks.
    shape: Shape
    dtype: np.dtype[Any]  # Of a whole item, as stored.
    storage: InMemory | InFile | InFolder | InHeap | InLibrary
    chunks: Shape | None = None
    codec: str = ""  # For people. Empty if there is nothing to decode.
    strides: Shape | None = None  # Within a chunk. None is C order.
    fill: bytes = b""  # Empty is zeros.
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    outside_chunks: bool = False  # The chunks hold only references to the values.
    member: tuple[str, ...] = ()  # The way to the wanted part of an item that is a record.
    dimensions: tuple[str | None, ...] = ()  # The names of the axes, if the file gives any.
    is_transposed: bool = False  # As in MATLAB's files, an image's columns come before its rows.
    wanted_type: np.dtype[Any] | None = None  # The field's.
    is_cast: bool = False  # To that type as it is read, since the other files' types differ.

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("_wanted", None)
        if isinstance(state["storage"], InMemory):  # Pickling may have changed its byte order.
            state["dtype"] = np.dtype((state["storage"].array.dtype, state["dtype"].shape))
        vars(self).update(state)

    @functools.cached_property
    def _wanted(self) -> _Part:
        dtype, offset = self.dtype, 0
        shape, strides = dtype.shape, c_strides(dtype.shape, dtype.base.itemsize)
        for name in self.member:
            assert dtype.base.fields is not None
            dtype, more = dtype.base.fields[name][:2]
            offset += more
            shape, strides = (
                shape + dtype.shape,
                strides + c_strides(dtype.shape, dtype.base.itemsize),
            )
        return _Part(dtype.base, offset, shape, strides)

    @property
    def value_type(self) -> np.dtype[Any]:
        return self._wanted.dtype

    @property
    def inner_shape(self) -> Shape:
        return self._wanted.shape

    @property
    def holds_objects(self) -> bool:
        return has_objects(self.value_type)

    @property
    def element(self) -> type | np.dtype[Any] | None:
        """Of values of variable length: str, bytes, or the type of their numbers."""
        metadata = self.value_type.metadata
        element = metadata.get("vlen") if metadata else None
        if element is str or element is bytes:
            return str if element is str else bytes
        return element if isinstance(element, np.dtype) and tensors.is_numeric(element) else None

    @property
    def described_by(self) -> str | None:
        """The file of its metadata, if that can change without a read noticing."""
        storage = self.storage.file if isinstance(self.storage, InHeap) else self.storage
        if isinstance(storage, InLibrary):
            return storage.metadata
        if isinstance(storage, InFolder):
            return storage.keys.metadata
        return storage.path if isinstance(storage, InFile) and storage.snapshot is None else None

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        """Those of the files that must not change."""
        storage = self.storage
        if isinstance(storage, InFile):
            return () if storage.snapshot is None else (storage.snapshot,)
        return storage.open.files if isinstance(storage, InHeap | InLibrary) else ()

    def layout(self) -> object:
        """What reading it depends on, for comparison."""
        storage: object = self.storage.file if isinstance(self.storage, InHeap) else self.storage
        if isinstance(storage, InFile):
            storage = (storage.table.tobytes(), storage.codecs)
        is_described = isinstance(storage, InLibrary) and storage.metadata is not None
        place = storage if is_described or isinstance(storage, tuple | InFolder) else None
        return self.shape, self.dtype, self.chunks, self.strides, self.fill, place

    def members(self) -> dict[str, "StoredArray"]:
        return {name: self._part(name) for name in self.value_type.names or ()}

    def member_named(self, name: str) -> "StoredArray | None":
        return self._part(name) if name in (self.value_type.fields or ()) else None

    def _part(self, name: str) -> "StoredArray":
        return dataclasses.replace(self, member=(*self.member, name))

    def for_field(self, field: Array) -> "StoredArray":
        """Without `unpack`, nothing that the file says about the values' meaning applies."""
        if not field.unpack:
            bare: dict[str, Any] = {"attributes": {}, "dimensions": (), "is_transposed": False}
            return dataclasses.replace(self, wanted_type=field.dtype, **bare)
        return self if field.dtype is None else dataclasses.replace(self, wanted_type=field.dtype)

    @property
    def holds_characters(self) -> bool:
        """NetCDF stores strings as single characters along a last axis."""
        return self.value_type == "S1" and len(self.dimensions) > 1

    @property
    def result_type(self) -> np.dtype[Any]:
        dtype, unpacking = self._decoding()
        if self.holds_objects:
            return np.dtype(object)
        return np.dtype(unpacking.dtype) if unpacking else dtype.newbyteorder("=")

    def _decoding(self) -> tuple[np.dtype[Any], cf.Unpacking | None]:
        if not ((self.attributes or self.is_cast) and tensors.is_numeric(self.value_type)):
            return self.value_type, None
        dtype = cf.stored_type(self.value_type, self.attributes)
        unpacking = cf.unpacking(dtype, self.attributes, self.wanted_type)
        if self.is_cast and self.wanted_type is not None:
            unpacking = unpacking or cf.Unpacking(dtype.name, None, None, [])
            return dtype, unpacking._replace(dtype=self.wanted_type.name)
        return dtype, unpacking

    @functools.cached_property
    def read_chunks(self) -> Shape:
        """The pieces in which it is read. Without chunks, a library is asked for some 64 KiB."""
        if self.chunks is not None:
            return self.chunks
        shape = [max(extent, 1) for extent in self.shape]
        if isinstance(self.storage, InLibrary):
            for axis, stride in enumerate(c_strides(tuple(shape), max(self.dtype.itemsize, 1))):
                shape[axis] = max(1, min(shape[axis], 2**16 // stride))
                if stride <= 2**24:
                    break
        return tuple(shape)

    def read_in_library(self, where: tuple[slice, ...]) -> Any:
        assert isinstance(self.storage, InLibrary | InHeap)
        values = fallback.read(self.storage.open, self.identity, self.shape, where)
        if isinstance(self.storage, InLibrary) and self.storage.keys is not None:
            self.storage.keys.refuse_broken_links(where, self.shape)
        for name in self.member:
            values = values[name]
        return values

    def _decode_in_library(self, position: list[int]) -> NDArray[np.uint8]:
        sides = self.read_chunks
        where = tuple(
            slice(n * side, (n + 1) * side) for n, side in zip(position, sides, strict=False)
        )
        values = np.asarray(self.read_in_library(where))
        chunk = np.zeros(sides + self.inner_shape, self.value_type)
        chunk[tuple(map(slice, values.shape))] = values
        return chunk.reshape(-1).view(np.uint8)

    def grid(self, as_string: bool = False) -> _core.Grid:
        """A type that the core lacks becomes a last axis: of uint8, or of a string of bytes."""
        storage = self.storage
        assert not isinstance(storage, InHeap)
        dtype, unpacking = self._decoding()
        part, item_bytes, identity = self._wanted, self.dtype.itemsize, self.identity
        if isinstance(storage, InLibrary):  # Its chunks hold the wanted part alone.
            part = part._replace(offset=0, strides=c_strides(part.shape, dtype.itemsize))
            item_bytes = math.prod(part.shape) * dtype.itemsize
            identity = f"{identity} {self.member} in Python"
        is_numeric = tensors.is_numeric(dtype)
        inner = part.shape + (() if is_numeric else (dtype.itemsize,))
        unit = dtype.itemsize if is_numeric else 1
        sides, strides = self.read_chunks, self.strides
        if isinstance(storage, InMemory):
            strides = storage.array.strides[: len(sides)]
        if strides is None or 0 in self.shape:
            strides = c_strides(sides, item_bytes)
        layout = _core.GridLayout(
            dtype=dtype.name if is_numeric else "bytes" if as_string else "uint8",
            big_endian=is_numeric and not dtype.isnative,
            shape=self.shape + inner,
            chunk_shape=sides + tuple(max(extent, 1) for extent in inner),
            first_item=part.offset,
            strides=strides + part.strides + (() if is_numeric else (1,)),
            chunk_bytes=span_bytes(sides, strides, item_bytes),
            fill=self.fill[part.offset : part.offset + unit] or bytes(unit),
            unpacking=None if unpacking is None else _core.Unpacking(*unpacking),
            id=derive(0, ascii(identity)),
        )
        if isinstance(storage, InLibrary):
            return _core.FallbackGrid(layout, self._decode_in_library)
        return storage.grid(layout)


def span_bytes(shape: Shape, strides: Shape, item_bytes: int) -> int:
    """From the first byte of an array to its last."""
    steps = zip(shape, strides, strict=True)
    return item_bytes + sum(max(extent - 1, 0) * stride for extent, stride in steps)


def needs_whole_fill(dtype: np.dtype[Any], fill: bytes) -> bool:
    """The core fills with one number, which will not do for a string or a record."""
    return any(fill) and not tensors.is_numeric(dtype)
