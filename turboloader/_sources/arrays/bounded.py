"""Decompression up to a limit, since the fall-back's libraries make whatever a chunk says."""

import importlib
import io
import math
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util import resource_errors

COMPRESSORS = ("zlib", "gzip", "bz2", "lzma", "zstd", "lz4", "blosc")
_ZSTD_MAGIC, _ZSTD_SKIPPABLE = 0xFD2FB528, 0x184D2A50
_ZEROS = re.compile(b"\0+")

_refused: set[int] = set()  # Hashes. Every sample in a bad chunk asks for it again.


def limit_for(chunk: tuple[int, ...], item_bytes: int) -> int:
    """Of a chunk between two codecs. A filter may widen its items, or spell them out."""
    items = math.prod(chunk)
    return 2**20 + max(2 * items * item_bytes, min(32 * items, MAX_SAMPLE_BYTES))


@resource_errors.unmasked()  # zarr calls it on a thread of its own.
def decompress(name: str, options: Mapping[str, Any], limit: int, data: bytes) -> Any:
    """As numcodecs' codec of that name does, but a ValueError if that makes too much."""
    limit = max(limit, 2 * len(data))
    if not (_refused and hash((name, limit, data)) in _refused):
        if name in ("zstd", "lz4", "blosc"):
            made = _at_once(name, data, limit)
        else:
            pieces = _zlib_pieces(data) if name == "zlib" else _file_pieces(name, options, data)
            made = _gathered(pieces, limit)
        if made is not None:
            return made
        _refused.add(hash((name, limit, data)))
    raise ValueError(f"the chunk is too large: it decompresses to over {limit} bytes")


def check_item_count(data: bytes) -> bytes:
    """Values of variable length start with their number, and then each with its length."""
    if (count := _integer(data, 0, 4)) > len(data) // 4:
        raise ValueError(f"the chunk is corrupt: {len(data)} bytes cannot hold {count} values")
    return data


def _integer(data: bytes, at: int, size: int) -> int:
    return int.from_bytes(data[at : at + size], "little")


def _at_once(name: str, data: bytes, limit: int) -> Any:
    """For the codecs whose headers tell the size, and all else that decoding needs."""
    codec = importlib.import_module("numcodecs").get_codec({"id": name})
    if name == "zstd":
        fits = _most_zstd_makes(data) <= limit or not _overflows(codec, data, limit)
    else:
        size = _integer(data, 4 if name == "blosc" else 0, 4)
        fits = size <= limit
        if fits and name == "blosc":  # It writes to its three blocks even if it did not get them.
            np.empty(size + 3 * min(_integer(data, 8, 4), size) + 2**14, np.uint8)
    return codec.decode(data) if fits else None


def _overflows(codec: Any, data: bytes, limit: int) -> bool:
    try:
        codec.decode(data, np.empty(limit, np.uint8))
    except (RuntimeError, ValueError) as error:  # numcodecs also raises if room is left over.
        return "too small" in str(error)
    return False


def _most_zstd_makes(data: bytes) -> int:
    """By the headers of RFC 8878. It refuses truncated data, on which numcodecs may hang."""
    at = most = 0
    while at < len(data):
        magic = _integer(data, at, 4)
        if magic & ~15 == _ZSTD_SKIPPABLE:
            at += 8 + _integer(data, at + 4, 4)
        elif magic == _ZSTD_MAGIC:
            at, made = _zstd_frame(data, at)
            most += made
        else:
            raise ValueError(f"its zstd data is corrupt: there is no frame at byte {at}")
    if at > len(data):
        raise ValueError("its zstd data is truncated")
    return most


def _zstd_frame(data: bytes, at: int) -> tuple[int, int]:
    """Where it ends, and the most that it makes.

    That is the larger of what it states, which numcodecs may allocate, and what its blocks can
    make: where numcodecs streams, a false size is noticed only at the frame's end.
    """
    flags = _integer(data, at + 4, 1)
    is_single = flags >> 5 & 1
    at += 6 - is_single + (0, 1, 2, 4)[flags & 3]
    width = (is_single, 2, 4, 8)[flags >> 6]
    stated = _integer(data, at, width) + (256 if width == 2 else 0)
    at += width
    most, is_last = 0, False
    while not is_last:
        if at + 3 > len(data):
            raise ValueError("its zstd data is truncated")
        header = _integer(data, at, 3)
        if not header and (zeros := _ZEROS.match(data, at)):  # Empty blocks, maybe millions.
            at += (zeros.end() - at) // 3 * 3
            continue
        is_last, kind, size = bool(header & 1), header >> 1 & 3, header >> 3
        is_run, is_compressed = kind == 1, kind == 2
        at += 3 + (1 if is_run else size)
        most += 2**17 if is_compressed else size
    return at + (4 if flags & 4 else 0), max(stated, most)


def _gathered(pieces: Iterator[bytes], limit: int) -> bytearray | None:
    made = bytearray()
    for piece in pieces:
        if len(made) + len(piece) > limit:
            return None
        made += piece
    return made


def _zlib_pieces(data: bytes) -> Iterator[bytes]:
    stream, step = zlib.decompressobj(), 2**13  # A step makes at most about 8 MiB.
    for at in range(0, len(data), step):
        yield stream.decompress(data[at : at + step])
        if stream.eof:
            return
    raise ValueError("its zlib data is truncated")


def _file_pieces(name: str, options: Mapping[str, Any], data: bytes) -> Iterator[bytes]:
    """From the standard module of that name, which a Python may have been built without."""
    settings = {}
    if name == "lzma":
        settings = {"format": options.get("format", 1), "filters": options.get("filters")}
    with importlib.import_module(name).open(io.BytesIO(data), **settings) as file:
        while piece := file.read1(2**20):
            yield piece
