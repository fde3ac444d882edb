"""Arrays that h5py or zarr decodes give their values, or an error that names the place."""

import lzma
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
@pytest.mark.parametrize("width", [1, 50_000])
def test_every_compressor_gives_its_values_and_notices_a_cut(tmp_path, compressor, width):
    array = random_array((3, width), "i4")
    array[1] = 0
    chunk = write_deltas(tmp_path, array, compressor)
    assert_equal(read_all(tmp_path), array)
    if compressor.codec_id != "blosc":  # numcodecs would read past the end.
        chunk.write_bytes(chunk.read_bytes()[:-3])
        with pytest.raises(DataError, match="cannot read"):
            read_all(tmp_path)


@pytest.mark.parametrize("shards", [None, (4,)])
@pytest.mark.parametrize(
    "compressors",
    [None, codecs.GzipCodec(), codecs.BloscCodec(), [codecs.ZstdCodec(), codecs.Crc32cCodec()]],
)
def test_strings_of_version_3(tmp_path, shards, compressors):
    options = {"chunks": (2,), "shards": shards, "compressors": compressors}
    zarr.create_array(tmp_path, shape=(5,), dtype=str, **options)[:] = WORDS
    assert batches(tmp_path, 5) == [WORDS]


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
