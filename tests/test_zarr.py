import json
import shutil
import zipfile

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import DTYPES, assert_equal, batches, flip_byte, random_array, read_all
from zarr import codecs

import turboloader
from turboloader import DataError, Loader, Zarr

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
falls_back = pytest.mark.filterwarnings("ignore:some samples have no native decoder")
shapes = st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple)


def fill_in_part(data, stored):
    array = random_array(stored.shape, stored.dtype)
    where = tuple(slice(data.draw(st.integers(0, 2 * extent))) for extent in stored.shape)
    stored[where] = array[where]
    return stored[...]


@settings(max_examples=120)
@given(st.data())
def test_version_2_reads_natively_as_zarr_does(tmp_path_factory, data):
    shape, dtype = data.draw(shapes), np.dtype(data.draw(st.sampled_from(DTYPES)))
    compressors = [
        numcodecs.Zlib(),
        numcodecs.GZip(),
        numcodecs.Zstd(),
        numcodecs.LZ4(),
        numcodecs.Blosc(),
    ]
    filters = [[numcodecs.Shuffle(dtype.itemsize)], [numcodecs.CRC32C()], None]
    path = tmp_path_factory.mktemp("zarr")
    stored = zarr.create_array(
        path,
        shape=shape,
        dtype=dtype,
        zarr_format=2,
        chunks=tuple(data.draw(st.integers(1, extent + 1)) for extent in shape),
        order=data.draw(st.sampled_from("CF")),
        fill_value=data.draw(st.sampled_from([None, 1, np.nan if dtype.kind in "fc" else 0])),
        filters=data.draw(st.sampled_from(filters)),
        compressors=data.draw(st.sampled_from([None, *compressors])),
        chunk_key_encoding={"name": "v2", "separator": data.draw(st.sampled_from("./"))},
    )
    expected = fill_in_part(data, stored)
    assert_equal(read_all(path, num_workers=data.draw(st.sampled_from([0, 1, 3]))), expected)


@settings(max_examples=150)
@given(st.data())
def test_version_3_reads_natively_as_zarr_does(tmp_path_factory, data):
    shape = data.draw(shapes)
    dtype = np.dtype(data.draw(st.sampled_from(DTYPES))).newbyteorder("=")
    chunks = tuple(data.draw(st.integers(1, extent + 1)) for extent in shape)
    shard = tuple(side * data.draw(st.integers(1, 3)) for side in chunks)
    shards = [None, *({"shape": shard, "index_location": end} for end in ("start", "end"))]
    compressors = [
        codecs.ZstdCodec(),
        codecs.GzipCodec(),
        codecs.BloscCodec(),
        codecs.Crc32cCodec(),
    ]
    orders = st.lists(st.permutations(range(len(shape))), max_size=2)
    path = tmp_path_factory.mktemp("zarr")
    stored = zarr.create_array(
        path,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        shards=data.draw(st.sampled_from(shards)),
        fill_value=data.draw(st.sampled_from([1, -np.inf if dtype.kind in "fc" else 0])),
        filters=[codecs.TransposeCodec(order=order) for order in data.draw(orders)],
        serializer=codecs.BytesCodec(endian=data.draw(st.sampled_from(["little", "big"]))),
        compressors=data.draw(st.lists(st.sampled_from(compressors), max_size=3)),
        chunk_key_encoding={
            "name": data.draw(st.sampled_from(["default", "v2"])),
            "separator": data.draw(st.sampled_from("./")),
        },
    )
    expected = fill_in_part(data, stored)
    assert_equal(read_all(path, num_workers=data.draw(st.sampled_from([0, 1, 3]))), expected)


def sharded(path, array):
    zarr.create_array(path, data=array, chunks=(1, *array.shape[1:]), shards=array.shape)
    return path / "c/0/0"


def test_only_the_wanted_chunks_of_a_shard_are_read(tmp_path):
    shard = sharded(tmp_path, random_array((100, 4000)))
    loader = Loader(Zarr(tmp_path).subset([3, 70]), 2)
    list(loader)
    assert loader.stats()["bytes_read"] < shard.stat().st_size / 40


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda shard: flip_byte(shard, -9), "index at byte .*crc32c"),
        (lambda shard: flip_byte(shard, 0), "zstd data is corrupt"),
        (lambda shard: shard.write_bytes(b"short"), "truncated"),
        (lambda shard: shard.write_bytes(shard.read_bytes()[-164:]), "truncated, or its index"),
    ],
)
def test_a_damaged_shard_names_its_place(tmp_path, damage, cause):
    damage(sharded(tmp_path, random_array((10, 4000))))
    with pytest.raises(DataError, match=f"row 0 .*chunk 0 of .*c/0/0: .*{cause}"):
        read_all(tmp_path)


def test_a_store_that_vanishes_does_not_turn_into_fill_values(tmp_path):
    zarr.create_array(tmp_path / "a", data=np.ones(4), chunks=(2,))
    source = Zarr(tmp_path / "a")
    shutil.rmtree(tmp_path / "a")
    with pytest.raises(DataError, match="vanished"):
        source[0]
    with pytest.raises(DataError, match="has changed"):
        read_all(source)


LAYOUTS = {  # The options, and what holds rows 2 and 3.
    "flat": ({"zarr_format": 2}, "1.0"),
    "nested": ({}, "c/1/0"),
    "a whole folder": ({}, "c/1"),
    "sharded": ({"chunks": (1, 3), "shards": (2, 3)}, "c/1/0"),
    "in the fall-back": ({"zarr_format": 2, "compressors": {"id": "bz2"}}, "1.0"),
}


@falls_back
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_link_to_nothing_is_not_a_chunk_of_fill_values(tmp_path, layout):
    (options, key), path = LAYOUTS[layout], tmp_path / "a.zarr"
    zarr.create_array(path, shape=(6, 3), dtype="i4", **{"chunks": (2, 3)} | options)[:4] = 1
    target = (path / key).rename(tmp_path / "target")
    (path / key).symlink_to(target)
    assert read_all(path)[:, 0].tolist() == [1, 1, 1, 1, 0, 0]
    target.rename(tmp_path / "gone")
    with pytest.raises(DataError, match=r"a\.zarr, row 2.*link to nothing"):
        read_all(path)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("{}")])
def test_an_array_that_has_lost_its_metadata_is_not_left_out_in_silence(tmp_path, version, lose):
    zarr.save_group(str(tmp_path), x=np.ones(4), y=np.ones((4, 2)), zarr_format=version)
    lose(tmp_path / "y" / (".zarray" if version == 2 else "zarr.json"))
    with pytest.raises(DataError, match=r"'y.* has chunks, but no metadata.*fields=: x"):
        Zarr(tmp_path)
    assert len(Zarr(tmp_path, fields="x")) == 4


@pytest.mark.parametrize("compressor", ["zlib", "bz2"])
def test_old_nested_stores_do_not_declare_their_separator(tmp_path, compressor):
    array = np.arange(12).reshape(6, 2) // 4  # The first chunk is absent.
    options = {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    zarr.create_array(
        tmp_path, data=array, chunks=(2, 2), compressors={"id": compressor}, **options
    )
    metadata = json.loads((tmp_path / ".zarray").read_text())
    del metadata["dimension_separator"]
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    for n in range(30):
        (tmp_path / f"{n} notes.txt").touch()
    if compressor == "zlib":
        assert_equal(read_all(tmp_path), array)
    else:  # zarr would give nothing but fill values.
        with pytest.raises(DataError, match='add "dimension_separator"'):
            Zarr(tmp_path)


def test_stray_folders_do_not_make_a_store_nested(tmp_path):
    array = np.arange(1, 5).reshape(2, 2)
    zarr.create_array(tmp_path, data=array, chunks=(2, 2), zarr_format=2)
    metadata = json.loads((tmp_path / ".zarray").read_text())
    del metadata["dimension_separator"]
    (tmp_path / ".zarray").write_text(json.dumps(metadata))
    for year in range(1950, 2020):
        (tmp_path / str(year)).mkdir()
    assert_equal(read_all(tmp_path), array)


@falls_back
def test_each_pass_sees_the_values_that_were_written_before_it(tmp_path):
    group = zarr.open_group(tmp_path, mode="w")
    numbers, words = (group.create_array(x, shape=4, dtype=y) for x, y in [("n", "i4"), ("s", str)])
    loader = Loader(tmp_path, 4, fields=["n", "s"])
    for value in (1, 2, 0):
        numbers[:], words[:] = value, str(value)
        ((found_numbers, found_words),) = loader
        assert (found_numbers.tolist(), found_words) == ([value] * 4, [str(value)] * 4)


@falls_back
@pytest.mark.parametrize("version", [2, 3])
def test_groups_objects_and_zip_stores(tmp_path, version):
    x = random_array((12, 3))
    stores = [zarr.open_group(each, mode="w", zarr_format=version) for each in (tmp_path / "a", {})]
    for group in stores:
        for n in (10, 2):
            group.create_array(f"run{n}/x", data=x + n, chunks=(5, 2))
        assert_equal(read_all(group["run2/x"]), x + 2)
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a")
    for store in (*stores, tmp_path / "a", tmp_path / "a.zip"):
        assert_equal(
            read_all(turboloader.open(store, groups="run*")), np.concatenate([x + 2, x + 10])
        )
        assert list(batches(store)[0]) == ["run2/x", "run10/x"]
    assert_equal(read_all(tmp_path / "a/run*/x"), np.concatenate([x + 10, x + 2]))


@falls_back
@pytest.mark.parametrize("version", [2, 3])
def test_strings_fall_back(tmp_path, version):
    group = zarr.open_group(tmp_path, mode="w", zarr_format=version)
    words = [f"wörd {n}" for n in range(9)]
    group.create_array("text", shape=9, dtype=str, chunks=4)[:] = words
    group.create_array("pairs", shape=(9, 2), dtype=str, chunks=(4, 1))[:] = np.c_[words, words]
    (batch,) = batches(tmp_path, 9)
    assert batch == {"text": words, "pairs": [[word, word] for word in words]}


@falls_back
def test_other_codecs_fall_back_and_still_blame_the_chunk(tmp_path):
    array = random_array((9, 5), "i4")
    options = {"filters": [numcodecs.Delta("i4")], "compressors": numcodecs.BZ2()}
    zarr.create_array(tmp_path, data=array, chunks=(4, 2), zarr_format=2, **options)
    assert_equal(read_all(tmp_path), array)
    (tmp_path / "1.0").write_bytes(b"junk")
    with pytest.raises(DataError, match=r"row 4 .*cannot read .*\[4:8, 0:2\]"):
        read_all(tmp_path)


def test_pickled_arrays_are_refused(tmp_path):
    metadata = {"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|O", "order": "C"}
    text = json.dumps({**metadata, "filters": [{"id": "pickle"}], "compressor": None})
    (tmp_path / "x").mkdir()
    (tmp_path / "x/.zarray").write_text(text)
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr(".zarray", text)
    for path in (tmp_path / "x", tmp_path / "x.zip"):
        with pytest.raises(ValueError, match="nothing is ever unpickled"):
            turboloader.open(path)


@pytest.mark.parametrize(
    "text", ["{", "[1]", '{"shape": [1]}', '{"zarr_format": 2, "shape": [-1], "chunks": [0]}']
)
def test_broken_metadata_names_the_store(tmp_path, text):
    (tmp_path / ".zarray").write_text(text)
    with pytest.raises(ValueError, match=f"{tmp_path}.*(no JSON object|cannot be read)"):
        Zarr(tmp_path)
