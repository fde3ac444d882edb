"""A path stands for the samples that its user means, or is refused by name."""

import glob
import gzip
import re

import numpy as np
import pytest
import zarr
from helpers import write, write_image
from torchvision import datasets
from torchvision.transforms import v2
from writers import example, read_all, write_hdf5, write_tar, write_tfrecord

import turboloader
from turboloader import (
    HDF5,
    Arrays,
    DataError,
    ImageFolder,
    Loader,
    TFRecord,
    WebDataset,
    Windows,
    Zarr,
)


def write_npy(path, rows):
    np.save(path, rows)


# A suffix, a writer, the source, and the name of the field.
FORMATS = {
    "HDF5": (".h5", lambda at, x: write_hdf5(at, x=x), HDF5, "x"),
    "Zarr": (".zarr", lambda at, x: zarr.save_group(str(at), x=x), Zarr, "x"),
    "npy": (".npy", write_npy, lambda at, fields: Arrays(data=at, fields=fields), "data"),
    "TFRecord": (
        ".tfrecord",
        lambda at, x: write_tfrecord(at, [example(x=int(n)) for n in x]),
        TFRecord,
        "x",
    ),
    "WebDataset": (
        ".tar",
        lambda at, x: write_tar(at, [(f"{n}.cls", b"%d" % n) for n in x]),
        WebDataset,
        "cls",
    ),
}


def values(source):
    return [source[index].tolist() for index in range(len(source))]


@pytest.mark.parametrize("name", FORMATS)
def test_a_source_and_open_agree_on_a_folder(name, tmp_path):
    suffix, writer, source, field = FORMATS[name]
    for n in range(3):
        writer(tmp_path / f"train-{n}{suffix}", np.arange(2) + 2 * n)
    write(tmp_path / "README.md", b"Three shards.")
    for opener in (source, turboloader.open):
        assert values(opener(tmp_path, fields=field)) == list(range(6))


@pytest.mark.parametrize("source", [HDF5, TFRecord, WebDataset])
def test_a_folder_without_the_sources_files_says_so(source, folder):
    with pytest.raises(FileNotFoundError, match=f"Expected {source.__name__} files, found none"):
        source(folder)


@pytest.mark.parametrize("version", [2, 3])
def test_bare_zarr_arrays_in_a_folder_are_the_fields_of_one_store(version, tmp_path):
    for name, rows in {"x": np.arange(3), "y": -np.arange(3)}.items():
        zarr.create_array(tmp_path / name, data=rows, zarr_format=version)
    for opener in (Zarr, turboloader.open):
        assert (len(source := opener(tmp_path)), source[2]) == (3, {"x": 2, "y": -2})


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "names",
    [
        ["train", "val"],
        ["cifar-train-00000-of-00002", "cifar-train-00001-of-00002", "cifar-test-00000-of-00001"],
        ["Training_1", "Training_2", "Validation_1"],
        ["xTrain", "xTest"],
        ["traindata", "testdata"],
        ["de-train", "en-train", "en-test"],
        ["part_0", "part_1", "test"],
    ],
)
def test_a_folder_of_several_splits_names_the_paths_to_use(name, names, tmp_path):
    suffix, writer, source, field = FORMATS[name]
    for n, each in enumerate(names):
        writer(tmp_path / f"{each}{suffix}", np.array([n]))
    for opener in (source, turboloader.open):
        with pytest.raises(ValueError, match="several splits") as raised:
            opener(tmp_path, fields=field)
        advised = re.search(r"one of them: (.*)\. To load", str(raised.value))[1].split(", ")
        found = sorted(values(opener(path, fields=field)) for path in advised)
        assert found == [list(range(len(names) - 1)), [len(names) - 1]]
    assert len(turboloader.open(tmp_path / f"*{suffix}", field)) == len(names)


@pytest.mark.parametrize(
    "names",
    [
        ["train", "val"],
        ["seg_test", "seg_train", "seg_pred"],
        ["train2017", "val2017"],
        ["img_train", "test_set"],
    ],
)
def test_folders_of_splits_are_no_classes(names, tmp_path):
    for name in names:
        write_image(tmp_path / name / "cat" / "0.png")
    for opener in (ImageFolder, turboloader.open):
        with pytest.raises(ValueError, match=f"are splits.*{tmp_path / names[1]}"):
            opener(tmp_path)
    theirs = datasets.ImageFolder(tmp_path, v2.PILToTensor())
    assert next(iter(Loader(theirs, 9)))[1].tolist() == theirs.targets


def test_classes_may_be_named_like_a_split(tmp_path):
    names = ["bullet_train", "test_tube", "train", "valley"]
    for name in names:
        write_image(tmp_path / name / "0.png")
    assert ImageFolder(tmp_path).classes == names


def test_a_file_that_is_shorter_than_a_window_is_dropped_only_on_request(tmp_path):
    for name, rows in {"a": range(4), "b": range(4, 6), "c": range(0), "d": range(6, 10)}.items():
        write_hdf5(tmp_path / f"{name}.h5", x=np.array(rows, int))
    source = HDF5(tmp_path)
    with pytest.raises(DataError, match=r"b\.h5: it has the shape \(2,\).*short='drop'"):
        Windows(source, 3)
    assert values(Windows(source, 3, short="drop")) == [[0, 1, 2], [6, 7, 8]]
    assert values(Windows(source, 5, across=True)) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert values(Windows(source.subset(range(5)), 3)) == [[0, 1, 2]]


@pytest.mark.parametrize("name", ["HDF5", "Zarr", "npy"])
def test_windows_join_listed_files_in_natural_order(name, tmp_path):
    suffix, writer, source, field = FORMATS[name]
    for month in range(1, 13):
        writer(tmp_path / f"month_{month}{suffix}", np.array([month]))
    pattern = f"{tmp_path}/*{suffix}"
    for opener in (source, turboloader.open):
        for path in (pattern, tmp_path):
            windows = Windows(opener(path, fields=field), 4, across=True)
            assert values(windows) == np.arange(1, 13).reshape(3, 4).tolist()
            assert f"month_5{suffix}" in windows.locate(1)

    as_listed = [1, 10, 11, 12, *range(2, 10)]
    assert values(turboloader.open(pattern, field)) == as_listed
    given = turboloader.open(sorted(glob.glob(pattern)), field)
    assert values(Windows(given, 12, across=True)) == [as_listed]
    with pytest.raises(ValueError, match="natural order"):
        Windows(turboloader.open(pattern, field).subset(range(8)), 4, across=True)


def test_slices_of_a_memory_map_are_samples_and_whole_maps_are_files(tmp_path):
    rows = np.arange(12)
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", rows)
    first, second = (np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "ab")
    for cuts in ([(0, 4), (4, 8)], [(0, 4), (4, 6)], [(2, 5)]):
        mapped, plain = (Arrays(x=[x[a:b] for a, b in cuts]) for x in (first, rows))
        assert values(mapped) == values(plain) == [rows[a:b].tolist() for a, b in cuts]
    assert values(Arrays(x=[first, second])) == [*rows, *rows]
    assert read_all(Arrays(x=[first.reshape(-1, 3), second.reshape(-1, 3)])).shape == (8, 3)
    with pytest.raises(ValueError, match="may be samples or files"):
        Arrays(x=[first[:4], second[:4]])


@pytest.mark.parametrize(
    ("name", "content", "known_as"),
    [
        ("scan", b"\x5c\x01\0\0" + bytes(340) + b"n+1\0", "NIfTI"),
        ("scan.NII.gz", gzip.compress(bytes(400)), "NIfTI"),
    ],
)
def test_a_format_that_we_do_not_read_is_named(name, content, known_as, tmp_path):
    path = write(tmp_path / "class" / name, content)
    for given in (path, path.parent, tmp_path):
        with pytest.raises((DataError, FileNotFoundError), match=f"the {known_as} ") as raised:
            turboloader.open(given)
        assert "Raw" not in str(raised.value)
