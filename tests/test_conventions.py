"""NetCDF, xarray's Zarr and MATLAB files give the values that their writers meant."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import encode, picture
from numpy.testing import assert_array_equal
from writers import read_all, write_hdf5

import turboloader
from turboloader import HDF5, Array, DataError, Image, Loader, Mask, Windows
from turboloader import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated metadata|does not have a Zarr V3)")

GRID = np.arange(18.0).reshape(2, 3, 3)


@pytest.fixture(params=["netcdf", "zarr 2", "zarr 3"])
def save(request, tmp_path):
    """Has xarray write each dataset as a file, and gives their folder."""

    def save(*datasets, **options):
        for n, dataset in enumerate(datasets):
            if request.param == "netcdf":
                dataset.to_netcdf(tmp_path / f"{n}.nc", engine="h5netcdf", **options)
            else:
                version = int(request.param[-1])
                dataset.to_zarr(tmp_path / f"{n}.zarr", zarr_format=version, **options)
        return tmp_path

    return save


def weather(first_day="2020-01-01", units="K"):
    days = np.datetime64(first_day, "ns") + np.arange(2) * np.timedelta64(1, "D")
    return xr.Dataset(
        {"t": (("time", "lat", "lon"), GRID, {"units": units})},
        {"time": days, "lat": [-10.0, 0, 10], "lon": [0.0, 10, 20]},
    )


@pytest.mark.parametrize(
    ("second", "field", "message"),
    [
        (weather("2020-01-03"), "time", "has the units 'days since 2020-01-03"),
        (weather(units="degC"), "t", "has the units 'degC', but in .* 'K'"),
        (
            weather().transpose("time", "lon", "lat"),
            "t",
            "order time, lon, lat, but in .* lat, lon",
        ),
        (weather().isel(lat=slice(None, None, -1)), "t", "has its lat descending"),
    ],
)
def test_files_whose_values_mean_different_things_are_refused(save, second, field, message):
    folder = save(weather(), second)
    with pytest.raises(DataError, match=f"/1\\..*{message}.*ConcatDataset"):
        turboloader.open(folder, field)
    assert len(turboloader.open(folder, Array(field, unpack=False))) == 4


def test_files_with_other_times_and_places_are_laid_end_to_end(save):
    elsewhere = weather("2020-01-03", "kelvin").assign_coords(lon=[30.0, 40, 50])
    assert_array_equal(read_all(save(weather(), elsewhere), fields="t"), np.tile(GRID, (2, 1, 1)))


def test_windows_do_not_run_on_into_a_file_whose_time_runs_backwards(save):
    source = turboloader.open(save(weather(), weather().isel(time=[1, 0])), "t")
    with pytest.raises(DataError, match="has its time descending"):
        Windows(source, 3, across=True)


def test_fields_along_different_dimensions_are_not_paired(save):
    folder = save(xr.Dataset({"t": ("time", [1, 2]), "u": ("time", [3, 4]), "h": ("site", [5, 6])}))
    with pytest.raises(DataError, match="t runs along time, h runs along site"):
        turboloader.open(folder, ["t", "h"])
    with pytest.raises(DataError, match="the same first dimension"):
        Windows(turboloader.open(folder, "t"), 2, fields=["t", "h"])
    assert turboloader.open(folder, ["t", "u"])[1] == (2, 4)
    assert turboloader.open(folder, ["t", Array("h", unpack=False)])[1] == (2, 6)
    assert len(turboloader.open(folder, ["t", "h"], sample="whole")) == 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_integers_fill_value_is_nan_after_a_cast_to_float(save, dtype):
    encoding = {"h": {"dtype": "int16", "_FillValue": -9999}}
    folder = save(xr.Dataset({"h": ("n", [1, np.nan, 2])}), encoding=encoding)
    assert_array_equal(read_all(folder, fields=Array("h", dtype)), np.array([1, np.nan, 2], dtype))
    assert read_all(folder, fields="h").tolist() == [1, -9999, 2]
    assert read_all(folder, fields=Array("h", "float32", unpack=False)).tolist() == [1, -9999, 2]


def test_netcdfs_booleans_and_characters_are_as_xarray_reads_them(tmp_path):
    names = ["Oslo", "Århus", ""]
    dataset = xr.Dataset(
        {
            "land": ("n", [True, False, True]),
            "code": ("n", [b"a", b"bb", b"ccc"]),
            "name": ("n", names),
            "pairs": (("n", "two"), [[b"a", b"bb"]] * 3),
        }
    )
    path = tmp_path / "a.nc"
    dataset.to_netcdf(path, engine="h5netcdf", encoding={"name": {"dtype": "S1"}})
    [batch] = Loader(path, 3, fields=list(dataset), output="numpy")
    assert batch[0].dtype == bool
    assert [list(each) for each in batch] == [dataset[x].values.tolist() for x in dataset]
    assert turboloader.open(path, "name")[1] == "Århus"


@pytest.mark.filterwarnings("ignore:some arrays")
def test_a_netcdf_variable_may_be_named_like_a_dimension(tmp_path):
    xr.Dataset({"x": (("n", "x"), GRID[0])}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    for fields in ("x", None):
        assert_array_equal(read_all(tmp_path / "a.nc", fields=fields), GRID[0])


@pytest.mark.parametrize(
    "shards",
    [
        [[b"cat", b"dog"], [b"horse", b"ox"]],
        [[[b"a", b"b"], [b"c", b"d"]], [[b"eee", b"f"], [b"g", b""]]],
    ],
)
def test_strings_may_differ_in_width_between_shards(shards, tmp_path):
    for n, names in enumerate(shards):
        write_hdf5(tmp_path / f"{n}.h5", name=np.array(names))
    assert list(Loader(tmp_path, 4)) == [[*shards[0], *shards[1]]]


def test_text_and_jpegs_may_differ_in_width_between_shards(tmp_path):
    jpegs = [encode(picture(size), "JPEG") for size in [(8, 8), (64, 64)]]
    for n, name in enumerate(["ox", "größer"]):
        np.save(tmp_path / f"{n}.npy", np.array([name]))
        write_hdf5(tmp_path / f"{n}.h5", jpeg=np.array([jpegs[n]]))
    assert list(Loader(tmp_path / "*.npy", 2)) == [["ox", "größer"]]
    source = HDF5(tmp_path, fields=Image("jpeg"))
    assert [source[n].shape for n in range(2)] == [(8, 8, 3), (64, 64, 3)]


def test_a_dtype_joins_shards_of_different_types(tmp_path):
    write_hdf5(tmp_path / "0.h5", x=np.int32([1, 2]), y=np.float32([0.5, 1]))
    write_hdf5(tmp_path / "1.h5", x=np.array([3, 2**60 + 1], ">i8"), y=np.int16([3, -1]))
    with h5py.File(tmp_path / "1.h5", "r+") as file:
        file["y"].attrs.update(scale_factor=0.5, _FillValue=np.int16(-1))
    fields = [Array("x", "int64"), Array("y", "float32")]
    for source in (
        HDF5(tmp_path, fields=fields),
        Windows(HDF5(tmp_path, fields=fields), 4, 1, True),
    ):
        [(x, y)] = Loader(source, 4, output="numpy")
        assert x.ravel().tolist() == [1, 2, 3, 2**60 + 1]
        assert_array_equal(y.ravel(), np.float32([0.5, 1, 1.5, np.nan]), strict=True)
    with pytest.raises(DataError, match=r"is int64.*it is int32.*Array\('x', dtype\)"):
        HDF5(tmp_path, fields="x")


def write_matlab(path, **arrays):
    """The arrays are given as MATLAB shows them."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T if array.size else np.uint64(array.shape)
            kind = "double" if array.dtype == float else array.dtype.name
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            if not array.size:
                file[name].attrs["MATLAB_empty"] = np.uint8(1)
    return path


@pytest.mark.parametrize("empty", [np.zeros((0, 4), "int32"), np.zeros((0, 0))])
def test_matlabs_empty_arrays_hold_nothing(empty, tmp_path):
    write_matlab(tmp_path / "0.mat", boxes=empty)
    write_matlab(tmp_path / "1.mat", boxes=np.ones((2, 4), "int32"))
    source = HDF5(tmp_path, sample="whole", fields="boxes")
    assert [(source[n].shape, source[n].dtype) for n in range(2)] == [
        (empty.T.shape, np.int32),
        ((4, 2), np.int32),
    ]


def test_matlabs_images_and_masks_are_upright(tmp_path):
    colour = np.random.default_rng(0).integers(0, 256, (8, 11, 3, 2), np.uint8)  # H,W,C,N
    path = write_matlab(tmp_path / "a.mat", x=colour, grey=colour[:, :, 0], y=colour[:, :, 1])
    fields, crop = [Image("x"), Image("grey"), Mask("y")], T.CenterCrop((4, 7))
    [(x, grey, y)] = Loader(path, 2, fields=fields, transform=crop, output="numpy")
    expected = colour[2:6, 2:9].transpose(3, 2, 0, 1)
    for found, wanted in [(x, expected), (grey, expected[:, :1]), (y, expected[:, 1])]:
        assert_array_equal(found, wanted)
    assert_array_equal(HDF5(path, fields=Image("x"))[1], colour[..., 1])
    assert_array_equal(read_all(path, fields="x"), colour.T)
    with pytest.raises(ValueError, match="'y' would come transposed"):
        HDF5(path, fields=[Image("x"), "y"])


@pytest.mark.filterwarnings("ignore:some samples have no native")
def test_files_behind_symbolic_links_find_their_sources(tmp_path, monkeypatch):
    (named := tmp_path / "snapshot").mkdir()
    write_hdf5(named / "part.h5", x=np.arange(1, 5))
    layout = h5py.VirtualLayout((4,), "i8")
    layout[:] = h5py.VirtualSource("part.h5", "x", (4,))
    with h5py.File(named / "all.h5", "w") as file:
        file.create_virtual_dataset("virtual", layout)
        file["linked"] = h5py.ExternalLink("part.h5", "x")
    for n, path in enumerate(sorted(named.iterdir())):
        path.symlink_to(path.rename(tmp_path / f"blob{n}"))
    monkeypatch.chdir(named)
    source = HDF5("all.h5", fields=["virtual", "linked"])
    monkeypatch.chdir("/")
    assert [x.tolist() for x in next(iter(Loader(source, 4)))] == [[1, 2, 3, 4]] * 2


WRITER = """
import sys, h5py
with h5py.File(sys.argv[1], "w") as file:
    x = file.create_dataset("x", (4,), "i8", chunks=(2,))
    file.flush()
    x[:] = 7
    print(flush=True)
    input()
"""


def test_a_file_that_another_process_is_writing_is_refused(tmp_path):
    path, pipes = tmp_path / "blocks.h5", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(BlockingIOError, match=r"blocks\.h5: another process has it open"):
            HDF5(path)
        writer.communicate(b"\n")
    assert read_all(path).tolist() == [7] * 4


def test_a_file_that_this_process_has_open_without_a_lock_is_read(tmp_path):
    """Only the text of h5py's error tells this case, so the test fails if that text changes."""
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = [1, 2]
    with h5py.File(tmp_path / "a.h5", "r", locking=False):
        assert read_all(tmp_path / "a.h5").tolist() == [1, 2]


def test_a_file_that_this_process_is_writing_gives_what_was_written(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        x = file.create_dataset("x", (4,), "i8", chunks=(2,))
        x[:] = 7
        assert read_all(tmp_path / "a.h5").tolist() == [7] * 4
