"""Finds the chunks of a Zarr array in a zip file, so that the core can read them in place."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._io import filesystem
from turboloader._sources import archives
from turboloader._sources.archives import Archive, Member
from turboloader._sources.arrays.stored import InFile, InFolder, Shape, StoredArray
from turboloader._util.errors import bad_file

_UNWRITTEN = 2**64 - 1


def in_zip(archive: Archive, key: str, array: StoredArray) -> InFile | None:
    """Takes an array that is described as if it lay in a folder. None leaves it to the fallback."""
    assert isinstance(array.storage, InFolder)
    storage, path = array.storage, archive.snapshot.path
    files = list(_files_of(archive, key, storage, array.shape))
    counts = _count_pieces(array.shape, array.read_chunks)
    if storage.sharding is None and all(member.has_own_crc for _, member in files):
        rows = [(_number(at, counts), x.offset, x.entry_bytes, 0) for at, x in files]
        table, codecs = np.array(rows, np.uint64).reshape(-1, 4), (*storage.codecs, ("zip", 1))
    elif storage.sharding is not None and not any(member.is_deflated for _, member in files):
        tables = [_chunks_in_shard(path, *each, storage.sharding, counts) for each in files]
        table, codecs = np.concatenate([np.empty((0, 4), np.uint64), *tables]), storage.codecs
    else:
        return None
    return InFile(path, archive.snapshot, table[np.argsort(table[:, 0])], codecs)


def _count_pieces(shape: Shape, piece: Shape) -> Shape:
    return tuple(-(-extent // side) for extent, side in zip(shape, piece, strict=True))


def _number(position: Any, counts: Shape) -> Any:
    return np.ravel_multi_index(position, counts) if counts else 0


def _files_of(
    archive: Archive, key: str, storage: InFolder, shape: Shape
) -> Iterator[tuple[Shape, Member]]:
    """Yields the position of each chunk or shard. One that lies beyond the shape is left over."""
    counts = _count_pieces(shape, storage.keys.extents)
    steps = [*filter(None, [storage.keys.prefix]), *["([0-9]+)"] * len(counts)] or ["0"]
    pattern = re.compile(re.escape(f"{key}/".lstrip("/")) + "[./]".join(steps))
    for name, number in archive.numbers().items():
        if match := pattern.fullmatch(name):
            position = tuple(map(int, match.groups()))
            if all(at < count for at, count in zip(position, counts, strict=True)):
                yield position, archive.member(number)


def _chunks_in_shard(
    path: str, shard: Shape, member: Member, sharding: tuple[Shape, bool, bool, bool], counts: Shape
) -> NDArray[np.uint64]:
    inner, is_at_start, is_big_endian, has_checksum = sharding
    entries = 16 * math.prod(inner)
    size, damaged = entries + 4 * has_checksum, f"the index of the shard at {shard} is damaged"
    if size > member.bytes:
        raise bad_file(path, damaged)
    with filesystem.open(path) as file:
        start = archives.data_offset(file, member.offset)
        file.seek(start if is_at_start else start + member.bytes - size)
        index = file.read(size)
    if has_checksum and _core.crc32c(index[:entries]).to_bytes(4, "little") != index[entries:]:
        raise bad_file(path, damaged)
    offsets, sizes = (
        np.frombuffer(index[:entries], ">u8" if is_big_endian else "<u8").reshape(-1, 2).T
    )
    corner = np.multiply(shard, inner)[:, None]
    positions = np.indices(inner).reshape(len(inner), -1) + corner
    kept = (offsets != _UNWRITTEN) & (positions < np.array(counts)[:, None]).all(axis=0)
    offsets, sizes = offsets[kept], sizes[kept]
    if ((offsets > member.bytes) | (sizes > member.bytes - offsets)).any():
        raise bad_file(path, damaged)
    numbers = _number(tuple(positions[:, kept]), counts).astype(np.uint64)
    return np.stack([numbers, offsets + np.uint64(start), sizes, 0 * sizes], axis=1)
