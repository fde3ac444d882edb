"""Writes the first inputs of each fuzz target into the working folder, with the tests' writers.

A target's source says which bytes of options come before the file.
"""

import gzip
import itertools
import struct
import tarfile
import tempfile
import wave
import zipfile
import zlib
from pathlib import Path

import h5py
import hdf5plugin
import numcodecs
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from helpers import encode, picture, write
from writers import DTYPES, example, framed, npy_bytes, random_array, sequence_example, tar_bytes


def also_compressed(files):
    for file in files:
        yield from (file, gzip.compress(file), zlib.compress(file))
    yield gzip.compress(file[:50]) + gzip.compress(file[50:])


def protobuf(folder):
    yield example(image=b"bytes", label=3, box=[0.5, 1.5], none=None)
    yield example(ids=[-1, 2**40, *range(130)], words=[b"a", b"b"])
    yield sequence_example({"n": 1}, frames=[[1.0, 2.0], [3.0, 4.0]], words=[b"a", b"bc"])


def tfrecord(folder):
    payloads = list(protobuf(folder))
    return also_compressed(
        [framed([]), framed([b"", b"raw"]), framed(payloads), framed(payloads[:1] * 5)]
    )


def tar(folder):
    link = tarfile.TarInfo("2.txt")
    link.type, link.linkname = tarfile.SYMTYPE, "1.txt"
    plain = [("1.txt", b"one"), ("1.cls", b"1"), ("__meta__/a.txt", b""), (link, b"")]
    long_name = [("folder/" * 20 + "é.txt", b"a" * 600)]
    formats = (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)
    archives = [tar_bytes(*each) for each in itertools.product([plain, long_name], formats)]
    short = [archive.rstrip(b"\0") for archive in archives]
    return also_compressed([each + bytes(-len(each) % 512 + 1024) for each in short])


def members(folder):
    for dtype in DTYPES:
        yield npy_bytes(random_array((2, 3), dtype))
        yield npy_bytes(random_array((2, 3, 2), dtype).T)
    yield b" -12\n"
    yield from also_compressed(
        ['{"a": [1, -2.5e3, NaN, "\\u00e9\\n"], "é€": {"b": null}}'.encode()]
    )
    blocks = zlib.compressobj(wbits=31)
    yield (
        b"".join(blocks.compress(b"block" * n) + blocks.flush(zlib.Z_BLOCK) for n in range(9))
        + blocks.flush()
    )


def shard_index(folder):
    for options in range(16):
        endian = "big" if options & 2 else "little"
        checksum = [zarr.codecs.Crc32cCodec()] if options & 4 else []
        compressor = [zarr.codecs.GzipCodec()] if options & 8 else []
        sharding = zarr.codecs.ShardingCodec(
            chunk_shape=(2, 3),
            codecs=[zarr.codecs.BytesCodec(), *compressor],
            index_codecs=[zarr.codecs.BytesCodec(endian=endian), *checksum],
            index_location="start" if options & 1 else "end",
        )
        path = folder / str(options)
        array = zarr.create_array(
            path, shape=(4, 6), chunks=(4, 6), dtype="u1", serializer=sharding, compressors=None
        )
        array[:2] = 1
        yield bytes([options]) + (path / "c/0/0").read_bytes()
    yield b"0 400\n400 16\n416 584\n"


def hdf5_heap(folder):
    numbers = [np.arange(n, dtype="f4") for n in range(4)]
    for options, base, values in [(32, str, ["", "a", "é€", "text" * 9]), (8, np.float32, numbers)]:
        path = folder / f"{options}.h5"
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("x", 4, h5py.vlen_dtype(base))
            for row, value in enumerate(values):
                dataset[row] = value
            offset = dataset.id.get_offset()
        content = path.read_bytes()
        yield bytes([options]) + content[offset : offset + 64] + content


def chunk_codecs(folder):
    values = random_array(300, "i4")
    options = struct.pack("<BH", values.itemsize, values.nbytes - 1)
    filters = [
        {"compression": "lzf"},
        {"compression": "gzip"},
        {"fletcher32": True},
        hdf5plugin.LZ4(),
    ]
    with h5py.File(folder / "a.h5", "w") as file:
        for number, each in enumerate(filters):
            dataset = file.create_dataset(
                str(number), data=values, chunks=300, shuffle=True, **each
            )
            yield options + dataset.id.read_direct_chunk((0,))[1]
    for codec in (numcodecs.LZ4(), numcodecs.GZip(), numcodecs.CRC32C()):
        yield options + bytes(codec.encode(values))
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(folder / "a.zip", "w", method) as archive:
            archive.writestr("0", values.tobytes())
        yield options + (folder / "a.zip").read_bytes().partition(b"PK\1\2")[0]


def record_index(folder):
    # Enough for a compressed shard to have two spans.
    texts = [bytes([n]) * (150_000 if n < 9 else 9) for n in range(12)]
    for size, compress, suffix in [(99, bytes, ""), (None, in_blocks, ".gz")]:
        records = framed(example(text=text[:size]) for text in texts)
        archive = tar_bytes((f"{n}.txt", text[:size]) for n, text in enumerate(texts))
        for name, content in [(f"a.tfrecord{suffix}", records), (f"a.tar{suffix}", archive)]:
            write(Path("shards", name), compress(content))
    return (bytes([forged + n, 2]) + bytes(300) for forged in (0, 128) for n in range(4))


def in_blocks(content):
    return b"".join(gzip.compress(content[at : at + 2**19]) for at in range(0, len(content), 2**19))


def jpeg_decoder(folder):
    """write_jpegs adds those with rare sampling factors."""
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    for mode, options in itertools.product(
        ["L", "RGB", "CMYK"],
        [{"exif": exif}, {"xmp": b'tiff:Orientation="3"'}, {"progressive": True}],
    ):
        yield encode(picture((70, 30), mode=mode), "JPEG", **options)


def parquet(folder):
    values = [{"bytes": None if n == 4 else bytes([n % 5]) * 9 * n} for n in range(12)]
    codecs = enumerate(["none", "snappy", "gzip", "zstd"])
    for (number, codec), version, has_dictionary in itertools.product(
        codecs, ["1.0", "2.0"], [False, True]
    ):
        options = {
            "compression": codec,
            "data_page_version": version,
            "use_dictionary": has_dictionary,
        }
        pq.write_table(
            pa.table({"x": values}), folder / "a", write_batch_size=5, data_page_size=1, **options
        )
        size = pq.read_metadata(folder / "a").row_group(0).column(0).total_compressed_size
        yield bytes([number, len(values), 2]) + (folder / "a").read_bytes()[4:][:size]


def png_decoder(folder):
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]:
        yield encode(picture((20, 40)).convert("L").convert(mode), "PNG")
    for bits, colour_type, row_bytes in [(2, 0, 2), (8, 3, 8), (8, 2, 24), (16, 4, 32)]:
        rows = b"".join(bytes([y % 5]) + bytes(range(row_bytes)) for y in range(40))
        yield bytes([8, 40, bits, colour_type, 0, 4 * (colour_type == 3)]) + rows
    yield bytes([8, 8, 8, 0, 1, 0]) + bytes(64 + 15)


def jpeg_index(folder):
    return (bytes([n, n, n, 2]) + bytes(200) for n in range(16))


def polygons(folder):
    yield b"[[1, 2.5, -3, 4e1, 5.25E-2, 6.0999999999999996], [], [7, 8]]"
    yield b'[1, "2.5", 3e+400]'


def segmentation(folder):
    polygon, runs = [1, 6, 3, 4, 90, 20, 30, 70], [2, 5, 16, 20, 30, 40, 250]
    for records in (polygon, runs, [3, 7, 16, 20, *b"d0X1n"], polygon * 2 + runs):
        yield bytes([19, 15, 3, 2]) + np.array([0, 0, *records], "<i4").tobytes()


def http_reply(folder):
    yield b'206\nbytes 2-6/9\n\nW/"a"\n\nhttp://h/a?Expires=9&X-Amz-Expires=5\nabcde'
    yield b"200\n\ngzip\n\n\n\n" + gzip.compress(gzip.compress(b"abcdefgh"))
    yield b'429\n\n\n\n"a";r=0;t=9, "b";r=1\n\n<Code>ExpiredToken</Code>'


def wav(folder):
    for width in (1, 2, 3, 4):
        with wave.open(str(path := folder / "a.wav"), "wb") as file:
            file.setparams((width, width, 8000, 0, "NONE", ""))
            file.writeframes(bytes(range(144)))
        yield path.read_bytes()


if __name__ == "__main__":
    for seeds in (
        chunk_codecs,
        hdf5_heap,
        http_reply,
        jpeg_decoder,
        jpeg_index,
        members,
        parquet,
        png_decoder,
        protobuf,
        record_index,
        polygons,
        segmentation,
        shard_index,
        tar,
        tfrecord,
        wav,
    ):
        with tempfile.TemporaryDirectory() as folder:
            for number, seed in enumerate(seeds(Path(folder))):
                write(Path("inputs", seeds.__name__, f"seed-{number}"), seed)
