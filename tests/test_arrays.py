"""Arrays, Raw and Windows, and the Array field."""

import itertools
import os
import pickle
import warnings

import h5py
import numpy as np
import pytest
import torch
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import DTYPES, assert_equal, batches, random_array, read_all, write_hdf5

from turboloader import HDF5, Array, Arrays, DataError, Loader, Raw, Windows


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_holder_of_an_array(tmp_path, dtype):
    array = random_array((9, 4, 3), dtype)
    np.save(tmp_path / "c.npy", array)
    np.save(tmp_path / "f.npy", np.asfortranarray(array))
    (tmp_path / "raw").write_bytes(b"head" + array.tobytes())
    mapped = np.load(tmp_path / "c.npy", mmap_mode="r")
    views = [lambda x: x, lambda x: x[::-1], lambda x: x[2::2, 1:, ::2], lambda x: x.T]
    for view, holder in itertools.product(views, [array, mapped]):
        source = Arrays(x=view(holder))
        for each in (source, pickle.loads(pickle.dumps(source))):
            assert_equal(read_all(each), view(array))
    raw = Raw(tmp_path / "raw", (dtype, (4, 3)), offset=4)
    for dataset in (Arrays(x=tmp_path / "c.npy"), tmp_path / "f.npy", Arrays(x=raw)):
        assert_equal(read_all(dataset), array)


def test_a_memory_map_is_read_as_its_file(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((1000, 100)))
    source = Arrays(x=np.load(tmp_path / "a.npy", mmap_mode="r"))
    assert len(pickle.dumps(source)) < 5000
    os.truncate(tmp_path / "a.npy", 100)
    with pytest.raises(DataError, match=r"a\.npy: the file has changed"):
        source[-1]


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_tensors_strings_ragged_lists_dates_and_records():
    dates = np.array(["2020-01-01", "2021-02-03"], "datetime64[D]")
    records = np.array([(1, 2.5), (3, 4.5)], [("a", "u1"), ("b", "f8")])
    source = Arrays(
        t=torch.arange(2),
        s=["a", "bc"],
        u=np.array(["d", "é"]),
        r=[[1], [2, 3]],
        d=dates,
        p=records,
    )
    ((t, s, u, r, d, b),) = Loader(source, 2, fields=["t", "s", "u", Array("r", pad=0), "d", "p/b"])
    assert [t.tolist(), s, u, r.tolist()] == [[0, 1], ["a", "bc"], ["d", "é"], [[1, 0], [2, 3]]]
    assert_equal(d, dates)
    assert b.tolist() == [2.5, 4.5]


def test_bad_arrays_are_refused_at_open(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "short.npy", np.zeros(99))
    os.truncate(tmp_path / "short.npy", 201)
    for arrays, cause in (
        ({"x": np.zeros(2), "y": np.zeros(3)}, "x has 2, y has 3"),
        ({"x": np.float32(1)}, "scalar"),
        ({"x": tmp_path / "objects.npy"}, "nothing is ever unpickled"),
        ({"x": tmp_path / "short.npy"}, r"short\.npy: the file is truncated"),
        ({"x": Raw(tmp_path / "short.npy", "u2")}, "no whole number of uint16"),
    ):
        with pytest.raises(ValueError, match=cause):
            Loader(Arrays(**arrays))


@pytest.mark.parametrize(("stored", "wanted"), list(itertools.product(DTYPES, DTYPES)))
def test_casts_are_numpys(stored, wanted):
    array = random_array((3, 300), stored)
    if array.dtype.kind == "f":
        array = (array * np.pi).astype(stored)
    if array.dtype.kind == "c" != np.dtype(wanted).kind:
        with pytest.raises(ValueError, match="complex"):
            Arrays(x=array, fields=Array("x", wanted))
    else:
        assert_equal(read_all(Arrays(x=array, fields=Array("x", wanted))), array.astype(wanted))


def test_shapes_and_pads_are_checked_at_open():
    source = Arrays(x=np.zeros((2, 6), "u1"))
    assert read_all(source, fields=Array("x", torch.float32, (-1, 2))).shape == (2, 3, 2)
    for arguments, cause in (({"shape": (4, -1)}, "cannot be"), ({"pad": -1}, "does not fit")):
        with pytest.raises(ValueError, match=cause):
            Loader(source, fields=Array("x", **arguments))


def test_a_pad_follows_the_fields_callable():
    source = Arrays(text=np.array(["a", "bcd"]), fields=Array("text", pad=-1))
    found = read_all(source, transform={"text": lambda text: list(text.encode())})
    assert found.tolist() == [[97, -1, -1], [98, 99, 100]]


@pytest.mark.parametrize("store", ["netcdf", "zarr 2", "zarr 3"])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5.0, "_FillValue": -9999},
        {
            "dtype": "i2",
            "scale_factor": np.float32(0.01),
            "add_offset": np.float32(5),
            "_FillValue": 7,
        },
        {
            "dtype": "i4",
            "scale_factor": np.float32(0.01),
            "add_offset": np.float32(5),
            "_FillValue": 7,
        },
        {"dtype": "u1", "scale_factor": np.float32(0.3), "_FillValue": 255},
        {"dtype": "i2", "add_offset": np.float32(5), "missing_value": -99},
        {"dtype": "f4", "_FillValue": 1e20},
    ],
)
def test_cf_unpacking_is_xarrays_file_by_file(tmp_path, store, encoding):
    paths, expected, stored = [tmp_path / "a", tmp_path / "b"], [], []
    for factor, path in enumerate(paths, 1):
        values = random_array((6, 5), "f8", factor) * np.pi
        values[2, 3] = np.nan
        own = {k: v * factor if k == "scale_factor" else v for k, v in encoding.items()}
        dataset = xarray.Dataset({"t": (("time", "x"), values)})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if store == "netcdf":
                dataset.to_netcdf(path, engine="h5netcdf", encoding={"t": own})
            else:
                dataset.to_zarr(path, zarr_format=int(store[-1]), encoding={"t": own})
            engine = "h5netcdf" if store == "netcdf" else "zarr"
            expected.append(xarray.load_dataset(path, engine=engine).t.values)
            stored.append(xarray.load_dataset(path, engine=engine, decode_cf=False).t.values)
    assert np.isnan(expected[0][2, 3])
    assert_equal(read_all(paths, fields="t"), np.concatenate(expected))
    assert_equal(read_all(paths, fields=Array("t", unpack=False)), np.concatenate(stored))


def windows_of(array, shape, stride):
    starts = (range(0, n - w + 1, s) for n, w, s in zip(array.shape, shape, stride, strict=False))
    return [
        array[tuple(slice(x, x + w) for x, w in zip(corner, shape, strict=True))]
        for corner in itertools.product(*starts)
    ]


@settings(max_examples=150)
@given(st.data())
def test_windows_are_slices(tmp_path_factory, data):
    rest = data.draw(st.lists(st.integers(3, 7), max_size=2).map(tuple))
    lengths = data.draw(st.lists(st.integers(1, 14), min_size=1, max_size=3))
    files = [random_array((length, *rest), seed=n) for n, length in enumerate(lengths)]
    rank = data.draw(st.integers(1, len(rest) + 1))
    shape, stride = (data.draw(st.tuples(*[st.integers(1, 3)] * rank)) for _ in range(2))
    across, folder = data.draw(st.booleans()), tmp_path_factory.mktemp("windows")
    for number, array in enumerate(files):
        chunks = tuple(data.draw(st.integers(1, extent)) for extent in array.shape)
        options = [{}, {"chunks": chunks}, {"chunks": chunks, "compression": "gzip"}]
        write_hdf5(folder / f"{number}.h5", data.draw(st.sampled_from(options)), x=array)

    first, stop = data.draw(st.integers(0, 3)), sum(lengths) - data.draw(st.integers(0, 3))
    first, stop = (first, stop) if first < stop else (0, sum(lengths))
    source = HDF5(folder / "*.h5").subset(range(first, stop))
    rows = np.concatenate(files)[first:stop]
    parts = [rows] if across else np.split(rows, np.clip(np.cumsum(lengths) - first, 0, None))
    expected = [window for part in parts for window in windows_of(part, shape, stride)]
    if not expected:
        with pytest.raises(ValueError, match="no window"):
            Windows(source, shape, stride, across)
        return
    windows = Windows(source, shape, stride, across, short="drop")
    assert_equal(read_all(windows), np.stack(expected))
    shuffled = read_all(windows, shuffle="chunks")
    assert sorted(x.tobytes() for x in shuffled) == sorted(x.tobytes() for x in expected)


def test_token_files(tmp_path):
    np.arange(10, dtype="u2").tofile(tmp_path / "0.bin")
    np.arange(10, 17, dtype="u2").tofile(tmp_path / "1.bin")
    tokens = Arrays(tokens=Raw(tmp_path / "*.bin", "uint16"))
    assert read_all(Windows(tokens, 4))[:, 0].tolist() == [0, 4, 10]
    across = Windows(tokens, 5, 4, across=True, fields=Array("tokens", "int64"))
    assert_equal(read_all(across), np.arange(5) + np.arange(0, 16, 4)[:, None])
    assert across.locate(3) == f"{tmp_path / '1.bin'}, window at [2]"
    with pytest.raises(ValueError, match="contiguous subset"):
        Windows(tokens.subset([0, 2, 4]), 2)


def test_a_patch_reads_only_the_chunks_that_it_touches(tmp_path):
    volume = random_array((32, 32, 32))
    path = write_hdf5(
        tmp_path / "a.h5", {"chunks": (8, 8, 8), "compression": "gzip"}, x=volume, m=volume > 3
    )
    loader = Loader(Windows(HDF5(path), (8, 8, 16), fields="x").subset([9]), output="numpy")
    assert_equal(next(iter(loader))[0], volume[8:16, :8, 16:])
    with h5py.File(path) as file:
        sizes = [file["x"].id.get_chunk_info_by_coord((8, 0, z)).size for z in (16, 24)]
    assert loader.stats()["bytes_read"] == sum(sizes)
    assert batches(Windows(HDF5(path), (8, 8, 16)))[0]["m"].shape == (7, 8, 8, 16)
