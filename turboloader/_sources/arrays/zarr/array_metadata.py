"""Describes a Zarr array as a `StoredArray`, from its metadata of version 2 or 3."""

import base64
import contextlib
import dataclasses
import json
import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from turboloader import _core
from turboloader._io import filesystem
from turboloader._sources.arrays import cf, fallback
from turboloader._sources.arrays.chunk_keys import ChunkKeys
from turboloader._sources.arrays.stored import (
    Codecs,
    InFallback,
    InFolder,
    Shape,
    StoredArray,
    Unfit,
    Unreadable,
    c_strides,
    variable_length,
)
from turboloader._sources.arrays.zarr.remote import remote_store
from turboloader._util import checks, tensors
from turboloader._util.errors import require

_NATIVE = ("zlib", "gzip", "zstd", "lz4", "blosc", "shuffle", "fletcher32", "crc32c")
_V3_NUMBERS = {"bool", "complex64", "complex128", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class _Codec(NamedTuple):
    name: str
    options: dict[str, Any]


def _layout_key(metadata: dict[str, Any]) -> str:
    return json.dumps({**metadata, "attributes": None}, sort_keys=True)


def opener(path: str, key: str, metadata: dict[str, Any], is_zip: bool) -> fallback.ArrayOpener:
    """Returns what opens the array for the fallback.

    The metadata is part of its identity, so an array that has been written again is never read
    through a handle that was left open on the old one.
    """
    arguments = (path, key, metadata.get("zarr_format"), _layout_key(metadata))
    return fallback.ArrayOpener(
        _reopen, arguments, (filesystem.Snapshot.of(path),) if is_zip else ()
    )


def _reopen(path: str, key: str, version: int, layout_key: str) -> Any:
    zarr = require("zarr", "this Zarr array")
    is_zarr3 = int(zarr.__version__.partition(".")[0]) >= 3
    if filesystem.is_remote(path):
        store = remote_store(zarr, path, is_zarr3)
    else:
        store = path if os.path.isdir(path) else zarr.storage.ZipStore(path, mode="r")
    if is_zarr3:
        return zarr.open_array(store, mode="r", path=key, zarr_format=version)
    if version != 2:
        raise ValueError(f"Zarr version {version} needs zarr 3: pip install --upgrade zarr")
    return zarr.open_array(store, mode="r", path=key)


def _named(entry: Any) -> _Codec:
    """Parses a codec's entry, in the form of version 3's metadata or in that of numcodecs."""
    if isinstance(entry, str):
        return _Codec(entry, {})
    if "id" in entry:
        return _Codec(entry["id"], entry)
    return _Codec(entry["name"].removeprefix("numcodecs."), entry.get("configuration") or {})


def _flattened(codecs: list[_Codec]) -> Iterator[_Codec]:
    for codec in codecs:
        yield codec
        for nested in ("codecs", "index_codecs"):
            yield from _flattened([_named(each) for each in codec.options.get(nested, [])])


def describe(
    metadata: dict[str, Any], folder: str, open_array: fallback.Opener, is_local: bool
) -> StoredArray:
    """Describes an array, or raises Unfit. The core can read it only if `is_local` is true."""
    try:
        return _describe(metadata, folder, open_array, is_local)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        raise Unreadable(
            f"has metadata that cannot be read ({type(error).__name__}: {error})"
        ) from None


def _describe(
    metadata: dict[str, Any], folder: str, open_array: fallback.Opener, is_local: bool
) -> StoredArray:
    shape = checks.extents("its shape", metadata["shape"], least=0)
    is_v2 = metadata["zarr_format"] == 2
    if is_v2:
        entries = [*(metadata.get("filters") or []), metadata.get("compressor")]
        chunks, type_name = metadata["chunks"], metadata["dtype"]
    else:
        entries = metadata["codecs"]
        chunks, type_name = (
            _named(metadata["chunk_grid"]).options["chunk_shape"],
            metadata["data_type"],
        )
    codecs = [_named(entry) for entry in entries if entry]
    names = [codec.name for codec in _flattened(codecs)]
    if any("pickle" in name for name in names):
        raise Unfit("is pickled, and nothing is ever unpickled")
    shard = next((codec.options for codec in codecs if codec.name == "sharding_indexed"), None)
    chunks = checks.extents("its chunks", chunks, least=1)
    inner = chunks if shard is None else checks.extents("its chunks", shard["chunk_shape"], 1)
    if (
        not len(shape) == len(chunks) == len(inner) <= 32
        or max(map(math.prod, (shape, chunks))) >= 2**59
    ):
        raise ValueError(f"the shape {shape} and chunks {chunks} are absurd")

    is_plain = isinstance(type_name, str) and (is_v2 or type_name in _V3_NUMBERS)
    dtype = np.dtype(type_name) if is_plain else np.dtype(object)
    visible = [name for name in names if name not in ("bytes", "transpose", "sharding_indexed")]
    if shard is not None:
        visible = visible[: len(visible) - ("crc32c" in str(shard.get("index_codecs")))]
    array = StoredArray(folder, shape, dtype, InFallback(open_array), inner, "+".join(visible))
    named = metadata.get("dimension_names") or metadata["attributes"].get("_ARRAY_DIMENSIONS")
    array = dataclasses.replace(array, dimensions=tuple(named or ()))
    keys = _keys(folder, metadata, chunks) if is_local else None
    if tensors.is_numeric(dtype):
        array = dataclasses.replace(array, attributes=_cf_attributes(metadata, dtype))
        natively = _natively_v2 if is_v2 else _natively_v3
        if keys is not None and (native := natively(array, metadata, codecs, keys)):
            return native

    if (
        is_v2
        and keys is not None
        and keys.separator != (metadata.get("dimension_separator") or ".")
    ):
        raise Unreadable('has its chunks in folders; add "dimension_separator": "/" to its .zarray')
    opened = open_array()  # What zarr cannot read is refused now, and not in some batch.
    element: Any = str if "vlen-utf8" in names else bytes if "vlen-bytes" in names else None
    if "vlen-array" in names:
        element = np.dtype(codecs[names.index("vlen-array")].options["dtype"])
    dtype = opened.dtype if element is None else variable_length(element)
    metadata_file = os.path.join(folder, ".zarray" if is_v2 else "zarr.json") if is_local else None
    return dataclasses.replace(
        array, dtype=dtype, storage=InFallback(open_array, metadata_file, keys)
    )


def _number(value: Any, dtype: np.dtype[Any]) -> Any:
    """Parses a fill value. JSON has no NaN, so metadata spells it out or gives a float's bits."""
    if isinstance(value, list):
        part = np.empty(0, dtype).real.dtype
        return complex(*(_number(each, part) for each in value))
    if isinstance(value, str) and value.startswith("0x"):
        return np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype.newbyteorder("="))
    return float(value) if isinstance(value, str) else value or 0


def _fill(metadata: dict[str, Any], dtype: np.dtype[Any]) -> bytes:
    return np.array(_number(metadata.get("fill_value"), dtype), dtype).tobytes()


def _cf_attributes(metadata: dict[str, Any], dtype: np.dtype[Any]) -> dict[str, Any]:
    given = metadata["attributes"]
    attributes = {name: given[name] for name in cf.ATTRIBUTES if name in given}
    mark = attributes.get("_FillValue")
    if isinstance(mark, str):  # In version 3, xarray writes a float as a word or as base64.
        is_word = mark in ("NaN", "Infinity", "-Infinity")
        attributes["_FillValue"] = (
            float(mark) if is_word else np.frombuffer(base64.b64decode(mark), "<f8")
        )
    # In version 2, xarray keeps it as the array's fill value. Zero there is only zarr's default.
    fill = metadata.get("fill_value")
    is_xarrays = metadata["zarr_format"] == 2 and "_ARRAY_DIMENSIONS" in given
    if (
        is_xarrays
        and fill is not None
        and (fill != 0 or {"scale_factor", "add_offset"} & set(given))
    ):
        attributes.setdefault("_FillValue", _number(fill, dtype))
    return attributes


def _byte_codecs(codecs: list[_Codec]) -> Codecs | None:
    def is_native(codec: _Codec) -> bool:
        has_it = codec.name in _NATIVE and codec.name in _core.codecs
        return has_it and codec.options.get("location", "end") in ("end", None)

    if len(codecs) > 32 or not all(map(is_native, codecs)):
        return None
    return tuple((name, int(options.get("elementsize", 4))) for name, options in codecs)


def _keys(folder: str, metadata: dict[str, Any], extents: Shape) -> ChunkKeys | None:
    """Returns how the chunks' files are named, or None if only zarr knows that."""
    if metadata["zarr_format"] == 2:
        prefix, name = "", ".zarray"
        separator = metadata.get("dimension_separator") or _guess_separator(folder, len(extents))
    else:
        encoding, name = _named(metadata["chunk_key_encoding"]), "zarr.json"
        is_known = encoding.name in ("default", "v2") and not metadata.get("storage_transformers")
        if not is_known or _named(metadata["chunk_grid"]).name != "regular":
            return None
        prefix, separator = ("c", "/") if encoding.name == "default" else ("", ".")
        separator = encoding.options.get("separator", separator)
    if separator not in (".", "/"):
        raise ValueError(f"its separator is {separator!r}")
    return ChunkKeys(folder, prefix, separator, extents, os.path.join(folder, name))


def _guess_separator(folder: str, rank: int) -> str:
    """Guesses the separator from the files, since old nested stores do not declare theirs."""
    if rank < 2:
        return "."
    if not filesystem.is_remote(folder):
        with (
            contextlib.suppress(PermissionError, NotADirectoryError),
            os.scandir(folder) as entries,
        ):
            is_nested = False
            for entry in entries:
                if re.fullmatch(rf"[0-9]+(\.[0-9]+){{{rank - 1}}}", entry.name):
                    return "."
                is_nested = is_nested or (entry.name.isdigit() and entry.is_dir())
            return "/" if is_nested else "."
    return "/" if filesystem.isdir(os.path.join(folder, "0")) else "."


def _transposed_strides(chunks: Shape, order: list[int], item_bytes: int) -> Shape:
    """Returns the strides of a chunk whose axes are stored in the given order."""
    stored = c_strides(tuple(chunks[axis] for axis in order), item_bytes)
    return tuple(stored[order.index(axis)] for axis in range(len(chunks)))


def _natively_v2(
    array: StoredArray, metadata: dict[str, Any], codecs: list[_Codec], keys: ChunkKeys
) -> StoredArray | None:
    if (chain := _byte_codecs(codecs)) is None:
        return None
    chunks = keys.extents
    order = list(range(len(chunks)))[:: -1 if metadata.get("order") == "F" else 1]
    return dataclasses.replace(
        array,
        storage=InFolder(keys, chain, None),
        strides=_transposed_strides(chunks, order, array.dtype.itemsize),
        fill=_fill(metadata, array.dtype),
    )


def _sharding(options: dict[str, Any], shard: Shape, chunks: Shape) -> Any:
    index = [_named(each) for each in options["index_codecs"]]
    sides = list(zip(shard, chunks, strict=True))
    names = [codec.name for codec in index]
    if names not in (["bytes"], ["bytes", "crc32c"]) or any(outer % side for outer, side in sides):
        return None
    counts = tuple(outer // side for outer, side in sides)
    is_big = index[0].options.get("endian") == "big"
    return counts, options.get("index_location") == "start", is_big, len(index) == 2


def _natively_v3(
    array: StoredArray, metadata: dict[str, Any], codecs: list[_Codec], keys: ChunkKeys
) -> StoredArray | None:
    chunks, sharding = array.read_chunks, None
    if [codec.name for codec in codecs] == ["sharding_indexed"]:
        if (sharding := _sharding(codecs[0].options, keys.extents, chunks)) is None:
            return None
        codecs = [_named(each) for each in codecs[0].options["codecs"]]

    order = list(range(len(chunks)))
    while codecs[0].name == "transpose":
        (_, options), *codecs = codecs
        given = options["order"]
        order = (
            order[:: -1 if given == "F" else 1]
            if given in ("C", "F")
            else [order[n] for n in given]
        )
    if codecs[0].name != "bytes" or (chain := _byte_codecs(codecs[1:])) is None:
        return None
    dtype = array.dtype.newbyteorder(">" if codecs[0].options.get("endian") == "big" else "<")
    return dataclasses.replace(
        array,
        dtype=dtype,
        storage=InFolder(keys, chain, sharding),
        strides=_transposed_strides(chunks, order, dtype.itemsize),
        fill=_fill(metadata, dtype),
    )
