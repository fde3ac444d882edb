"""Data sets in each format, from writers that are not ours, and ways to read ours back."""

import io
import struct
import tarfile

import h5py
import numpy as np
from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter

from turboloader import Loader

DTYPES = [
    "?",
    "u1",
    "i1",
    "<u2",
    ">i2",
    "<i4",
    ">u4",
    "<i8",
    ">u8",
    "<f2",
    "<f4",
    ">f4",
    ">f8",
    "<c8",
    ">c16",
]


def random_array(shape, dtype="f4", seed=0):
    """With few distinct values, so that it compresses."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0, 2 if dtype.kind == "b" else 100, shape)
    if dtype.kind in "fc":
        values = values / 8 + (1j * rng.integers(0, 9, shape) if dtype.kind == "c" else 0)
    return np.asarray(values).astype(dtype)


def native(array):
    return np.asarray(array).astype(array.dtype.newbyteorder("="))


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, native(np.asarray(expected)), strict=True)


def batches(dataset, batch_size=7, **arguments):
    return list(Loader(dataset, batch_size, output="numpy", **arguments))


def read_all(dataset, batch_size=7, **arguments):
    """One field of every sample, as an array or a list."""
    found = batches(dataset, batch_size, **arguments)
    if isinstance(found[0], list):
        return [item for batch in found for item in batch]
    return np.concatenate(found)


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x55
    path.write_bytes(data)


def write_hdf5(path, options=(), **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **dict(options))
    return path


def write_hdf5_blobs(path, blobs, **options):
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset("image", len(blobs), h5py.vlen_dtype(np.uint8), **options)
        for row, blob in enumerate(blobs):
            dataset[row] = np.frombuffer(blob, np.uint8)
    return path


def feature(value):
    if value is None:
        return example_pb2.Feature()
    values = list(value) if isinstance(value, list | np.ndarray) else [value]
    if values and isinstance(values[0], bytes):
        return example_pb2.Feature(bytes_list={"value": values})
    if np.asarray(value).dtype.kind == "f":
        return example_pb2.Feature(float_list={"value": values})
    return example_pb2.Feature(int64_list={"value": values})


def example(**values):
    features = {name: feature(value) for name, value in values.items()}
    return example_pb2.Example(features={"feature": features}).SerializeToString()


def sequence_example(context, **lists):
    return example_pb2.SequenceExample(
        context={"feature": {name: feature(value) for name, value in context.items()}},
        feature_lists={
            "feature_list": {
                k: {"feature": list(map(feature, steps))} for k, steps in lists.items()
            }
        },
    ).SerializeToString()


def record_header(length):
    packed = struct.pack("<Q", length)
    return packed + TFRecordWriter.masked_crc(packed)


def framed(payloads):
    return b"".join(record_header(len(x)) + x + TFRecordWriter.masked_crc(x) for x in payloads)


def write_tfrecord(path, payloads, compress=bytes):
    path.write_bytes(compress(framed(payloads)))
    return path


def tar_bytes(members, tar_format=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tar_format) as archive:
        for name, content in members:
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT, compress=bytes):
    path.write_bytes(compress(tar_bytes(members, tar_format)))
    return path


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
