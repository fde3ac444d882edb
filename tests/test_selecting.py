"""`select=`, `Stack`, and the conversion of numbers that are no image."""

import h5py
import numpy as np
import pytest
import torch
import zarr
from gpus import check_like_cpu
from helpers import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import assert_equal, batches, random_array, read_all, write_hdf5

from turboloader import HDF5, Array, Arrays, DataError, Loader, Stack, Steps, Zarr
from turboloader import transforms as T

SHAPE = (6, 5, 7)


def index_along(extent):
    slices = st.slices(extent).filter(lambda each: range(extent)[each])
    positions = st.lists(st.integers(0, extent - 1), min_size=1, max_size=5)
    return st.integers(-extent, extent - 1) | slices | positions


def orthogonally(values, select):
    for axis, index in reversed(list(enumerate(select, 1))):
        values = values[(*[slice(None)] * axis, index)]
    return values


@settings(max_examples=200)
@given(
    select=st.tuples(*map(index_along, SHAPE)),
    axes=st.integers(1, 3),
    chunks=st.tuples(*(st.integers(1, extent) for extent in (4, *SHAPE))),
    storage=st.sampled_from(["memory", "hdf5", "contiguous", "zarr"]),
    dtype=st.sampled_from([None, "f8"]),
)
def test_a_selection_equals_numpy(tmp_path_factory, select, axes, chunks, storage, dtype):
    values, path = np.arange(4 * 210, dtype=">i2").reshape(4, *SHAPE), tmp_path_factory.mktemp("s")
    if storage == "zarr":
        zarr.create_array(path / "x", data=values, chunks=chunks)
        source = Zarr(path / "x")
    elif storage == "memory":
        source = Arrays(x=values)
    else:
        options = {"chunks": chunks, "compression": "lzf"} if storage == "hdf5" else {}
        source = HDF5(write_hdf5(path / "a.h5", options, x=values))
    expected = orthogonally(values, select[:axes]).astype(dtype or "i2")
    assert_equal(read_all(source, 3, fields=Array("x", dtype, select=select[:axes])), expected)
    steps = Steps(source, fields=Array("x", dtype, at=[1, 0], pad="edge", select=select[:axes]))
    assert_equal(read_all(steps), expected[[[1, 0], [2, 1], [3, 2], [3, 3]]])


def test_chunks_that_a_selection_does_not_touch_are_not_read(tmp_path):
    values = random_array((3, 5, 4))
    zarr.create_array(tmp_path / "x", data=values, chunks=(3, 1, 4))
    for level in (1, 3):
        (tmp_path / f"x/c/0/{level}/0").write_bytes(b"damaged")
    for select in ([4, 0, 2], slice(None, None, 2), -1):
        found = read_all(Zarr(tmp_path / "x"), fields=Array("x", select=select))
        assert_equal(found, values[:, select])
    with pytest.raises(DataError):
        read_all(Zarr(tmp_path / "x"), fields=Array("x", select=[0, 1]))


@pytest.mark.parametrize("select", [6, -7, [0, 6], (0, 5), (0, 0, 0, 0), slice(2, 9), slice(3, 3)])
def test_a_selection_out_of_range_is_refused_at_open(select):
    with pytest.raises(ValueError, match=r"out of range for 'x'.*\(6, 5, 7\)"):
        Arrays(x=np.zeros((2, *SHAPE)), fields=Array("x", select=select))


@pytest.mark.parametrize(
    ("select", "error", "message"),
    [([2, -1], ValueError, "pandas"), ([True], TypeError, "integers"), (0.5, TypeError, "0.5")],
)
def test_what_is_no_selection_is_refused(select, error, message):
    with pytest.raises(error, match=message):
        Array("x", select=select)


@pytest.mark.parametrize(
    ("shapes", "keep", "joined"),
    [
        ([(3,), (4,), ()], 0, (8,)),
        ([(2, 3), (4,)], 0, (10,)),
        ([(2, 3), (3,)], 1, (3, 3)),
        ([(4, 5, 6), (5, 6), (2, 2, 5, 6)], 2, (9, 5, 6)),
    ],
)
def test_a_stack_joins_its_members_as_channels(shapes, keep, joined):
    types = ["f4", "i2", "u1"]
    arrays = {f"a{n}": random_array((5, *each), types[n], n) for n, each in enumerate(shapes)}
    expected = np.hstack([each.reshape(5, -1, *joined[1:]) for each in arrays.values()])
    source = Arrays(**arrays)
    assert_equal(read_all(source, fields=Stack(list(arrays), keep)), expected)
    steps = Steps(source, fields=Stack(list(arrays), keep, [0, 1], -1, "f8"))
    after = np.concatenate([expected[1:], np.full((1, *joined), -1)])
    assert_equal(read_all(steps), np.stack([expected, after], 1).astype("f8"))


def test_members_that_do_not_fit_are_refused_by_name():
    source = Arrays(a=np.zeros((2, 3, 4)), b=np.zeros((2, 4, 3)), c=np.array(["x", "y"]))
    with pytest.raises(ValueError, match=r"last 2 axes.*'a': \(3, 4\), 'b': \(4, 3\)"):
        Loader(source, fields=Stack(["a", "b"], keep=2))
    with pytest.raises(ValueError, match="'c' is"):
        Loader(source, fields=Stack(["a", "c"]))
    with pytest.raises(ValueError, match="same number of offsets"):
        Stack([Array("a", at=[0, 1]), "b"])


def test_a_stack_of_planes_is_an_image_to_transforms(any_gpu):
    planes = random_array((6, 5, 9, 11))
    source = Arrays(a=planes[:, :4], b=planes[:, 4], fields=Stack(["a", "b"], keep=2))
    flip = T.CenterCrop(7) | T.RandomHorizontalFlip(1)
    assert_equal(read_all(source, transform=flip), planes[..., 1:8, 8:1:-1])
    check_like_cpu(source, transform=flip | T.ToTensor() | T.Normalize(range(5), [2] * 5))


@pytest.mark.parametrize("dtype", ["f4", "u2", "i2", "f8", "i4", "f2"])
@pytest.mark.parametrize("shape", [(5,), (5, 37), (5, 9, 8), (5, 3, 4, 19)])
def test_numbers_are_normalized_along_the_first_axis_of_a_row(dtype, shape):
    values = random_array((7, *shape), dtype)
    if values.dtype.kind == "f":
        values[2, 1] = np.nan
    mean, std = (np.linspace(1, last, 5, dtype="f4") for last in (30, 7))
    along = (5, *[1] * (len(shape) - 1))
    expected = (values.astype("f4") - mean.reshape(along)) / std.reshape(along)
    assert_equal(read_all(Arrays(x=values, fields="x"), transform=T.Normalize(mean, std)), expected)

    steps = Steps(Arrays(x=values), fields=Array("x", at=[0, 9], pad=0))
    padded = np.broadcast_to((-mean / std).reshape(along), expected.shape)
    found = read_all(steps, transform={"x": T.ToTensor() | T.Normalize(mean, std)})
    assert_equal(found, np.stack([expected, padded], 1))


def test_normalize_shows_which_of_two_short_ends_has_the_channels():
    values, normalize = random_array((4, 2, 9, 3)), T.Normalize([0, 0], [1, 1])
    assert_equal(read_all(Arrays(x=values, fields="x"), transform=normalize), values)


def test_normalize_needs_a_value_for_each_channel():
    with pytest.raises(ValueError, match=r"'x'.*5|5.*'x'"):
        batches(Arrays(x=np.zeros((2, 5), "f4"), fields="x"), transform=T.Normalize([0, 1], [1, 1]))


def test_weather_equals_a_dataset_written_by_hand(tmp_path):
    upper, surface = random_array((20, 6, 8, 5), "i2"), random_array((20, 8, 5), seed=1)
    with h5py.File(
        write_hdf5(tmp_path / "a.nc", t=upper, ground=surface, level=range(6)), "a"
    ) as f:
        f["t"].attrs.update(scale_factor=np.float32(0.5), add_offset=np.float32(200))
    mean, std = np.float32([220, 230, 6]), np.float32([15, 14, 3])
    states = np.concatenate([upper[:, [4, 1]].astype("f4") / 2 + 200, surface[:, None]], 1)
    states = torch.from_numpy((states - mean[:, None, None]) / std[:, None, None])

    variables = [Array("t", select=[4, 1]), "ground"]
    fields = [Stack(variables, keep=2, at=[-1, 0]), Stack(variables, keep=2, at=4)]
    period = HDF5(tmp_path / "a.nc", fields=["t", "ground"]).subset(range(3, 18))
    steps = Steps(period, margin=(1, 4), fields=fields)
    [found] = Loader(steps, 64, transform=T.Normalize(mean, std))
    assert_same(found, (torch.stack([states[3:13], states[4:14]], 1), states[8:18]))
