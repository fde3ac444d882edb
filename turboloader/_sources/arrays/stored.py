"""Describes how an array is stored, whatever its format, and builds the core's reader for it."""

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

# Each codec has a name and an item size. They are listed in the order that the writer applied them.
Codecs: TypeAlias = tuple[tuple[str, int], ...]
Shape: TypeAlias = tuple[int, ...]


class Unfit(Exception):
    """An array cannot give samples. The message completes the sentence "it ..."."""


class Unreadable(Unfit):
    """An array holds samples that cannot be read, so it is left out only if the user says so."""


def has_objects(dtype: np.dtype[Any]) -> bool:
    """Returns whether the type holds Python objects or NumPy's strings of variable length."""
    return dtype.hasobject or dtype.kind == "T"


def is_string_type(dtype: np.dtype[Any]) -> bool:
    """Returns whether the type is bytes or text of a fixed width."""
    return dtype.kind in "SUV" and dtype.names is None


def c_strides(shape: Shape, item_bytes: int) -> Shape:
    return tuple(item_bytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclasses.dataclass(frozen=True, eq=False)
class InMemory:
    """The values are in a NumPy array."""

    array: NDArray[Any]

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        return _core.MemoryGrid(layout, self.array)


@dataclasses.dataclass(frozen=True, eq=False)
class InFile:
    """The values are at known offsets in one file."""

    path: str
    snapshot: Snapshot | None  # It is None if the file is open for writing, and so may change.
    table: NDArray[np.uint64]  # Each row is a chunk's number, offset, size and skipped codecs.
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
    """The values are in a Zarr folder, with a file for each chunk or shard."""

    keys: ChunkKeys
    codecs: Codecs
    sharding: tuple[Shape, bool, bool, bool] | None  # The arguments of _core.ZarrSharding.

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        sharding = None if self.sharding is None else _core.ZarrSharding(*self.sharding)
        return _core.ZarrGrid(layout, self.codecs, self.keys.native(), sharding)


@dataclasses.dataclass(frozen=True)
class InHeap:
    """The values have variable length, and are in the global heap of an HDF5 file."""

    references: "StoredArray"
    file: InFile
    sizes: tuple[int, int, int]  # These are the sizes of the user block, an address and a length.
    open: fallback.Opener  # The fallback reads samples that have more than one value.


@dataclasses.dataclass(frozen=True)
class InFallback:
    """The values are read by the fallback, through h5py, zarr or NumPy."""

    open: fallback.Opener
    metadata: str | None = None  # This is the metadata's file, if it is apart from the values.
    keys: ChunkKeys | None = None


class AsSparseRows(NamedTuple):
    """The values are those of a CSR matrix, in three other arrays."""

    values: "StoredArray"
    columns: "StoredArray"
    row_starts: "StoredArray"

    def grid(self, layout: _core.GridLayout) -> _core.Grid:
        return _core.CsrGrid(layout, *(part.grid() for part in self))


class _Member(NamedTuple):
    """Locates the wanted values within one item, which may be a record or an array itself."""

    dtype: np.dtype[Any]
    offset: int
    shape: Shape
    strides: Shape


def variable_length(element: object) -> np.dtype[Any]:
    """Returns the type for sequences of `element`, marked as h5py marks it."""
    return np.dtype(object, metadata={"vlen": element})


@dataclasses.dataclass(frozen=True, eq=False)
class StoredArray:
    """Describes one array in one file: its shape, its type and where its bytes are."""

    identity: str  # Arrays with the same identity share their cached chunks.
    shape: Shape
    dtype: np.dtype[Any]  # This is the stored type of a whole item.
    storage: InMemory | InFile | InFolder | InHeap | InFallback | AsSparseRows
    chunks: Shape | None = None
    codec: str = ""  # This name is shown to people. It is empty if there is nothing to decode.
    strides: Shape | None = None  # These apply within a chunk. None means C order.
    header_bytes: int = 0  # These come before the values, in a decoded chunk.
    fill: bytes = b""  # An empty value means zeros.
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    outside_chunks: bool = False  # The chunks hold only references to the values.
    member: tuple[str, ...] = ()  # These names lead to the wanted member of a record.
    dimensions: tuple[str | None, ...] = ()  # These name the axes, if the file does.
    is_transposed: bool = False  # As in MATLAB's files, an image's columns come before its rows.
    wanted_type: np.dtype[Any] | None = None  # This is the type that the field asks for.
    is_cast: bool = False  # Values are cast to `wanted_type` when read, as the files' types differ.
    consolidated_in: str | None = None  # Its metadata came from this file, and not from its own.

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("_wanted", None)
        if isinstance(state["storage"], InMemory):  # Pickling may have changed its byte order.
            state["dtype"] = np.dtype((state["storage"].array.dtype, state["dtype"].shape))
        vars(self).update(state)

    @functools.cached_property
    def _wanted(self) -> _Member:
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
        return _Member(dtype.base, offset, shape, strides)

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
        """Returns str, bytes or the number type for values of variable length, and else None."""
        metadata = self.value_type.metadata
        element = metadata.get("vlen") if metadata else None
        if element is str or element is bytes:
            return str if element is str else bytes
        return element if isinstance(element, np.dtype) and tensors.is_numeric(element) else None

    @property
    def metadata_file(self) -> str | None:
        """Returns the file with the array's metadata, if a read would not notice it changing."""
        if self.consolidated_in is not None:
            return self.consolidated_in
        storage = self.storage.file if isinstance(self.storage, InHeap) else self.storage
        if isinstance(storage, AsSparseRows):
            return storage.values.metadata_file
        if isinstance(storage, InFallback):
            return storage.metadata
        if isinstance(storage, InFolder):
            return storage.keys.metadata
        return storage.path if isinstance(storage, InFile) and storage.snapshot is None else None

    @property
    def snapshots(self) -> tuple[Snapshot, ...]:
        """Returns the snapshots of the files that must not change."""
        storage = self.storage
        if isinstance(storage, AsSparseRows):
            return storage.values.snapshots
        if isinstance(storage, InFile):
            return () if storage.snapshot is None else (storage.snapshot,)
        return storage.open.files if isinstance(storage, InHeap | InFallback) else ()

    def layout(self) -> object:
        """Returns all that reading the array depends on, to compare it with a later description."""
        storage: object = self.storage.file if isinstance(self.storage, InHeap) else self.storage
        if isinstance(storage, AsSparseRows):
            storage = tuple(part.layout() for part in storage)
        if isinstance(storage, InFile):
            storage = (storage.table.tobytes(), storage.codecs)
        is_described = isinstance(storage, InFallback) and storage.metadata is not None
        stored_as = storage if is_described or isinstance(storage, tuple | InFolder) else None
        return self.shape, self.dtype, self.chunks, self.strides, self.fill, stored_as

    def members(self) -> dict[str, "StoredArray"]:
        return {name: self._with_member(name) for name in self.value_type.names or ()}

    def member_named(self, name: str) -> "StoredArray | None":
        return self._with_member(name) if name in (self.value_type.fields or ()) else None

    def _with_member(self, name: str) -> "StoredArray":
        return dataclasses.replace(self, member=(*self.member, name))

    def for_field(self, field: Array) -> "StoredArray":
        """Applies a field's options. Without `unpack`, the file's conventions are ignored."""
        if not field.unpack:
            bare: dict[str, Any] = {"attributes": {}, "dimensions": (), "is_transposed": False}
            return dataclasses.replace(self, wanted_type=field.dtype, **bare)
        return self if field.dtype is None else dataclasses.replace(self, wanted_type=field.dtype)

    @property
    def holds_characters(self) -> bool:
        """Returns whether the last axis spells strings, as NetCDF stores them."""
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
        """Returns the shape of one read. The fallback reads unchunked arrays in about 64 KiB."""
        if self.chunks is not None:
            return self.chunks
        shape = [max(extent, 1) for extent in self.shape]
        if isinstance(self.storage, AsSparseRows):
            shape[0] = 1
        if isinstance(self.storage, InFallback):
            for axis, stride in enumerate(c_strides(tuple(shape), max(self.dtype.itemsize, 1))):
                shape[axis] = max(1, min(shape[axis], 2**16 // stride))
                if stride <= 2**24:
                    break
        return tuple(shape)

    def read_in_fallback(self, where: tuple[slice, ...]) -> Any:
        assert isinstance(self.storage, InFallback | InHeap)
        values = fallback.read(self.storage.open, self.identity, self.shape, where)
        if isinstance(self.storage, InFallback) and self.storage.keys is not None:
            self.storage.keys.refuse_broken_links(where, self.shape)
        for name in self.member:
            values = values[name]
        return values

    def _decode_in_fallback(self, position: list[int]) -> NDArray[np.uint8]:
        sides = self.read_chunks
        where = tuple(
            slice(n * side, (n + 1) * side) for n, side in zip(position, sides, strict=False)
        )
        values = np.asarray(self.read_in_fallback(where))
        chunk = np.zeros(sides + self.inner_shape, self.value_type)
        chunk[tuple(map(slice, values.shape))] = values
        return chunk.reshape(-1).view(np.uint8)

    def grid(self, as_string: bool = False) -> _core.Grid:
        """Builds the core's reader. A type that the core lacks becomes a last axis of bytes."""
        storage = self.storage
        assert not isinstance(storage, InHeap)
        dtype, unpacking = self._decoding()
        part, item_bytes, identity = self._wanted, self.dtype.itemsize, self.identity
        if isinstance(storage, InFallback):  # The fallback returns only the wanted member.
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
            first_item=self.header_bytes + part.offset,
            strides=strides + part.strides + (() if is_numeric else (1,)),
            chunk_bytes=self.header_bytes + span_bytes(sides, strides, item_bytes),
            fill=self.fill[part.offset : part.offset + unit] or bytes(unit),
            unpacking=None if unpacking is None else _core.Unpacking(*unpacking),
            id=derive(0, ascii(identity)),
        )
        if isinstance(storage, InFallback):
            return _core.FallbackGrid(layout, self._decode_in_fallback)
        return storage.grid(layout)


def span_bytes(shape: Shape, strides: Shape, item_bytes: int) -> int:
    """Returns the number of bytes from the first byte of a strided array to its last."""
    steps = zip(shape, strides, strict=True)
    return item_bytes + sum(max(extent - 1, 0) * stride for extent, stride in steps)


def needs_whole_fill(dtype: np.dtype[Any], fill: bytes) -> bool:
    """Returns whether the fill value is a string or a record. The core fills only with a number."""
    return any(fill) and not tensors.is_numeric(dtype)
