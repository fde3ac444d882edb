"""Puts bounded decompressors in the place of those that an open zarr array has.

It needs zarr, and so is imported on first use.
"""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import zarr
from numcodecs.abc import Codec
from numcodecs.compat import ensure_bytes, ndarray_copy

from turboloader._sources.arrays import bounded
from turboloader._sources.arrays.stored import has_objects
from turboloader._sources.base import MAX_SAMPLE_BYTES

_Decode = Callable[[bytes], Any]


def guarded(array: Any) -> Any:
    is_unsized = has_objects(array.dtype)
    limit = (
        MAX_SAMPLE_BYTES if is_unsized else bounded.limit_for(array.chunks, array.dtype.itemsize)
    )
    if not hasattr(array, "metadata"):  # zarr 2, whose last release has no public way.
        array._filters = _v2_filters(array.filters, array.compressor, limit)
        array._compressor = None
        return array
    metadata = array.metadata
    if metadata.zarr_format == 2:
        filters = _v2_filters(metadata.filters, metadata.compressor, limit)
        metadata = dataclasses.replace(metadata, filters=filters, compressor=None)
    else:
        metadata = dataclasses.replace(metadata, codecs=_v3_codecs(metadata.codecs, limit))
    return zarr.Array(zarr.AsyncArray(metadata, array.store_path))


def _guard(
    codec: Any, name: str, options: dict[str, Any], limit: int, wrap: Callable[[_Decode], Any]
) -> list[Any]:
    """What takes its place in a list of codecs, which a read goes through backwards."""
    if name in bounded.COMPRESSORS:
        return [wrap(functools.partial(bounded.decompress, name, options, limit))]
    return [codec, wrap(bounded.check_item_count)] if name.startswith("vlen-") else [codec]


class _V2Codec(Codec):  # type: ignore[misc]
    codec_id = "bounded"

    def __init__(self, decode: _Decode) -> None:
        self._decode = decode

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(self._decode(ensure_bytes(buf)), out)

    def encode(self, buf: Any) -> Any:
        raise TypeError("the array is read-only")


def _v2_filters(filters: Iterable[Any] | None, compressor: Any, limit: int) -> list[Any] | None:
    """A compressor is just the last filter."""
    codecs = filter(None, [*(filters or ()), compressor])
    guards = (_guard(each, each.codec_id, each.get_config(), limit, _V2Codec) for each in codecs)
    return [codec for guard in guards for codec in guard] or None


@functools.cache
def _v3_codec_type() -> type:
    from zarr.abc.codec import BytesBytesCodec

    @dataclasses.dataclass(frozen=True)
    class V3Codec(BytesBytesCodec):
        function: _Decode
        is_fixed_size = False

        async def _decode_single(self, chunk: Any, spec: Any) -> Any:
            made = await asyncio.to_thread(self.function, chunk.to_bytes())
            return spec.prototype.buffer.from_bytes(made)

        def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
            raise TypeError("the array is read-only")

    return V3Codec


def _v3_codecs(codecs: Iterable[Any], limit: int) -> Iterator[Any]:
    for codec in codecs:
        entry = codec.to_dict()
        name = entry["name"].removeprefix("numcodecs.")
        if name == "sharding_indexed":
            yield dataclasses.replace(codec, codecs=tuple(_v3_codecs(codec.codecs, limit)))
            limit = max(limit, MAX_SAMPLE_BYTES)  # What follows works on a whole shard.
        else:
            yield from _guard(codec, name, entry.get("configuration", {}), limit, _v3_codec_type())
