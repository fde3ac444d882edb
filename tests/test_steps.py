import copy
import pickle

import h5py
import numpy as np
import pytest
import torch
import zarr
from gpus import check_like_cpu
from helpers import MEAN, STD, assert_same, encode, flat, index_loader, picture
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader
from writers import assert_equal, batches, flip_byte, read_all, write_hdf5, write_hdf5_blobs

from turboloader import (
    HDF5,
    Array,
    Arrays,
    DataError,
    Image,
    Index,
    Loader,
    Mask,
    Padding,
    Stack,
    Steps,
    Zarr,
)
from turboloader import transforms as T

ROWS = np.arange(12 * 3).reshape(12, 3)
SPANS = [[0, 5], [5, 7], [7, 12]]


def rows_read(spans, margin, at):
    """For each sample, the rows that "edge" reads, and which offsets are beyond the episode."""
    rows, outside = [], []
    for start, stop in spans:
        for t in range(start + margin[0], stop - margin[1]):
            wanted = t + np.asarray(at)
            rows.append(np.clip(wanted, start, stop - 1))
            outside.append(rows[-1] != wanted)
    return np.array(rows), np.array(outside)


def write_episodes(folder, storage, values, lengths, chunks):
    ends = np.cumsum(lengths)
    if storage == "memory":
        return Arrays(x=values), np.stack([ends - lengths, ends], 1)
    if storage == "groups":
        with h5py.File(folder / "a.h5", "w") as file:
            for number, part in enumerate(np.split(values, ends[:-1])):
                file[f"demo_{number}/x"] = part
        return HDF5(folder / "a.h5", groups="demo_*"), None
    store = zarr.open_group(folder / "a.zarr")
    store.create_array("x", data=values, chunks=chunks)
    store.create_array("meta/ends", data=ends)
    return Zarr(folder / "a.zarr"), "meta/ends"


offsets = st.integers(-5, 5)


@pytest.mark.filterwarnings("ignore:each compressed chunk")
@settings(max_examples=150)
@given(
    lengths=st.lists(st.integers(0, 9), min_size=1, max_size=12),
    margin=st.tuples(st.integers(0, 3), st.integers(0, 3)),
    at=offsets | st.lists(offsets, min_size=1, max_size=6),
    pad=st.sampled_from(["edge", -7, None]),
    storage=st.sampled_from(["memory", "groups", "zarr"]),
    chunks=st.tuples(st.integers(1, 7), st.integers(1, 4), st.integers(1, 3)),
    shuffle=st.sampled_from([False, True, "chunks"]),
)
def test_steps_equal_a_model_in_numpy(
    tmp_path_factory, lengths, margin, at, pad, storage, chunks, shuffle
):
    if pad is None:
        margin = (max(margin[0], -np.min(at)), max(margin[1], np.max(at)))
    assume(max(lengths) > sum(margin))
    values = np.arange(sum(lengths) * 12, dtype="i2").reshape(-1, 4, 3)
    source, episodes = write_episodes(
        tmp_path_factory.mktemp("e"), storage, values, lengths, chunks
    )
    fields = [Array("x", at=at, pad=pad), Padding(at), "x", Index()]
    steps = Steps(source, episodes, margin, fields=fields)

    spans = list(zip(np.cumsum(lengths) - lengths, np.cumsum(lengths), strict=True))
    rows, outside = rows_read(spans, margin, at)
    expected = values[rows]
    if pad == -7:
        expected[outside] = pad
    found = batches(steps, 5, shuffle=shuffle, num_workers=2)
    series, flags, own, order = map(np.concatenate, zip(*found, strict=True))
    assert sorted(order) == list(range(len(rows)))
    assert_equal(series, expected[order])
    assert_equal(flags, outside[order])
    assert_equal(own, values[rows_read(spans, margin, 0)[0]][order])
    assert_equal(steps[-1][0], expected[-1])


def test_spans_may_leave_gaps_overlap_and_cross_files(tmp_path):
    paths = [write_hdf5(tmp_path / f"{n}.h5", x=part) for n, part in enumerate(np.split(ROWS, 2))]
    spans = [[8, 11], [4, 9], [0, 2]]
    steps = Steps(HDF5(paths), spans, fields=Array("x", at=[1, 0], pad="edge"))
    assert_equal(read_all(steps), ROWS[rows_read(spans, (0, 0), [1, 0])[0]])


def test_each_file_has_its_own_ends(tmp_path):
    for name, rows, ends in [("a", ROWS[:7], [5, 7]), ("b", ROWS[7:], [5])]:
        write_hdf5(tmp_path / f"{name}.h5", x=rows, ends=ends)
    steps = Steps(HDF5(tmp_path / "*.h5"), "ends", fields=Array("x", at=[-1], pad="edge"))
    assert_equal(read_all(steps), ROWS[rows_read(SPANS, (0, 0), [-1])[0]])
    assert_same(Steps(HDF5(tmp_path / "*.h5"), "ends")[6], {"x": ROWS[6]})


def test_a_subset_of_the_source_confines_what_is_read_and_one_of_the_steps_does_not():
    rows, field = Arrays(x=np.arange(10)), Array("x", at=[0, 2], pad=-1)
    confined = Steps(rows.subset(range(2, 5)), fields=field)
    assert read_all(confined).tolist() == [[2, 4], [3, -1], [4, -1]]
    chosen = Steps(rows, fields=field).subset(range(2, 5))
    assert read_all(chosen).tolist() == [[2, 4], [3, 5], [4, 6]]


def test_episodes_that_the_margin_leaves_empty_are_counted():
    steps = Steps(Arrays(x=ROWS), SPANS, (1, 1))
    assert repr(steps) == "<Steps: 6 samples from 3 episodes, of which 1 have none>"


def test_only_the_named_rows_are_read(tmp_path):
    zarr.create_array(tmp_path / "x", data=ROWS, chunks=(1, 3))
    for row in range(1, 12, 2):
        (tmp_path / f"x/c/{row}/0").write_bytes(b"damaged")
    steps = Steps(Zarr(tmp_path / "x"), margin=(2, 2), fields=Array("x", at=[-2, 2]))
    assert_equal(read_all(steps.subset([0, 2, 4])), ROWS[[[0, 4], [2, 6], [4, 8]]])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_bad_row_spoils_each_sample_that_reads_it(tmp_path, workers):
    path = write_hdf5(tmp_path / "a.h5", {"chunks": (1, 3), "fletcher32": True}, x=ROWS)
    with h5py.File(path) as file:
        offset = file["x"].id.get_chunk_info(6).byte_offset
    flip_byte(path, offset)
    steps = Steps(HDF5(path), fields=[Array("x", at=[-1, 0, 3], pad=0), Index()])
    with pytest.raises(DataError, match=r"a\.h5.*row 6"):
        steps[3]
    loader = Loader(steps, 4, on_error="skip", num_workers=workers)
    with pytest.warns(UserWarning, match="row 6"):
        kept = flat(indices for _, indices in loader)
    assert kept == sorted(set(range(12)) - {3, 6, 7})
    assert all("row 6" in str(error) for error in loader.errors)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: Steps(x, fields=Array("x", at=[-1, 3])), r"'x' reaches.*margin=\(1, 3\)"),
        (lambda x: Steps(x, None, (2, 0), fields=Array("x", at=1)), r"margin=\(2, 1\)"),
        (lambda x: Steps(x, margin=(6, 6)), "no steps.*has 12 rows"),
        (lambda x: Steps(x, margin=(1, 2, 3)), "margin is the rows"),
        (lambda x: Steps(x, [[0, 13]]), "episode 0 is .* no span of 12 rows"),
        (lambda x: Steps(x, [[0, 3], [5, 4]]), "episode 1 is"),
        (lambda x: Steps(x, [5, 12]), r"shape \(episodes, 2\)"),
        (lambda x: Steps(x.subset([0, 2])), "range of rows"),
        (lambda x: Loader(x, fields=Array("x", at=0)), "Steps"),
        (lambda x: Loader(x, fields=Padding([0])), "Steps"),
        (lambda x: Array("x", at=[]), "at least one offset"),
        (lambda x: Array("x", pad="edge"), "has at="),
        (lambda x: Array("x", at=1, pad="wrap"), "'wrap'"),
        (lambda x: Steps(x, fields=Array("x", at=1, pad=0.5)), "0.5"),
    ],
)
def test_mistakes_are_refused_at_open(make, message):
    with pytest.raises(ValueError, match=message):
        make(Arrays(x=ROWS))


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        ([7, 5, 12], "end 1 is 5, after 7"),
        ([5, 13], "12 rows.*end 1 is 13"),
        ([1.5], "float64"),
        ([0, 5], "starts"),
    ],
)
def test_wrong_ends_are_refused_by_name(tmp_path, ends, message):
    source = HDF5(write_hdf5(tmp_path / "a.h5", x=ROWS, ends=ends))
    with pytest.raises(DataError, match=rf"a\.h5.*'ends'.*{message}"):
        Steps(source, "ends")


def test_steps_can_be_pickled_joined_and_read_by_torch():
    steps = Steps(Arrays(x=ROWS), SPANS, fields={"x": Array("x", at=[0, 1], pad="edge")})
    expected = list(Loader(steps, 4))
    for twin in (pickle.loads(pickle.dumps(steps)), copy.deepcopy(steps)):
        assert_same(list(Loader(twin, 4)), expected)
    assert_same(list(DataLoader(steps, 4)), expected)
    assert_same(list(Loader(ConcatDataset([steps, steps]), 4)), expected * 2)


def test_a_state_resumes_only_with_the_same_episodes():
    def make(spans):
        return index_loader(Steps(Arrays(x=ROWS), spans), shuffle=True, seed=1)

    loader, resumed = make(SPANS), make(SPANS)
    next(running := iter(loader))
    resumed.load_state_dict(state := loader.state_dict())
    assert flat(resumed) == flat(running)
    with pytest.raises(ValueError, match="dataset"):
        make([[0, 6], [6, 12]]).load_state_dict(state)


@pytest.fixture(params=["pixels", "PNG", "JPEG"])
def camera(request, tmp_path):
    """Gives a source of frames and masks, and its pixels."""
    frames = [picture((56, 40), seed) for seed in range(12)]
    path = write_hdf5(tmp_path / "a.h5", mask=np.array(frames)[..., 0] // 100)
    if request.param == "pixels":
        with h5py.File(path, "a") as file:
            file["image"] = np.array(frames)
    else:
        write_hdf5_blobs(path, [encode(frame, request.param) for frame in frames])
    return HDF5(path), read_all(HDF5(path), fields=Image("image"))


@pytest.mark.parametrize("pad", ["edge", 0, 255])
def test_frames_come_with_time_first(camera, pad):
    source, pixels = camera
    steps = Steps(source, SPANS, fields=Image("image", at=[-2, 0, 1], pad=pad))
    rows, outside = rows_read(SPANS, (0, 0), [-2, 0, 1])
    expected = pixels[rows]
    if pad != "edge":
        expected[outside] = pad
    assert expected.shape == (12, 3, 3, 40, 56)
    assert_equal(read_all(steps), expected)
    assert_equal(read_all(steps, transform=T.ToTensor()), expected / np.float32(255))


AUGMENT = (
    T.RandomResizedCrop(24)
    | T.RandomHorizontalFlip()
    | T.ColorJitter(0.4, 0.4, 0.4, 0.1)
    | T.ToTensor()
    | T.Normalize(MEAN, STD)
)


@pytest.mark.parametrize("recipe", [T.RandomCrop(32), AUGMENT, T.RandomRotation(40)], ids=repr)
def test_each_frame_is_what_it_would_be_alone(camera, recipe):
    def read(at):
        fields = [Image("image", at=at, pad="edge"), Mask("mask", at=at, pad="edge")]
        found = batches(Steps(camera[0], SPANS, fields=fields), transform=recipe, seed=4)
        return list(map(np.concatenate, zip(*found, strict=True)))

    series = read([-1, 0, 2])
    for place, offset in enumerate([-1, 0, 2]):
        assert_same([each[:, place] for each in series], read(offset))


def test_cameras_share_their_draws_under_one_transform_but_not_under_a_dict(camera):
    fields = dict.fromkeys("ab", Image("image", at=[0, 1], pad="edge"))
    steps, crop = Steps(camera[0], fields=fields), T.RandomCrop(16)
    [shared] = batches(steps, 12, transform=crop)
    [own] = batches(steps, 12, transform={"a": crop, "b": crop})
    assert_equal(shared["a"], shared["b"])
    assert not np.array_equal(own["a"], own["b"])


@pytest.mark.parametrize("pad", ["edge", 9])
def test_frames_are_the_same_on_a_gpu(camera, any_gpu, pad):
    fields = [Image("image", at=[-1, 0], pad=pad), Mask("mask", at=[-1, 0], pad=pad), Padding(-1)]
    check_like_cpu(Steps(camera[0], SPANS, fields=fields), 5, shuffle=True, transform=AUGMENT)


def test_a_bad_frame_is_named(tmp_path):
    blobs = [encode(picture(), "PNG")] * 4
    blobs[2] = b"no image"
    path = write_hdf5_blobs(tmp_path / "a.h5", blobs)
    steps = Steps(HDF5(path), fields=Image("image", at=[0, 1], pad="edge"))
    assert_equal(np.asarray(steps[0][1]), picture())
    with pytest.raises(DataError, match=r"a\.h5.*row 2"):
        batches(steps.subset([1]))
    with pytest.raises(DataError, match=r"in \S+a\.h5, row 2"):
        batches(ConcatDataset([steps.subset([0]), steps.subset([1])]))


def test_robot_episodes_equal_a_dataset_written_by_hand(tmp_path):
    rng, expected = np.random.default_rng(0), []
    with h5py.File(tmp_path / "robot.h5", "w") as file:
        for number in range(11):
            count = 3 + number % 4 * 5
            episode = file.create_group(f"data/demo_{number}")
            actions = episode["actions"] = rng.normal(size=(count, 7))
            position = episode["obs/position"] = rng.normal(size=(count, 3))
            grip = episode["obs/grip"] = rng.normal(size=count)
            view = episode["obs/view"] = rng.integers(0, 256, (count, 10, 12, 3), "u1")
            for t in range(count):
                seen, planned = [max(t - 1, 0), t], np.arange(t, t + 8)
                sample = {
                    "view": torch.from_numpy(view[seen, 1:9, 2:10]).permute(0, 3, 1, 2) / 255,
                    "state": np.c_[position, grip][seen].astype("f4"),
                    "actions": actions.take(planned, 0, mode="clip").astype("f4"),
                    "is_pad": planned >= count,
                }
                expected.append(sample)
        file["mask/train"] = np.array([b"demo_0"])
    fields = {
        "view": Image("obs/view", at=[-1, 0], pad="edge"),
        "state": Stack(["obs/position", "obs/grip"], at=[-1, 0], pad="edge", dtype="f4"),
        "actions": Array("actions", "f4", at=range(8), pad="edge"),
        "is_pad": Padding(range(8)),
    }
    steps = Steps(HDF5(tmp_path / "robot.h5", groups="data/demo_*"), fields=fields)
    loader = Loader(steps, 16, transform=T.CenterCrop(8) | T.ToTensor())
    assert_same(list(loader), list(DataLoader(expected, 16)))


def test_a_target_is_transformed_as_its_input_is():
    fields = [Array("x", at=[-1, 0]), "other", Array("x", at=1)]
    steps = Steps(Arrays(x=np.ones((3, 2)), other=np.ones((3, 2))), margin=(1, 1), fields=fields)
    [batch] = batches(steps, transform=T.Normalize([10, 10], [1, 1]))
    assert [each.mean() for each in batch] == [-9, 1, -9]


def test_the_loader_may_choose_the_fields_among_arrays_of_unequal_length(tmp_path):
    steps = Steps(HDF5(write_hdf5(tmp_path / "a.h5", x=ROWS, ends=[5, 12], other=[1])), "ends")
    assert_equal(read_all(steps, fields="x"), ROWS)
    with pytest.raises(ValueError, match="same length"):
        Loader(steps)


def test_an_episode_does_not_cross_files_that_are_out_of_order(tmp_path):
    paths = [write_hdf5(tmp_path / f"{month}.h5", x=[month]) for month in (1, 2, 10)]
    with pytest.raises(ValueError, match="10 before 2"):
        Steps(HDF5(tmp_path), [[0, 3]])
    assert read_all(Steps(HDF5(paths), [[0, 3]], fields="x")).tolist() == [1, 2, 10]
