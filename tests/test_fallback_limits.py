"""The limits on chunks that fall back refuse nothing real, and change no value."""

import lzma
import zlib
from unittest import mock

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from writers import assert_equal, batches, random_array, read_all
from zarr import codecs

import turboloader
from turboloader import DataError

pytestmark = [
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore:some samples have no native decoder"),
]

COMPRESSORS = [
    numcodecs.Zlib(),
    numcodecs.GZip(),
    numcodecs.BZ2(),
    numcodecs.LZMA(),
    numcodecs.LZMA(lzma.FORMAT_ALONE),
    numcodecs.LZMA(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 1}]),
    numcodecs.Zstd(),
    numcodecs.Zstd(checksum=True),
    numcodecs.LZ4(),
    numcodecs.Blosc(),
]
WORDS = ["", "a", "Größe", "x" * 70_000, "last"]


def write_deltas(path, array, compressor):
    options = {"filters": [numcodecs.Delta(array.dtype)], "compressors": compressor}
    zarr.create_array(path, data=array, chunks=array.shape, zarr_format=2, fill_value=1, **options)
    return path / "0.0"


@pytest.mark.parametrize("compressor", COMPRESSORS, ids=repr)
@pytest.mark.parametrize("width", [1, 100, 50_000])
def test_every_compressor_gives_its_values_and_notices_a_cut(tmp_path, compressor, width):
    array = random_array((3, width), "i4")
    array[1] = 0
    chunk = write_deltas(tmp_path, array, compressor)
    assert_equal(read_all(tmp_path), array)
    if compressor.codec_id != "blosc":  # numcodecs would read past the end.
        chunk.write_bytes(chunk.read_bytes()[:-3])
        with pytest.raises(DataError, match="cannot read"):
            read_all(tmp_path)


@pytest.mark.parametrize("compressor", [numcodecs.Zlib(), numcodecs.Zstd()], ids=repr)
def test_a_large_chunk_that_a_filter_widens_is_no_bomb(tmp_path, compressor):
    array = np.zeros((2, 2**22), "u1")
    array[1, -1] = 7
    options = {"filters": [numcodecs.AsType("f8", "u1")], "compressors": compressor}
    zarr.create_array(tmp_path, data=array, chunks=array.shape, zarr_format=2, **options)
    assert_equal(read_all(tmp_path), array)


def test_zstd_frames_may_be_many_skippable_and_of_unstated_size(tmp_path):
    chunk = write_deltas(tmp_path, np.zeros((2, 100), "u1"), numcodecs.Zstd())
    skippable = b"\x53\x2a\x4d\x18\x03\0\0\0abc"
    hundred_ones = b"\x28\xb5\x2f\xfd\0\x38\x23\x03\0\x01"
    chunk.write_bytes(hundred_ones + skippable + numcodecs.Zstd().encode(bytes([1] * 100)))
    assert_equal(read_all(tmp_path), np.arange(1, 201, dtype="u1").reshape(2, 100))


def test_a_zstd_stream_of_many_small_blocks_is_no_bomb(tmp_path):
    chunk = write_deltas(tmp_path, np.zeros((2, 500), "u1"), numcodecs.Zstd())
    ten_ones = b"\x51\x01\0"  # Compressed: a run of literals, and no sequences.
    blocks = (b"\x1c\0\0" + ten_ones) * 99 + b"\x1d\0\0" + ten_ones
    chunk.write_bytes(b"\x28\xb5\x2f\xfd\0\x38" + blocks)
    assert_equal(read_all(tmp_path), np.arange(1, 1001).astype("u1").reshape(2, 500))


@pytest.mark.parametrize("shards", [None, (4,)])
@pytest.mark.parametrize(
    "compressors",
    [None, codecs.GzipCodec(), codecs.BloscCodec(), [codecs.ZstdCodec(), codecs.Crc32cCodec()]],
)
def test_strings_of_version_3(tmp_path, shards, compressors):
    options = {"chunks": (2,), "shards": shards, "compressors": compressors}
    zarr.create_array(tmp_path, shape=(5,), dtype=str, **options)[:] = WORDS
    assert batches(tmp_path, 5) == [WORDS]


def test_hdf5_chunks_that_are_large_absent_or_stored_unfiltered(tmp_path):
    array = random_array((4, 2**17), "u2")
    array[2] = 0
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"chunks": (1, 2**17), "scaleoffset": 0, "compression": 1}
        dataset = file.create_dataset("x", array.shape, "u2", **options)
        dataset[:2] = array[:2]
        disguised = zlib.compress(bytes(2**25)).ljust(2**18, b"\0")
        array[3] = np.frombuffer(disguised, "u2")
        dataset.id.write_direct_chunk((3, 0), disguised, filter_mask=3)
    assert_equal(read_all(tmp_path / "a.h5"), array)


def test_a_bomb_is_opened_once_for_all_its_samples_and_may_be_mended(tmp_path, monkeypatch):
    array = random_array((50, 2), "i4")
    chunk = write_deltas(tmp_path, array, numcodecs.Zlib())
    sound = chunk.read_bytes()
    chunk.write_bytes(zlib.compress(bytes(2**24)))
    opened = mock.Mock(wraps=zlib.decompressobj)
    monkeypatch.setattr(zlib, "decompressobj", opened)
    source = turboloader.open(tmp_path)
    for row in range(50):
        with pytest.raises(DataError, match="too large"):
            source[row]
    assert opened.call_count == 1
    chunk.write_bytes(sound)
    assert_equal(source[7], array[7])


@pytest.mark.parametrize("library", ["zarr", "h5py"])
def test_an_open_array_of_strings_is_not_read_as_a_list_of_paths(tmp_path, monkeypatch, library):
    words = np.array(["a", "s3://b/c"] * 4, object)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if library == "zarr":
            array = zarr.create_array(tmp_path / "x", shape=words.shape, dtype=str)
            array[:] = words
        else:
            array = file.create_dataset("x", data=words, dtype=h5py.string_dtype())
        with monkeypatch.context() as patch:
            patch.setattr(type(array), "__getitem__", mock.Mock(side_effect=AssertionError))
            source = turboloader.open(array)
        assert list(source) == list(words)


def test_a_length_beyond_all_memory_is_named(tmp_path):
    record = np.dtype([("p", "f8", (2**15,))])  # 2**31 of them fit in no address space.
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", (2,), h5py.vlen_dtype(record))
        dataset[1] = np.zeros(3, record)
        second = dataset.id.get_offset() + 16
    with open(tmp_path / "a.h5", "r+b") as stored:
        stored.seek(second + 3)
        stored.write(b"\x7f")
    with pytest.raises((MemoryError, DataError), match=r"a\.h5:/x\[1:2\]"):
        turboloader.open(tmp_path / "a.h5")[1]
