"""Reads the arrays in NumPy's .npz files, which are zip files of .npy files."""

import dataclasses
import math
import zipfile
from typing import IO

import numpy as np

from turboloader._fields.declarations import FieldsArgument
from turboloader._io import filesystem
from turboloader._io.paths import FilePath, locations
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import archives
from turboloader._sources.arrays.array_group import ArrayGroup, snapshots_of
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.arrays.source import read_npy_header
from turboloader._sources.arrays.stored import InFile, InMemory, StoredArray, c_strides
from turboloader._sources.base import SampleLocation
from turboloader._util.errors import bad_file, no_such_field


class Npz(GridSource):
    """`open` makes one. With `sample="whole"` each file is a sample, and otherwise each row."""

    def __init__(
        self, paths: list[str], fields: FieldsArgument | None = None, sample: str = "row"
    ) -> None:
        self._remote_paths = RemotePaths(None, 0)
        self._locations = locations(self._remote_paths.paths(paths))
        super().__init__(fields, sample)

    def _check_unchanged(self) -> None:
        filesystem.check_snapshots(snapshots_of(self._array_groups))

    def _read_array_groups(self, names: list[str] | None) -> list[ArrayGroup]:
        groups = []
        for location in self._locations:
            arrays = self._read_file(location, names)
            groups.append(ArrayGroup(SampleLocation(location.given), arrays))
            names = list(arrays)
        return groups

    def _read_file(self, location: FilePath, names: list[str] | None) -> dict[str, StoredArray]:
        with (
            filesystem.open(location.real) as file,
            archives.reading(location.given),
            zipfile.ZipFile(file) as archive,
        ):
            members = dict(archives.zip_members(file, location.given))
            stored = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
            arrays = {}
            for name in names or stored:
                if name not in stored:
                    raise no_such_field(name, stored, f" in {location.given}")
                member = members[f"{name}.npy"]
                with archive.open(f"{name}.npy") as npy:
                    array = _describe(npy, member, location, name)
                    if member.is_deflated and not self._reads_whole(member):
                        values = np.frombuffer(npy.read(), array.dtype)
                        in_order = np.lib.stride_tricks.as_strided(
                            values, array.shape, array.strides
                        )
                        array = StoredArray(
                            "<memory>", array.shape, array.dtype, InMemory(in_order)
                        )
                if not member.is_deflated:
                    array = _in_place(array, archives.data_offset(file, member.offset), member)
                if array.shape or self._sample == "whole":
                    arrays[name] = array
                elif names is not None:
                    raise ValueError(f"{name!r} is a scalar, which has no rows")
        if not arrays:
            raise bad_file(location.given, "it holds no arrays with rows")
        return arrays

    def _reads_whole(self, member: archives.Member) -> bool:
        """A row of a deflated array needs all before it, so such an array is kept inflated."""
        return self._sample == "whole" and member.has_own_crc


def _describe(
    npy: IO[bytes], member: archives.Member, location: FilePath, name: str
) -> StoredArray:
    """Describes the array as one chunk, which is the whole entry of the zip file."""
    shape, is_fortran, dtype = read_npy_header(npy, f"{location.given}/{name}.npy")
    if member.bytes != npy.tell() + math.prod(shape) * dtype.itemsize:
        raise bad_file(location.given, f"the size of {name!r} does not fit its shape {shape}")
    snapshot = filesystem.Snapshot.of(location.real)
    storage = InFile.whole(location.real, snapshot, member.offset, member.entry_bytes)
    order = -1 if is_fortran else 1
    return StoredArray(
        f"{location.real}/{name}",
        shape,
        dtype,
        dataclasses.replace(storage, codecs=(("zip", 1),)),
        codec="deflate",
        strides=c_strides(shape[::order], dtype.itemsize)[::order],
        header_bytes=npy.tell(),
    )


def _in_place(array: StoredArray, offset: int, member: archives.Member) -> StoredArray:
    assert isinstance(array.storage, InFile)
    start, size = offset + array.header_bytes, member.bytes - array.header_bytes
    storage = InFile.whole(array.storage.path, array.storage.snapshot, start, size)
    return dataclasses.replace(array, storage=storage, codec="", header_bytes=0)
