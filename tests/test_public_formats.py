"""Other people's files, against their reference libraries."""

import gzip
import io
import re
import struct
import tarfile
import zlib

import h5py
import hdf5plugin  # noqa: F401  (registers its filters)
import numpy as np
import PIL.Image
import pytest
import webdataset
import xarray
import zarr
from tfrecord import example_pb2
from writers import assert_equal, read_all

import turboloader
from turboloader import Array, TFRecord, WebDataset
from turboloader._cli.summary import summarise

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def check_array(path, name, expected):
    """Gives the number of numeric arrays that it compared."""
    if expected.dtype.names:
        members = expected.dtype.names
        return sum(check_array(path, f"{name}/{each}", expected[each]) for each in members)
    if expected.dtype.kind == "O" and expected.ndim == 1 and isinstance(expected[0], np.ndarray):
        if expected[0].dtype.kind in "iuf":
            for found, row in zip(
                read_all(path, fields=name, collate_fn=list), expected, strict=True
            ):
                assert_equal(found, row)
        return 0
    if expected.dtype.kind in "SUT":
        assert read_all(path, fields=name) == expected.tolist(), (path, name)
    if expected.dtype.kind not in "biufc":
        return 0
    found = read_all(path, 1000, fields=Array(name, unpack=False))
    np.testing.assert_array_equal(found, expected, err_msg=f"{path} {name}")
    assert found.dtype == expected.dtype.newbyteorder("=")
    return 1


def check_empty_matlab_value(path, name, dataset):
    """MATLAB stores the shape of an empty value in place of its data."""
    kind = dataset.attrs["MATLAB_class"].decode()
    if re.fullmatch(r"double|single|logical|char|u?int\d+", kind):
        source = turboloader.open(path, name, sample="whole")
        assert source[0].shape == tuple(dataset[...][::-1]), (path, name)
    else:
        with pytest.raises(turboloader.DataError, match=f"is an empty MATLAB {kind}"):
            turboloader.open(path, name, sample="whole")


def test_hdf5(public_data):
    compared = 0
    for path in files_in(public_data / "formats/hdf5"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            for name in names:
                try:
                    expected = file[name][...] if isinstance(file[name], h5py.Dataset) else None
                except (OSError, TypeError, ValueError, MemoryError):  # h5py cannot read it.
                    continue
                if path.name == "smallvds.h5" and expected is not None:  # Its sources are absent.
                    with pytest.raises(turboloader.DataError, match="missing 6 of its 6 sources"):
                        turboloader.open(path, name)
                elif expected is not None and "MATLAB_empty" in file[name].attrs:
                    check_empty_matlab_value(path, name, file[name])
                elif (
                    isinstance(expected, np.ndarray)
                    and expected.ndim
                    and file[name].shape
                    and len(expected)
                ):
                    compared += check_array(path, name, expected)
    assert compared > 300


def test_zarr(public_data):
    compared = 0
    stores = public_data / "formats/zarr"
    folders = {path.parent for name in (".zarray", "zarr.json") for path in stores.rglob(name)}
    for folder in sorted(folders):
        try:
            expected = zarr.open_array(folder, mode="r")[...]
        except Exception:  # A group, or an array that zarr cannot read.
            continue
        if expected.ndim and len(expected):
            compared += check_array(folder, "", expected)
    for path in stores.rglob("*.zip"):
        for name, item in zarr.open_group(zarr.storage.ZipStore(path), mode="r").members(None):
            if isinstance(item, zarr.Array) and item.ndim:
                compared += check_array(path, name, item[...])
    assert compared > 100


def test_climate_data_is_unpacked_as_by_xarray(public_data):
    stores = dict.fromkeys(files_in(public_data / "formats/hdf5/netcdf4"), "h5netcdf")
    stores[public_data / "formats/zarr/xarray/bcsd.zarr"] = "zarr"
    for path, engine in stores.items():
        variables = xarray.load_dataset(path, engine=engine, decode_times=False).data_vars
        assert variables
        for name, variable in variables.items():
            if variable.ndim:
                assert_equal(read_all(path, fields=name), variable.values)


def payloads_in(path):
    data = path.read_bytes()
    if data[:2] in (b"\x1f\x8b", b"\x78\x9c"):
        data = gzip.decompress(data) if data[0] == 0x1F else zlib.decompress(data)
    file = io.BytesIO(data)
    while header := file.read(12):
        yield file.read(struct.unpack("<QI", header)[0] + 4)[:-4]


def values_in(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def as_list(value):
    return (
        [value]
        if isinstance(value, bytes)
        else value
        if isinstance(value, list)
        else np.atleast_1d(value).tolist()
    )


def test_tfrecord(public_data):
    for path in files_in(public_data / "formats/tfrecord"):
        payloads = list(payloads_in(path))
        assert read_all(TFRecord(path, raw=True), 500) == payloads
        if "not-example" in str(path):
            with pytest.raises(ValueError, match="raw=True"):
                turboloader.open(path)
            continue
        fields = {
            field.name: Array(field.name, pad=0) if field.column.has_gaps else field.name
            for field in summarise(path, None, {}).all_fields
        }
        for sample, payload in zip(TFRecord(path, fields=fields), payloads, strict=True):
            message = example_pb2.SequenceExample.FromString(payload)
            for name, feature in message.context.feature.items():
                np.testing.assert_equal(as_list(sample[name]), values_in(feature))
            for name, steps in message.feature_lists.feature_list.items():
                np.testing.assert_equal(
                    list(map(as_list, sample[name])), list(map(values_in, steps.feature))
                )


def test_webdataset(public_data):
    for path in files_in(public_data / "formats/tar"):
        assert tarfile.is_tarfile(path)
        expected = list(webdataset.WebDataset(str(path), shardshuffle=False))
        source = WebDataset(path)
        assert len(source) == len(expected)
        for sample, stored in zip(source, expected, strict=True):
            assert set(sample) == set(stored) - {"__url__", "__local_path__"}
            for suffix, value in sample.items():
                if suffix == "png":
                    assert_equal(
                        value, np.asarray(PIL.Image.open(io.BytesIO(stored[suffix])).convert("RGB"))
                    )
                else:
                    decode = {"cls": int, "txt.gz": lambda x: gzip.decompress(x).decode()}
                    assert value == decode.get(suffix, lambda x: x)(stored[suffix])
