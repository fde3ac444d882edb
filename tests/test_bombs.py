"""Decompression bombs and absurd headers are refused within a second, in 2 GB of address space."""

import bz2
import functools
import gzip
import json
import struct
import tarfile
import zipfile
import zlib

import h5py
import numcodecs
import numpy as np
import pytest
from helpers import encode, picture, run_python, write
from writers import example, framed, npy_bytes, record_header, tar_bytes, write_tar

pytestmark = pytest.mark.slow

BOMBS = {}
LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}


def bomb(cause):
    """The function writes it, and gives its path. `cause` is a part of the error's message."""

    def register(writer):
        BOMBS[writer.__name__] = (writer, cause)

    return register


@functools.cache
def zeros(gigabytes, wbits=31):
    """One deflate stream, with no valid checksum: nobody should get that far."""
    stream = zlib.compressobj(9, wbits=wbits)
    first, later = (stream.compress(bytes(2**24)) + stream.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    size = struct.pack("<I", gigabytes * 2**30 % 2**32)
    return first + later * (gigabytes * 64 - 1) + stream.flush()[:-4] + size


def patched(content, at, new):
    return content[:at] + new + content[at + len(new) :]


def png_chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png(side, data):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")


@bomb("too large")
def png_of_zeros(at):
    return write(at / "a.png", png(37_000, zeros(4, 15)))


@bomb("exceeds limit")
def png_within_max_sample_bytes(at):
    return write(at / "a.png", png(18_000, zeros(1, 15)))


@bomb("too large")
def jpeg_header(at):
    content = encode(picture(), "JPEG", progressive=True)
    return write(at / "a.jpg", patched(content, content.index(b"\xff\xc2") + 5, b"\xfd\0\xfd\0"))


@bomb("500 scans")
def jpeg_scans(at):
    content = encode(picture().resize((4000, 4000)), "JPEG", progressive=True, quality=1)
    last = content[content.rindex(b"\xff\xda") : -2][:40]
    return write(at / "a.jpg", content[:-2] + last * 5000 + content[-2:])


@bomb("exceeds limit")
def webp_header(at):
    content = encode(picture(), "WEBP", lossless=True)
    return write(at / "a.webp", patched(content, 21, b"\xff\xff\xff\x0f"))


@bomb("exceeds limit")
def bmp_header(at):
    size = struct.pack("<ii", 10**5, 10**5)
    return write(at / "a.bmp", patched(encode(picture(), "BMP"), 18, size))


@bomb("too large")
def sparse_image_file(at):
    with write(at / "a.jpg", encode(picture(), "JPEG")).open("ab") as file:
        file.truncate(2**34)
    return at / "a.jpg"


@bomb("truncated")
def record_length(at):
    return write(at / "a.tfrecord", record_header(2**30 - 1) + b"short")


@bomb("too large")
def compressed_record(at):
    return write(at / "a.tfrecord.gz", gzip.compress(record_header(2**33)) + zeros(8))


@bomb("neither an Example")
def protobuf_length(at):
    payloads = [example(x=1), b"\n\xff\xff\xff\xff\xff\xff\xff\x7f"]
    return write(at / "a.tfrecord", framed(payloads))


def tar_header(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("1.bin")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


@bomb("truncated")
def member_size(at):
    return write(at / "a.tar", tar_header(2**50) + bytes(1024))


@bomb("absurd")
def pax_size(at):
    return write(at / "a.tar", tar_header(2**32, tarfile.XHDTYPE) + bytes(1024))


@bomb("too large")
def compressed_member(at):
    return write(at / "a.tar.gz", gzip.compress(tar_header(2**33)) + zeros(8))


@bomb("nothing but zeros")
def compressed_padding(at):
    return write(at / "a.tar.gz", gzip.compress(tar_bytes([("1.txt", b"a")])) + zeros(8))


@bomb("too large")
def gzip_member_that_states_its_size(at):
    return write_tar(at / "a.tar", [("1.txt.gz", zeros(3))])


@bomb("too large")
def gzip_member_that_does_not(at):
    return write_tar(at / "a.tar", [("1.txt.gz", zeros(8))])


@bomb("too large")
def gzip_members_end_to_end(at):
    return write_tar(at / "a.tar", [("1.txt.gz", gzip.compress(bytes(2**24)) * 500)])


@bomb("JSON")
def nested_json(at):
    return write_tar(at / "a.tar", [("1.json", b"[" * 10**7)])


def npy_of_shape(shape):
    return npy_bytes(np.zeros(9)).replace(b"(9,), }".ljust(len(shape) + 3), shape + b", }")


@bomb("truncated")
def npy_member(at):
    return write_tar(at / "a.tar", [("1.npy", npy_of_shape(b"(999999999, 999999999)"))])


@bomb("absurd")
def npy_file(at):
    return write(at / "a.npy", npy_of_shape(b"(-5, 3)"))


@bomb("too large")
def padding(at):
    rows = [npy_bytes(np.zeros(shape, "u1")) for shape in [(1, 10**5), (10**5, 1)]]
    return write_tar(at / "padded.tar", [(f"{n}.npy", row) for n, row in enumerate(rows)])


def hdf5(at, shape, dtype="u1", chunk=None, **options):
    with h5py.File(at / "a.h5", "w") as file:
        dataset = file.create_dataset("x", shape, dtype, **options)
        if chunk is not None:
            dataset.id.write_direct_chunk((0, 0), chunk)
    return at / "a.h5"


@bomb("too large")
def hdf5_row(at):
    return hdf5(at, (4, 2**40), chunks=(1, 2**10))


@bomb("too large")
def hdf5_chunk_shape(at):
    return hdf5(
        at, (3 * 2**20, 2**10), chunk=zeros(3, 15), chunks=(3 * 2**20, 2**10), compression=1
    )


@bomb("corrupt")
def hdf5_chunk(at):
    return hdf5(at, (1, 2**22), chunk=zeros(4, 15), chunks=(1, 2**22), compression=1)


@bomb("too large")
def hdf5_chunk_shape_in_the_fallback(at):
    shape = (3 * 2**20, 2**10)
    return hdf5(at, shape, chunk=zeros(3, 15), chunks=shape, compression=1, scaleoffset=0)


@bomb("too large")
def hdf5_strings(at):
    return hdf5(at, (2, 2**30), h5py.string_dtype(), chunks=(1, 2**10))


@bomb("absurd")
def hdf5_tiny_chunks(at):
    return hdf5(at, (2, 2**29), chunks=(1, 1))


@bomb("too many paths")
def hdf5_links(at):
    with h5py.File(hdf5(at, (1, 1)), "a") as file:
        for depth in range(40):
            group = file.create_group(f"level{depth + 1}")
            group["a"] = group["b"] = file[f"level{depth}" if depth else "x"]
    return at / "a.h5"


def zarr_store(at, shape, chunks, codecs, content=b"x", **more):
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": "uint8",
        "fill_value": 0,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default"},
        "codecs": codecs,
        **more,
    }
    write(at / "a.zarr/zarr.json", json.dumps(metadata).encode())
    write(at / "a.zarr/c/0/0", content)
    return at / "a.zarr"


@bomb("absurd")
def zarr_shape(at):
    return zarr_store(at, [2**62, 2**62], [1, 1], ["bytes"])


@bomb("too large")
def zarr_chunk_shape(at):
    return zarr_store(at, [2**20, 2**20], [2**20, 2**20], ["bytes", "gzip"], zeros(1))


@bomb("corrupt")
def zarr_chunk(at):
    frames = numcodecs.Zstd().encode(bytes(2**24)) * 1000
    return zarr_store(at, [1, 2**20], [1, 2**20], ["bytes", "zstd"], frames)


@bomb("too large")
def zarr_shard_index(at):
    inner = {"chunk_shape": [1, 1], "codecs": ["bytes"], "index_codecs": ["bytes"]}
    codecs = [{"name": "sharding_indexed", "configuration": inner}]
    return zarr_store(at, [2**40, 1], [2**40, 1], codecs)


@bomb("too large")
def zarr_chunk_shape_in_the_fallback(at):
    codecs = [LITTLE_ENDIAN, {"name": "numcodecs.bz2", "configuration": {}}]
    return zarr_store(at, [2**16, 2**16], [2**16, 2**16], codecs, bz2.compress(bytes(2**24)) * 256)


@bomb("absurd")
def zipped_metadata(at):
    with (
        zipfile.ZipFile(at / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zarr.json", "w") as file,
    ):
        file.write(b" " * 2**27)
    return at / "a.zip"


# The time is the CPU's, so that a busy machine cannot fail it. Imports are left out.
ATTEMPT = """
    import resource, sys, time, warnings
    import h5py, zarr
    from turboloader import Array, DataError, Loader

    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    fields = Array("npy", pad=0) if "padded" in sys.argv[1] else None
    start = time.process_time()
    try:
        next(iter(Loader(sys.argv[1], 2, fields=fields, output="numpy", num_workers=2)))
    except DataError as error:
        print(time.process_time() - start, error)
"""


@pytest.mark.parametrize("name", BOMBS)
def test_it_is_refused(name, tmp_path):
    writer, cause = BOMBS[name]
    path = writer(tmp_path)
    seconds, message = run_python(ATTEMPT, path, env={"OPENBLAS_NUM_THREADS": "1"}).split(" ", 1)
    assert cause in message
    assert str(path) in message or name == "padding"
    assert float(seconds) < 1
