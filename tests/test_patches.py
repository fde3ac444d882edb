import collections
import itertools
import pickle

import numpy as np
import pytest
import torch
import zarr
from helpers import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import assert_equal, batches, read_all, write_hdf5

from turboloader import HDF5, Array, DataError, Index, Loader, Mask, Patches, Zarr
from turboloader import transforms as T


def numbered(shape):
    return np.arange(1, np.prod(shape) + 1, dtype="i4").reshape(shape)


def scan(tmp_path, name="a.h5", **arrays):
    return HDF5(write_hdf5(tmp_path / name, **arrays))


def corners(patches, volume):
    return np.transpose(np.unravel_index(patches.min((1, 2)) - 1, volume.shape))


extents = st.tuples(*[st.integers(1, 9)] * 3)


@settings(max_examples=60)
@given(st.lists(extents, min_size=1, max_size=3), extents, extents)
def test_a_patch_is_a_box_of_its_volume(tmp_path_factory, shapes, shape, chunks):
    folder, volumes = tmp_path_factory.mktemp("scans"), [numbered((2, *each)) for each in shapes]
    for number, volume in enumerate(volumes):
        store = zarr.open_group(folder / f"{number}.zarr")
        store.create_array("image", data=volume, chunks=(1, *chunks))
        store.create_array("labels", data=volume[0].astype("u1"))
    fields = [Array("image", pad=0), Array("labels", pad=255), Index()]
    patches = Patches(Zarr(folder / "*.zarr"), shape, per_file=4, fields=fields)
    assert len(patches) == 4 * len(shapes)
    [batch] = batches(patches, 12, shuffle=True)
    for image, labels, index in zip(*batch, strict=True):
        volume = volumes[index // 4]
        corner = np.unravel_index(image[0][image[0] > 0].min() - 1, volume.shape[1:])
        box = volume[(..., *map(slice, corner, np.add(corner, shape)))]
        lack = np.maximum(np.subtract(shape, volume.shape[1:]), 0)
        assert_equal(image, np.pad(box, [(0, 0), *zip(lack // 2, lack - lack // 2, strict=True)]))
        assert_equal(labels, np.where(image[0], image[0].astype("u1"), 255))


def test_corners_are_uniform_and_new_in_each_epoch(tmp_path):
    volume = numbered((5, 7))
    loader = Loader(Patches(scan(tmp_path, x=volume), (3, 4), 6000, fields="x"), 6000, seed=0)
    [first], [second] = loader, loader
    counts = collections.Counter(map(tuple, corners(first.numpy(), volume).tolist()))
    assert sorted(counts) == list(itertools.product(range(3), range(4)))
    assert all(420 < count < 580 for count in counts.values())
    assert not first.equal(second)


def test_flips_and_turns_are_those_of_numpy_and_all_fields_share_them(tmp_path):
    volume = numbered((2, 3, 4, 4))
    source = scan(tmp_path, x=volume, y=volume[1].astype("f8"))
    [batch] = batches(Patches(source, (3, 4, 4), 800, flip=0, turn=(1, 2)), 800, seed=0)
    images, labels = batch["x"], batch["y"]
    assert_equal(labels, images[:, 1].astype("f8"))
    flipped = (volume, volume[:, ::-1])
    possible = {np.rot90(each, k, (2, 3)).tobytes() for each in flipped for k in range(4)}
    counts = collections.Counter(image.tobytes() for image in images)
    assert set(counts) == possible
    assert min(counts.values()) > 70

    found = read_all(Patches(source, (3, 4, 4), 200, flip=(0, -1), fields="x"), seed=0)
    possible = {np.flip(volume, axes).tobytes() for axes in [(), 1, 3, (1, 3)]}
    assert {image.tobytes() for image in found} == possible


@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_patches_are_centred_on_a_class_whatever_its_size(tmp_path, p):
    volume, labels = numbered((200, 300)), np.zeros((200, 300), "u1")
    labels[100, 150], labels[0, 280:] = 7, 2
    source = scan(tmp_path, x=volume, labels=labels)
    found = corners(
        read_all(Patches(source, (8, 5), 2000, "labels", p, fields="x"), seed=0), volume
    )
    assert (found == (96, 148)).all(1).mean() == pytest.approx(p / 2, abs=0.035)
    at_the_edge = (found[:, 0] == 0) & (found[:, 1] >= 278)
    assert at_the_edge.mean() == pytest.approx(p / 2, abs=0.035)
    assert found[:, 1].max() <= 295


def test_a_volume_with_no_class_gives_uniform_patches(tmp_path):
    source = scan(tmp_path, x=numbered((9, 9)), labels=np.zeros((9, 9), "u1"))
    found = read_all(Patches(source, (8, 8), 60, "labels", 1, fields="x"), seed=0)
    assert set(found[:, 0, 0]) == {1, 2, 10, 11}


def test_the_voxels_are_cached_and_follow_changes_but_not_the_chunks(tmp_path, cache):
    labels = (numbered((300, 200)) % 3 == 0).astype("u1")

    def read(name):
        source = Zarr(tmp_path / name)
        return read_all(Patches(source, (1, 1), 50, "labels", 1, fields="x"), seed=0)

    for name, chunks in [("a", (300, 200)), ("b", (7, 64))]:
        store = zarr.open_group(tmp_path / name)
        store.create_array("x", data=numbered(labels.shape))
        store.create_array("labels", data=labels, chunks=chunks)
    first = read("a")
    assert (first % 3 == 0).all()
    assert any(path.is_file() for path in cache.rglob("*"))
    assert_same([read("a"), read("b")], [first, first])
    store["labels"][:] = np.roll(labels, 1)
    assert (read("b") % 3 == 1).all()


def test_threads_ranks_and_resuming_change_no_patch(tmp_path):
    source = scan(tmp_path, x=numbered((20, 20, 20)))
    patches = Patches(source, (4, 4, 4), 24, flip=(0, 1, 2), turn=(0, 2), fields="x")
    expected = list(Loader(patches, 4, seed=2, num_workers=0))
    loader = Loader(pickle.loads(pickle.dumps(patches)), 4, seed=2, num_workers=3)
    assert_same(next(iter(loader)), expected[0])
    resumed = Loader(patches, 4, seed=2)
    resumed.load_state_dict(loader.state_dict())
    assert_same(list(resumed), expected[1:])
    second_rank = read_all(patches, seed=2, rank=1, world_size=2)
    assert_equal(second_rank, np.concatenate(expected)[1::2])


def test_fields_are_selected_cast_and_normalized_and_a_scan_s_label_comes_whole(tmp_path):
    volume = numbered((3, 4, 4, 4))
    fields = {"x": Array("x", "i2", select=[2, 0]), "age": "age"}
    patches = Patches(scan(tmp_path, x=volume, age=[61]), (4, 4, 4), 2, fields=fields)
    [batch] = batches(patches, transform={"x": T.Normalize([1, 2], [4, 8])})
    expected = np.float32([(volume[2] - 1) / 4, (volume[0] - 2) / 8])
    assert_same(batch, {"x": np.stack([expected] * 2), "age": np.array([[61], [61]])})


def test_only_the_chunks_under_a_patch_are_read_and_a_bad_one_is_named(tmp_path):
    zarr.create_array(tmp_path / "x", data=numbered((4, 4)), chunks=(1, 4))
    (tmp_path / "x/c/3/0").write_bytes(b"damaged")
    loader = Loader(Patches(Zarr(tmp_path / "x"), (1, 4), 80, fields="x"), 80, on_error="skip")
    with pytest.warns(UserWarning, match="c/3/0"):
        [batch] = loader
    assert set(batch[:, 0, 0].tolist()) == {1, 5, 9}


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"shape": (8, 4)}, ValueError, r"a\.h5.*too short.*Array\('x', pad=0\)"),
        ({"shape": (2, 2, 2)}, DataError, r"a\.h5.*last 3 axes"),
        ({"fields": ["x", "other"]}, DataError, r"agree.*'other': \(6, 5\)"),
        ({"around": "other"}, DataError, "agree"),
        ({"around": "absent"}, ValueError, "absent"),
        ({"shape": (2, 3), "turn": (0, 1)}, ValueError, "equal extent"),
        ({"flip": 2}, ValueError, "2 axes"),
        ({"shape": 2, "fields": Mask("x")}, ValueError, r"write Array\('x'\)"),
        ({"p": 2}, ValueError, "between 0 and 1"),
        ({"fields": Array("x", at=0)}, ValueError, "Steps"),
    ],
)
def test_mistakes_are_refused_at_open(tmp_path, arguments, error, message):
    source = scan(tmp_path, x=numbered((6, 6)), other=numbered((6, 5)))
    with pytest.raises(error, match=message):
        Patches(source, **{"shape": (2, 2), "fields": "x", **arguments})


def test_a_thin_patch_is_not_taken_for_an_image(tmp_path):
    volume = numbered((8, 8, 3)).astype("f4")
    patches = Patches(scan(tmp_path, x=volume), (8, 8, 3), fields="x")
    assert_equal(read_all(patches, transform=T.Normalize([1], [1])), volume[None] - 1)


class Wrapper(torch.utils.data.Dataset):
    def __init__(self, patches):
        self.patches = patches

    def __len__(self):
        return len(self.patches)

    def __getitem__(self, index):
        return self.patches[index]


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataset_around_patches_gets_new_ones_that_follow_the_seed(tmp_path, workers):
    source = scan(tmp_path, x=numbered((50, 50)), y=-numbered((50, 50)))
    dataset = Wrapper(Patches(source, (2, 2), 8, fields=["x", "y"]))
    loader = Loader(dataset, 8, seed=1, num_workers=workers)
    [first], [second] = loader, loader
    assert first[0].equal(-first[1])
    assert not first[0].equal(second[0])
    assert_same(list(Loader(dataset, 8, seed=1)), [first])
