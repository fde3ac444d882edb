import os
import pickle
import shutil

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import (
    DTYPES,
    assert_equal,
    batches,
    flip_byte,
    random_array,
    read_all,
    write_hdf5,
    write_hdf5_blobs,
)

import turboloader
from turboloader import HDF5, Array, DataError, Index, Loader

COMPRESSORS = [
    {},
    {"compression": "gzip"},
    {"compression": "lzf"},
    hdf5plugin.Zstd(),
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=64),
    hdf5plugin.Blosc("lz4"),
    hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
]
falls_back = pytest.mark.filterwarnings("ignore:some samples have no native decoder")


def has_compressed_chunk_of_full_size(dataset):
    """At an edge, such a chunk cannot be told from one that HDF5 was asked not to filter."""
    if dataset.id.get_create_plist().get_nfilters() <= dataset.shuffle:
        return False
    chunks, full_size = [], np.prod(dataset.chunks) * dataset.dtype.itemsize
    dataset.id.chunk_iter(chunks.append)
    return any(chunk.size == full_size and not chunk.filter_mask for chunk in chunks)


@settings(max_examples=250)
@given(st.data())
def test_any_layout_reads_natively_as_h5py_does(tmp_path_factory, data):
    shape = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=4).map(tuple))
    array = random_array(shape, data.draw(st.sampled_from(DTYPES)))
    options = {}
    if data.draw(st.integers(0, 5)):
        options = {
            "chunks": tuple(data.draw(st.integers(1, extent + 2)) for extent in shape),
            "maxshape": tuple(data.draw(st.sampled_from([None, 20])) for _ in shape),
            "shuffle": data.draw(st.booleans()),
            "fletcher32": data.draw(st.booleans()),
            **data.draw(st.sampled_from(COMPRESSORS)),
        }
    written = tuple(slice(data.draw(st.integers(0, extent))) for extent in shape)
    path = tmp_path_factory.mktemp("h5") / "data.h5"
    file_options = {
        "userblock_size": data.draw(st.sampled_from([0, 512, 2048])),
        "libver": data.draw(st.sampled_from(["earliest", "latest"])),
    }
    with h5py.File(path, "w", **file_options) as file:
        dataset = file.create_dataset(
            "a/b/x", shape, array.dtype, fillvalue=array.flat[0], **options
        )
        where = written if data.draw(st.booleans()) else ...
        dataset[where] = array[where]
        expected = dataset[...]
        looks_unfiltered = has_compressed_chunk_of_full_size(dataset)
    workers = data.draw(st.sampled_from([0, 1, 3]))
    may_be_mislisted = (
        None in options.get("maxshape", ())[1:] and file_options["libver"] == "latest"
    )
    if may_be_mislisted or looks_unfiltered:
        with pytest.MonkeyPatch.context() as patch:  # These may take the fallback.
            patch.setattr("turboloader._loader.loader_stats.warn", lambda message: None)
            assert_equal(read_all(path, num_workers=workers), expected)
    else:
        assert_equal(read_all(path, num_workers=workers), expected)
    assert_equal(HDF5(path)[-1], expected[-1])


def test_a_filter_that_was_skipped_for_a_chunk(tmp_path):
    array = random_array((4, 50), "i4")
    path = write_hdf5(
        tmp_path / "a.h5", {"chunks": (1, 50), "compression": "gzip", "shuffle": True}, x=array
    )
    with h5py.File(path, "a") as file:
        file["x"].id.write_direct_chunk((1, 0), array[1].tobytes(), filter_mask=3)
        shuffled = array[2].view("u1").reshape(-1, 4).T.tobytes()
        file["x"].id.write_direct_chunk((2, 0), shuffled, filter_mask=2)
    assert_equal(read_all(path), array)


def test_files_go_end_to_end_and_fields_take_their_form(tmp_path):
    x, y = random_array((30, 3)), np.arange(30)
    for number, rows in enumerate([slice(0, 7), slice(7, 7), slice(7, 30)]):
        write_hdf5(tmp_path / f"{number}.h5", x=x[rows], y=y[rows])
    (batch,) = batches(tmp_path / "*.h5", 30)
    assert list(batch) == ["x", "y"]
    assert_equal(batch["x"], x)
    ((found, labels, indices),) = batches(tmp_path, 30, shuffle=True, fields=["x", "y", Index()])
    assert_equal(found, x[indices])
    assert_equal(labels, indices)
    assert HDF5(tmp_path / "*.h5").locate(9) == f"{tmp_path / '2.h5'}, row 2"


@pytest.mark.parametrize("options", [{}, {"chunks": (4,), "compression": "gzip"}])
@pytest.mark.parametrize("user_block", [0, 1024])
def test_bytes_of_variable_length(tmp_path, options, user_block):
    blobs = [os.urandom(size) for size in (0, 1, 7, 8, 5000, 100_000, *range(300))]
    h5py.File(tmp_path / "a.h5", "w", userblock_size=user_block).close()
    path = write_hdf5_blobs(tmp_path / "a.h5", blobs, **options)
    assert [row.tobytes() for row in read_all(path, collate_fn=list)] == blobs


def test_strings_come_as_lists(tmp_path):
    words = ["", "zebra", "größe"]
    path = write_hdf5(
        tmp_path / "a.h5",
        text=np.array(words, h5py.string_dtype()),
        ascii=np.array([b"a", b"", b"bc"], h5py.string_dtype("ascii")),
        fixed=np.array([b"a", b"", b"bc"], "S4"),
        table=np.array([[b"a", b"b"]] * 3, "S2"),
    )
    (batch,) = list(Loader(path, 3))
    blobs = [b"a", b"", b"bc"]
    assert batch == {"text": words, "ascii": blobs, "fixed": blobs, "table": [[b"a", b"b"]] * 3}
    assert HDF5(path)[2] == {"text": "größe", "ascii": b"bc", "fixed": b"bc", "table": [b"a", b"b"]}


@falls_back
def test_members_of_compound_types(tmp_path):
    inner = np.dtype([("id", ">i2"), ("box", "f4", (2, 2))])
    plain = np.zeros(9, [("flag", "u1"), ("inner", inner)])
    plain["inner"]["id"], plain["inner"]["box"] = np.arange(9), random_array((9, 2, 2))
    mixed = np.array([(n, f"n{n}") for n in range(9)], [("n", "i8"), ("s", h5py.string_dtype())])
    path = write_hdf5(tmp_path / "a.h5", {"chunks": (4,), "compression": "gzip"}, t=plain, m=mixed)
    (batch,) = batches(path, 9)
    assert list(batch) == ["m/n", "m/s", "t/flag", "t/inner/id", "t/inner/box"]
    assert_equal(batch["t/inner/id"], plain["inner"]["id"])
    assert_equal(batch["t/inner/box"], plain["inner"]["box"])
    assert_equal(batch["m/n"], np.arange(9))
    assert batch["m/s"] == [f"n{n}" for n in range(9)]
    assert_equal(read_all(path, fields="t"), plain)


@pytest.mark.parametrize("options", [hdf5plugin.BZip2(), {"scaleoffset": 0}])
def test_other_filters_fall_back_once_and_leave_no_file_open(tmp_path, options):
    array = random_array((20, 9), "i4")
    path = write_hdf5(tmp_path / "a.h5", {"chunks": (3, 4), **options}, x=array)
    loader = Loader(path, 8, output="numpy")
    with pytest.warns(UserWarning, match="fall back") as caught:
        assert_equal(np.concatenate([*loader, *loader])[:20], array)
    assert (len(caught), loader.stats()["fallback_samples"]) == (1, 40)
    h5py.File(path, "w").close()


@falls_back
def test_virtual_data_sets_need_all_their_sources(tmp_path):
    array = random_array((8, 3))
    layout = h5py.VirtualLayout((8, 3), "f4")
    for n in range(2):
        write_hdf5(tmp_path / f"part{n}.h5", x=array[4 * n : 4 * n + 4])
        layout[4 * n : 4 * n + 4] = h5py.VirtualSource(f"part{n}.h5", "x", (4, 3))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert_equal(read_all(tmp_path / "all.h5"), array)
    (tmp_path / "part1.h5").unlink()
    with pytest.raises(DataError, match=r"missing 1 of its 2 sources, such as part1\.h5"):
        HDF5(tmp_path / "all.h5")


def test_groups_stand_for_files_in_natural_order(tmp_path):
    lengths = {f"data/demo_{n}": n + 1 for n in (10, 2, 1)}
    arrays = {f"{group}/obs/x": np.full(size, size) for group, size in lengths.items()}
    path = write_hdf5(tmp_path / "a.h5", **arrays, **{f"{g}/reward": n for g, n in lengths.items()})
    rows = HDF5(path, groups="data/demo_*", fields="obs/x")
    assert read_all(rows).tolist() == [2] * 2 + [3] * 3 + [11] * 11
    assert rows.locate(3) == f"{path}, /data/demo_2, row 1"

    wholes = HDF5(path, "data/demo_*", "whole", fields=[Array("obs/x", pad=-1), "reward"])
    ((padded, rewards),) = batches(wholes)
    assert padded[1].tolist() == [3] * 3 + [-1] * 8
    assert rewards.tolist() == [2, 3, 11]
    with pytest.raises(ValueError, match=r"no group matches 'demo_\*'.*has data"):
        HDF5(path, groups="demo_*")


@falls_back
def test_open_objects_are_taken_in_place_of_paths(tmp_path):
    array = random_array((9, 2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["g/x"] = array
        sources = [turboloader.open(each) for each in (file, file["g"], file["g/x"])]
        sources.append(pickle.loads(pickle.dumps(sources[-1])))
        assert_equal(read_all([file["g/x"], file["g/x"]]), np.concatenate([array, array]))
    for source in sources:
        assert_equal(read_all(source), array)
    with h5py.File("in memory", "w", driver="core", backing_store=False) as file:
        assert_equal(read_all(file.create_dataset("x", data=array)), array)


def test_links_are_followed_but_not_in_circles(tmp_path):
    write_hdf5(tmp_path / "other.h5", pad=np.zeros(99), x=np.arange(4))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["far"] = h5py.ExternalLink("other.h5", "x")
        file["g/loop"] = h5py.SoftLink("/")
    assert_equal(read_all(tmp_path / "a.h5"), np.arange(4))


def test_what_cannot_be_samples_is_refused_by_name_or_left_out(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", x=np.arange(3), scalar=1.5, null=h5py.Empty("f4"))
    with h5py.File(path, "a") as file:
        file.create_dataset("refs", data=[file["x"].ref] * 3, dtype=h5py.ref_dtype)
        file["broken"] = h5py.SoftLink("/nowhere")
    causes = {"scalar": "is a scalar", "null": "null data", "refs": "references", "broken": "link"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"'{name}' cannot give samples.*{cause}"):
            HDF5(path, fields=name)
    with pytest.raises(DataError, match=r"'broken' cannot give samples.*fields=: x"):
        HDF5(path)
    with h5py.File(path, "a") as file:
        del file["broken"]
    with pytest.warns(UserWarning, match="left out: null .* refs .* scalar"):
        assert_equal(read_all(path), np.arange(3))


def test_mistakes_are_refused_at_open(tmp_path):
    a = write_hdf5(tmp_path / "a.h5", images=np.zeros(3, "f4"), y=np.zeros(4))
    with pytest.raises(ValueError, match=r"'image'.*did you mean 'images'.*there are images, y"):
        Loader(a, fields="image")
    with pytest.raises(ValueError, match="same length, but images has 3, y has 4"):
        Loader(a)
    b = write_hdf5(tmp_path / "b.h5", images=np.zeros(3, "i4"))
    with pytest.raises(DataError, match=r"b\.h5: 'images' is int32 .*a\.h5 it is float32"):
        Loader([a, b], fields="images")
    with pytest.raises(ValueError, match=r"no field is named 'y' in .*b\.h5"):
        Loader([a, b], fields="y")
    os.truncate(a, 1500)
    with pytest.raises(DataError, match=r"a\.h5: .*truncated"):
        Loader(a)


@pytest.mark.parametrize("options", [*COMPRESSORS[1:4], {"fletcher32": True}, *COMPRESSORS[4:]])
def test_a_corrupt_chunk_names_its_place_and_spares_the_rest(tmp_path, options):
    array = np.arange(6000).reshape(6, 1000) % 7
    path = write_hdf5(tmp_path / "a.h5", {"chunks": (2, 1000), **options}, x=array)
    with h5py.File(path) as file:
        chunk = file["x"].id.get_chunk_info(1)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"\xff" * 20)
    place = rf"a\.h5, row 2 \(sample 2, field 'x'\): chunk \(1, 0\) at byte {chunk.byte_offset}"
    with pytest.raises(DataError, match=place):
        read_all(path)
    with pytest.warns(UserWarning, match="skipped"):
        assert_equal(read_all(path, on_error="skip"), array[[0, 1, 4, 5]])


def test_a_corrupt_heap_is_a_data_error(tmp_path):
    path = write_hdf5_blobs(tmp_path / "a.h5", [b"abc"])
    heap = path.read_bytes().index(b"GCOL")
    for offset, cause in ((0, "signature"), (14, "past the end"), (24, "no object 1")):
        damaged = shutil.copy(path, tmp_path / f"{offset}.h5")
        flip_byte(damaged, heap + offset)
        with pytest.raises(DataError, match=f"heap at byte {heap}.*{cause}"):
            read_all(damaged)


def test_large_samples_and_chunks_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("wide", (2, 10**6, 10**6), "f8", chunks=(1, 10, 10))
        file.create_dataset("deep", data=np.zeros(5000), chunks=(5000,), compression="gzip")
    with pytest.raises(DataError, match="sample is too large, at 8000000000000 bytes"):
        read_all(tmp_path / "a.h5", fields="wide")
    with pytest.raises(DataError, match="chunk is too large, at 40000 bytes"):
        read_all(tmp_path / "a.h5", fields="deep", max_sample_bytes=10_000)


def test_a_rewritten_file_is_never_read_by_its_old_index(tmp_path, cache):
    options = {"chunks": (1, 4), "compression": "gzip"}
    source = HDF5(write_hdf5(tmp_path / "a.h5", options, x=random_array((1200, 4))))
    assert len(list((cache / "indexes").iterdir())) == 1
    array = random_array((1200, 4), seed=1)
    write_hdf5(tmp_path / "a.h5", options, x=array)
    with pytest.raises(DataError, match="has changed since"):
        read_all(source)
    assert_equal(read_all(tmp_path / "a.h5", 500), array)


def test_offsets_past_4_gib(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:  # It is sparse.
        file.create_dataset("x", (5 * 2**20, 1024), "u1")[-1] = 7
        file.create_dataset("y", (5 * 2**20,), "i4", chunks=(1000,), compression="gzip")[-1] = 9
    x, y = HDF5(tmp_path / "a.h5", fields=["x", "y"])[-1]
    assert (x.tolist(), y) == ([7] * 1024, 9)
