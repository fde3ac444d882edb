"""Data that is damaged, mixed with strays, or changed under us never gives a wrong epoch."""

import gzip
import os
import pickle
import subprocess

import h5py
import numpy as np
import pytest
import zarr
from helpers import write, write_image
from writers import example, flip_byte, npy_bytes, read_all, tar_bytes, write_hdf5, write_tfrecord

import turboloader
from turboloader import Arrays, DataError, Loader, WebDataset, Windows, Zarr


@pytest.mark.parametrize("name", ["train-0000{}-of-00003", "a.tfrecord-0000{}-of-00003"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_damaged_shard_in_a_folder_is_not_passed_over(tmp_path, name, compress):
    for shard in range(3):
        write_tfrecord(tmp_path / name.format(shard), [example(n=shard)], compress)
    (tmp_path / "README").write_text("Three shards.")
    assert len(turboloader.open(tmp_path)) == 3
    flip_byte(tmp_path / name.format(1), 0)
    with pytest.raises(DataError, match="00001-of"):
        turboloader.open(tmp_path)


def test_a_stray_image_does_not_hide_the_shards(tmp_path):
    write_hdf5(tmp_path / "a.h5", x=np.arange(1000))
    write_image(tmp_path / "preview.jpg")
    with pytest.warns(UserWarning, match="1 image"):
        assert len(turboloader.open(tmp_path, "x")) == 1000
    write_image(tmp_path / "other.jpg")
    assert len(turboloader.open(tmp_path)) == 2


def test_a_glob_keeps_stores_that_are_folders_beside_those_that_are_files(tmp_path):
    zarr.save_group(str(tmp_path / "0.zarr"), x=np.arange(3))
    with zarr.storage.ZipStore(tmp_path / "1.zarr.zip", mode="w") as store:
        zarr.save_group(store, x=np.arange(4))
    assert len(Zarr(f"{tmp_path}/*.zarr*")) == 7


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_zeros_in_the_place_of_members_are_an_error(tmp_path, compress):
    whole, path = tar_bytes([(f"{n}.txt", b"a" * 900) for n in range(40)]), tmp_path / "a.tar"
    tails = [(1536 * kept, len(whole)) for kept in range(1, 40)]
    for start, end in [*tails, (3072, 6144), (9216, 12288)]:
        path.write_bytes(compress(whole[:start] + bytes(end - start) + whole[end:]))
        with pytest.raises(DataError, match=rf"a\.tar.*from byte {start} on.*ignore_zeros"):
            WebDataset(path)
    assert len(WebDataset(path, ignore_zeros=True)) == 38


@pytest.mark.parametrize("factor", [1, 7, 20, 64, 126, 2048])
def test_tars_of_other_blocking_factors_open_alone_and_joined(tmp_path, factor):
    names = [write(tmp_path / f"{n}.txt", b"a" * 900).name for n in range(25)]
    command = ["tar", "-b", str(factor), "-cf", "-", *names]
    whole = subprocess.check_output(command, cwd=tmp_path)
    for copies in (1, 2):
        assert len(WebDataset(write(tmp_path / "a.tar", whole * copies))) == 25 * copies


def replace_keeping_times(new, old):
    before = old.stat()
    assert new.stat().st_size == before.st_size
    os.replace(new, old)
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))


WRITERS = {
    "tar": lambda path, n: write(path, tar_bytes([("a.cls", b"%d" % n)])),
    "TFRecord": lambda path, n: write_tfrecord(path, [example(x=n)]),
    "HDF5": lambda path, n: write_hdf5(path, x=[n]),
    "npy": lambda path, n: write(path, npy_bytes(np.array([n]))),
}


@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_replaced_with_its_size_and_times_is_no_bad_sample(tmp_path, name, on_error):
    WRITERS[name](tmp_path / "old", 1)
    WRITERS[name](tmp_path / "new", 2)
    source = turboloader.open(tmp_path / "old")
    pickled = pickle.dumps(source)
    replace_keeping_times(tmp_path / "new", tmp_path / "old")
    for load in (
        lambda: source[0],
        lambda: pickle.loads(pickled)[0],
        lambda: list(Loader(source, on_error=on_error)),
        lambda: list(Loader(InPython(source), on_error=on_error)),
    ):
        with pytest.raises(DataError, match="old: the file has changed"):
            load()


@pytest.mark.filterwarnings("ignore:.*fall back")
def test_a_zipped_zarr_store_may_be_touched(tmp_path):
    with zarr.storage.ZipStore(path := tmp_path / "a.zarr.zip", mode="w") as store:
        zarr.save_group(store, x=np.arange(4))
    source = Zarr(path)
    os.utime(path, (1e9, 1e9))
    assert read_all(source).tolist() == [0, 1, 2, 3]


class InPython:
    def __init__(self, source):
        self.source = source

    def __len__(self):
        return len(self.source)

    def __getitem__(self, index):
        return self.source[index]


def test_records_that_move_outside_the_fingerprint_are_noticed_at_the_next_epoch(tmp_path):
    payloads = [bytes(1000)] * 1000
    loader = Loader(turboloader.TFRecord(write_tfrecord(tmp_path / "a", payloads), raw=True), 100)
    payloads[150:152] = [bytes(900), bytes(1100)]
    write_tfrecord(tmp_path / "a", payloads)
    with pytest.raises(DataError, match="has changed"):
        next(iter(loader))


@pytest.mark.filterwarnings("ignore:.*fall back")
@pytest.mark.parametrize("top", ["inner.h5", "outer.h5"])
def test_a_virtual_dataset_with_a_missing_source_is_refused(tmp_path, top):
    write_hdf5(tmp_path / "part.h5", x=[1, 2])
    for name, below in [("inner.h5", "part.h5"), ("outer.h5", "inner.h5")]:
        layout = h5py.VirtualLayout((2,), "i8")
        layout[:] = h5py.VirtualSource(below, "x", (2,))
        with h5py.File(tmp_path / name, "w") as file:
            file.create_virtual_dataset("x", layout)
            file["y"] = [3, 4]
    assert read_all(tmp_path / top, fields="x").tolist() == [1, 2]
    (tmp_path / "part.h5").unlink()
    for fields in ("x", None):
        with pytest.raises(DataError, match=r"missing 1 of its 1 sources, such as part\.h5"):
            turboloader.open(tmp_path / top, fields)
    assert read_all(tmp_path / top, fields="y").tolist() == [3, 4]


def test_a_folder_of_images_is_not_hidden_by_a_few_in_a_subfolder(tmp_path):
    for name in ("a.jpg", "b.jpg", "thumbnails/a.jpg"):
        write_image(tmp_path / name)
    with pytest.raises(ValueError, match=r"2 images of its own, and only 1 in .*thumbnails"):
        turboloader.open(tmp_path)
    assert len(turboloader.open(f"{tmp_path}/*.jpg")) == 2


@pytest.mark.parametrize("change", [{"dtype": "f4"}, {"chunks": (4, 2)}])
def test_a_zarr_array_that_is_written_anew_is_noticed(tmp_path, change):
    path, rows = tmp_path / "a.zarr", np.arange(32).reshape(8, 4)
    arguments = {"shape": (8, 4), "dtype": "i4", "chunks": (2, 4), "overwrite": True}
    array = zarr.create_array(path, **arguments)
    sources = [Zarr(path), Windows(Zarr(path), 1)]
    array[:], array.attrs["note"] = rows, "Neither of these matters."
    assert read_all(sources[0]).tolist() == rows.tolist()
    zarr.create_array(path, **arguments | change)[:] = rows
    for source in sources:
        with pytest.raises(DataError, match=r"a\.zarr.*has changed"):
            list(Loader(source))


def test_an_h5py_file_that_is_still_being_written_is_noticed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", (10,), "i8", chunks=(5,))
        dataset[:5] = 1
        early = turboloader.open(dataset)
        dataset[:5], file["unrelated"] = 2, [0]
        assert read_all(early).sum() == 10
        dataset[5:] = 7
        with pytest.raises(DataError, match="has changed"):
            read_all(early)
        late = turboloader.open(dataset)
    assert read_all(late).sum() == 45


def test_a_memory_map_whose_file_was_replaced_gives_what_is_mapped(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4))
    np.save(tmp_path / "b.npy", -np.arange(4))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    os.replace(tmp_path / "b.npy", tmp_path / "a.npy")
    assert read_all(Arrays(x=mapped).subset(slice(1, None))).tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fall back")
def test_a_zarr_array_that_falls_back_is_never_read_by_its_old_description(tmp_path):
    def write(values):
        options = {"zarr_format": 2, "compressors": {"id": "bz2"}, "overwrite": True}
        zarr.create_array(tmp_path / "a.zarr", data=values, **options)
        return Zarr(tmp_path / "a.zarr")

    old = write(np.arange(6, dtype="i4"))
    assert read_all(write(np.full(6, 2.5, "f4"))).tolist() == [2.5] * 6
    with pytest.raises(DataError, match="has changed"):
        read_all(old)


def test_a_writable_memory_map_whose_file_is_replaced_is_noticed(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4))
    np.save(tmp_path / "b.npy", np.ones(4))
    source = Arrays(x=np.load(tmp_path / "a.npy", mmap_mode="r+"))
    os.replace(tmp_path / "b.npy", tmp_path / "a.npy")
    with pytest.raises(DataError, match=r"a\.npy.*replaced"):
        read_all(source)


def test_a_shard_that_changed_while_its_source_was_pickled_is_noticed(tmp_path):
    path = write_tfrecord(tmp_path / "a", [example(n=1)])
    os.utime(path, (1e9, 1e9))
    pickled = pickle.dumps(turboloader.open(path))
    write_tfrecord(path, [example(n=2)])
    with pytest.raises(DataError, match="has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("dtype", ["<U2", ">U2"])
def test_a_string_that_is_no_unicode_is_a_bad_sample(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.array(["ab", "é€", "\U0010ffff", "cd"], dtype))
    flip_byte(tmp_path / "a.npy", -4 if dtype[0] == ">" else -1)
    with pytest.warns(UserWarning, match="sample 3.*expected text"):
        assert read_all(tmp_path / "a.npy", on_error="skip") == ["ab", "é€", "\U0010ffff"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_overwritten_while_it_is_open_is_noticed_at_the_next_epoch(tmp_path, name):
    WRITERS[name](tmp_path / "old", 1)
    WRITERS[name](tmp_path / "new", 2)
    os.utime(tmp_path / "old", (1e9, 1e9))
    source = turboloader.open(tmp_path / "old")
    source[0]
    (tmp_path / "old").write_bytes((tmp_path / "new").read_bytes())
    with pytest.raises(DataError, match="old: the file has changed"):
        next(iter(Loader(source, on_error="skip")))


@pytest.mark.parametrize("kind", ["npy", "raw", "map"])
def test_cached_images_do_not_hide_that_an_array_file_has_changed(tmp_path, kind):
    path = write(tmp_path / "a.npy", npy_bytes(np.ones((2, 8, 8, 3), "u1")))
    os.utime(path, (1e9, 1e9))
    arrays = {
        "npy": path,
        "raw": turboloader.Raw(path, ("u1", (8, 8, 3)), offset=128),
        "map": np.load(path, mmap_mode="r"),
    }
    loader = Loader(Arrays(x=arrays[kind]), 2, fields=turboloader.Image("x"), cache_bytes=2**20)
    assert [batch.unique().tolist() for batch in loader] == [[1]]
    write(path, npy_bytes(np.zeros((2, 8, 8, 3), "u1")))
    with pytest.raises(DataError, match=r"a\.npy: the file has changed"):
        next(iter(loader))


@pytest.mark.filterwarnings("ignore:.*fall ?back")
def test_the_fallback_does_not_open_a_file_that_has_been_replaced(tmp_path):
    options = {"scaleoffset": 0}
    source = turboloader.open(write_hdf5(tmp_path / "old", options, x=[1, 2]))
    os.replace(write_hdf5(tmp_path / "new", options, x=[3, 4]), tmp_path / "old")
    with pytest.raises(DataError, match="old: the file has changed"):
        source[0]


@pytest.mark.filterwarnings("ignore:.*fall back")
def test_a_virtual_dataset_that_loses_its_source_gives_no_fill_values(tmp_path):
    layout = h5py.VirtualLayout((4,), "i8")
    layout[:] = h5py.VirtualSource(write_hdf5(tmp_path / "part.h5", x=[1, 2, 3, 4]), "x", (4,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    source = turboloader.open(tmp_path / "a.h5")
    assert read_all(source).tolist() == [1, 2, 3, 4]
    (tmp_path / "part.h5").unlink()
    with pytest.raises(DataError, match=r"part\.h5"):
        read_all(source)
