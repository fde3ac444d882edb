"""What must hold whatever the format."""

import gzip
import pickle

import h5py
import numpy as np
import PIL.Image
import pytest
import torch
import zarr
from helpers import TRAIN, assert_same, encode, flat, index_loader, picture, run_python, write
from writers import (
    assert_equal,
    batches,
    example,
    npy_bytes,
    random_array,
    read_all,
    write_hdf5,
    write_hdf5_blobs,
    write_tar,
    write_tfrecord,
)

import turboloader
from turboloader import Array, Arrays, Image, ImageFiles, Index, Loader
from turboloader import transforms as T


def as_hdf5(path, x, y):
    return write_hdf5(path, x=x, y=y)


def as_zarr(path, x, y):
    group = zarr.open_group(path, mode="w")
    group.create_array("x", data=x, chunks=(1, *x.shape[1:]), shards=x.shape)
    group.create_array("y", data=y)
    return path


def as_tfrecord(path, x, y):
    return write_tfrecord(path, [example(x=a, y=b) for a, b in zip(x, y, strict=True)])


def as_tar(path, x, y):
    pairs = ([(f"{n}.npy", npy_bytes(x[n])), (f"{n}.cls", b"%d" % y[n])] for n in range(len(x)))
    return write_tar(path, [member for pair in pairs for member in pair])


X, Y = random_array((200, 40)), np.arange(200) // 50


@pytest.fixture(scope="module", params=[as_hdf5, as_zarr, as_tfrecord, as_tar])
def source(request, tmp_path_factory):
    """Four shards, each of one class. Their names tell nothing of their format."""
    folder = tmp_path_factory.mktemp("shards")
    for label in range(4):
        request.param(folder / f"part-{label:02}", X[label == Y], Y[label == Y])
    fields = ["npy", "cls"] if request.param is as_tar else ["x", "y"]
    return turboloader.open(f"{folder}/part-{{00..03}}", [*fields, Index()])


def test_a_shuffle_is_global_exact_and_the_same_for_any_workers(source):
    epochs = [batches(source, 32, shuffle=True, seed=1, num_workers=n) for n in (0, 1, 5)]
    assert set(epochs[0][0][1].tolist()) == {0, 1, 2, 3}
    x, y, indices = map(np.concatenate, zip(*epochs[0], strict=True))
    assert sorted(indices) == list(range(200))
    assert_equal(x, X[indices])
    assert_equal(y, Y[indices])
    assert_same(epochs[1], epochs[0])
    assert_same(epochs[2], epochs[0])
    assert_same(batches(source, 32, shuffle="chunks", seed=1), epochs[0])


def test_subsets_pickle_locate_and_stay_native(source):
    subset = source.subset(range(20, 180)).subset([150, 3, 3, -1]).subset([0, 1, 3])
    subset = pickle.loads(pickle.dumps(subset))
    ((x, _, indices),) = batches(subset)
    assert_equal(x, X[[170, 23, 179]])
    assert indices.tolist() == [0, 1, 2]
    assert subset.locate(0) == source.locate(170)
    assert "part-03" in source.locate(170)
    with pytest.raises(IndexError):
        subset[3]


def test_a_source_works_in_torchs_loader_and_in_forked_workers(source):
    assert_equal(source[7][0], X[7])
    found = list(torch.utils.data.DataLoader(source, 64, num_workers=2))
    assert_same([tuple(batch) for batch in found], list(Loader(source, 64)))


@pytest.mark.slow
def test_5000_shards_need_few_descriptors(tmp_path):
    for n in range(5000):
        write_tfrecord(tmp_path / f"{n:04}.tfrecord", [example(x=n)])
        write_tar(tmp_path / f"{n:04}.tar", [("0.cls", b"%d" % n)])
    for n in range(600):
        write_hdf5(tmp_path / f"{n:04}.h5", x=[n])
    code = """
        import os, resource, sys
        from turboloader import Loader
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        before = len(os.listdir("/proc/self/fd"))
        for suffix, field in (("tfrecord", "x"), ("tar", "cls"), ("h5", "x")):
            loader = Loader(f"{sys.argv[1]}/*.{suffix}", 64, True, num_workers=16, fields=field,
                            output="numpy")
            values = sorted(value for batch in loader for value in batch)
            print(values == list(range(len(values))), len(values))
        print(len(os.listdir("/proc/self/fd")) - before)
    """
    assert run_python(code, tmp_path).split() == [
        "True",
        "5000",
        "True",
        "5000",
        "True",
        "600",
        "0",
    ]


def test_encoded_images_in_any_source_equal_those_in_files(tmp_path):
    blobs = [encode(picture((50 + n, 70 - n), n), ["JPEG", "PNG"][n % 2]) for n in range(9)]
    files = ImageFiles([write(tmp_path / f"{n}.jpg", blob) for n, blob in enumerate(blobs)])
    arguments = {"transform": TRAIN, "seed": 3, "shuffle": True}
    records = write_tfrecord(tmp_path / "r", [example(image=blob, y=0) for blob in blobs])
    for dataset, field in (
        (records, "image"),
        (write_tar(tmp_path / "t", [(f"{n}.jpg", blob) for n, blob in enumerate(blobs)]), "jpg"),
        (write_hdf5_blobs(tmp_path / "h", blobs), "image"),
        (write_hdf5(tmp_path / "s", image=np.array(blobs)), "image"),
    ):
        assert_equal(read_all(dataset, fields=field, **arguments), read_all(files, **arguments))
        assert_equal(turboloader.open(dataset, Image(field))[2], files[2])
    with pytest.raises(ValueError, match=r"which field holds the images.*pass fields"):
        Loader(records, transform=TRAIN)
    with pytest.raises(ValueError, match="'y' holds no images"):
        Loader(records, fields=["y", "image"], transform=TRAIN)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "f4", "f8"])
@pytest.mark.parametrize(
    ("layout", "channels"), [("HWC", 3), ("CHW", 2), ("HW", 1), ("CHW", 13), ("HWC", 7)]
)
def test_arrays_take_image_transforms(tmp_path, dtype, layout, channels):
    hwc = random_array((3, 21, 30, channels), dtype)
    stored = {"HWC": hwc, "CHW": np.moveaxis(hwc, 3, 1), "HW": hwc[..., 0]}[layout]
    pipeline = (
        T.CenterCrop((12, 17))
        | T.RandomVerticalFlip(1)
        | T.Pad(2)
        | T.Resize((9, 11))
        | T.Normalize([3], [2])
    )
    expected = np.stack([pipeline(image) for image in hwc])
    field = "x" if channels < 5 else Image("x", layout=layout)
    options = {"chunks": (2, *(min(5, n) for n in stored.shape[1:])), "compression": "gzip"}
    for dataset in (Arrays(x=stored), write_hdf5(tmp_path / "a", options, x=stored)):
        assert_equal(read_all(dataset, fields=field, transform=pipeline), expected)
    members = [(f"{n}.npy", npy_bytes(image)) for n, image in enumerate(stored)]
    found = read_all(
        write_tar(tmp_path / "t", members), fields=Image("npy", layout=layout), transform=pipeline
    )
    assert_equal(found, expected)
    if dtype != "f8":
        assert_equal(Arrays(x=stored, fields=Image("x", layout=layout))[1], hwc[1])


def test_raw_pixels_in_records_and_colour_modes(tmp_path):
    images = random_array((2, 3, 8, 9), "u1")
    path = write_tfrecord(tmp_path / "a", [example(data=image.tobytes()) for image in images])
    found = read_all(
        path, fields=Array("data", "uint8", (3, 8, 9)), transform=T.RandomHorizontalFlip(1)
    )
    assert_equal(found, images[..., ::-1])
    grey = Arrays(x=images, fields=Image("x", mode="L"))[0][..., 0]
    assert_equal(grey, np.asarray(PIL.Image.fromarray(images[0].transpose(1, 2, 0)).convert("L")))
    for shape, step in [((3, 8, 3), T.ToTensor()), ((9, 8, 9), T.CenterCrop(4))]:
        with pytest.raises(ValueError, match="layout='HWC'"):
            Loader(Arrays(x=np.zeros((1, *shape), "u1")), transform=step)


def test_an_image_and_its_target_share_a_crop_that_alone_is_read(tmp_path):
    scene = random_array((1, 1024, 1024), "u1")
    path = write_hdf5(
        tmp_path / "a", {"chunks": (1, 64, 64), "compression": "gzip"}, x=scene, y=scene
    )
    loader = Loader(path, fields=[Image("x"), Image("y")], transform=T.RandomCrop(32))
    ((x, y),) = loader
    assert torch.equal(x, y)
    assert loader.stats()["bytes_read"] < path.stat().st_size / 50


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    """100 chunks of 64 rows, with 256 KiB in each."""
    rows = np.repeat(np.arange(6400, dtype="i4")[:, None], 1024, axis=1)
    options = {"chunks": (64, 1024), "compression": "lzf"}
    return write_hdf5(tmp_path_factory.mktemp("chunked") / "a.h5", options, x=rows)


@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.parametrize("shuffle", [False, "chunks"])
def test_each_chunk_is_decoded_once_an_epoch(chunked, workers, shuffle):
    loader = Loader(chunked, 50, shuffle, num_workers=workers, fields=["x", Index()])
    assert all(torch.equal(x[:, 5].long(), indices) for x, indices in loader)
    with h5py.File(chunked) as file:
        assert loader.stats()["bytes_read"] == file["x"].id.get_storage_size()


def test_chunks_are_shuffled_and_mixed_in_a_bounded_window(chunked):
    loader = Loader(chunked, 50, "chunks", fields=["x", Index()], seed=0)
    first, second = (np.array(flat(indices for _, indices in loader)) for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(6400))
    assert first[:3].tolist() == [2966, 988, 2660]
    assert set(first[:1600] // 64) != set(second[:1600] // 64)
    assert len(set(first[:50] // 64)) > 15
    assert len(set(first[:1600] // 64)) == 25
    assert (
        flat(indices for _, indices in Loader(chunked, 7, "chunks", fields=["x", Index()], seed=0))
        == first.tolist()
    )


def test_a_scattered_subset_is_still_read_chunk_by_chunk(chunked):
    chosen = np.random.default_rng(0).permutation(6400)[:3000]
    subset = turboloader.open(chunked).subset(chosen)
    rows = read_all(subset, shuffle="chunks")[:, 0]
    assert sorted(rows) == sorted(chosen)
    assert len(set(rows[:500] // 64)) <= 25


def test_a_full_shuffle_of_chunked_rows_is_exact_and_warns_once(chunked):
    with pytest.warns(UserWarning, match="about 64 samples.*64x.*shuffle='chunks'") as caught:
        loader = Loader(chunked, 640, True, seed=5)
    rows = [flat(batch[:, 0] for batch in loader) for _ in range(2)]
    assert len(caught) == 1
    assert rows[0] == flat(index_loader(Arrays(x=np.zeros(6400)), shuffle=True, seed=5))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"CDF\1" + bytes(99), "nccopy"),
        (b"hello", "no known format"),
        (gzip.compress(b"x" * 99, mtime=0)[:-9], "truncated"),
    ],
)
def test_an_unknown_file_says_what_it_is(tmp_path, content, cause):
    with pytest.raises(ValueError, match=f"data: .*{cause}"):
        turboloader.open(write(tmp_path / "data", content))


def test_optional_packages_are_imported_only_when_needed(tmp_path):
    code = """
        import sys
        sys.modules["h5py"] = sys.modules["zarr"] = None
        import turboloader
        print(len(turboloader.open(sys.argv[1])))
        try:
            turboloader.open(sys.argv[2])
        except ModuleNotFoundError as error:
            print(error)
    """
    printed = run_python(code, as_zarr(tmp_path / "z", X, Y), as_hdf5(tmp_path / "h", X, Y))
    assert printed == "200\nreading HDF5 needs the package h5py: pip install h5py\n"
