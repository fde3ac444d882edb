"""The same samples in every format. A sample's content follows from its number, so that any batch
can be checked by itself."""

import dataclasses
import functools
import gzip
import io
import zipfile
from collections.abc import Callable

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from helpers import chw, encode, pillow_pixels, write
from writers import example, npy_bytes, write_hdf5, write_hdf5_blobs, write_tar, write_tfrecord

import turboloader
from turboloader import Array, Arrays, Image, Index, Raw, Windows
from turboloader import transforms as T

WIDTH = 1024
CROP = 16


def rows(numbers):
    """They hardly compress."""
    cells = np.asarray(numbers, np.uint32)[:, None] * WIDTH + np.arange(WIDTH, dtype=np.uint32)
    return (cells * 2654435761 ^ cells * 40503 >> 7).view(np.int32)


@functools.cache
def image_file(number):
    """Most are JPEGs that are large enough to be indexed. The others take the other decoders."""
    pixels = np.random.default_rng(number).integers(0, 256, (64, 160, 3), np.uint8)
    file_format = {1: "PNG", 2: "WEBP", 3: "BMP"}.get(number % 16, "JPEG")
    return encode(PIL.Image.fromarray(pixels), file_format, quality=98)


@functools.cache
def _centre(number):
    pixels = chw(pillow_pixels(io.BytesIO(image_file(number))))
    return pixels[:, 32 - CROP // 2 :, 80 - CROP // 2 :][:, :CROP, :CROP].copy()


@dataclasses.dataclass(frozen=True)
class Format:
    write: Callable  # Of a folder and the samples' numbers. It may be called again.
    field: object = "x"
    open: Callable | None = None  # Of the folder, where `turboloader.open` will not do.
    path: str = "."

    @property
    def has_images(self):
        return isinstance(self.field, Image)

    def source(self, folder, **options):
        if self.open is not None:
            return self.open(folder)
        path = str(folder) if self.path == "." else f"{folder}/{self.path}"
        return turboloader.open(path, self.field, **options)

    def arguments(self):
        """For a Loader whose batches `is_right` can judge."""
        augmented = T.RandomResizedCrop(24) | T.RandAugment() | T.ToTensor()
        transform = T.Views(T.CenterCrop(CROP), augmented) if self.has_images else None
        return {"fields": [self.field, Index()], "transform": transform, "output": "numpy"}

    def is_right(self, batch, first=0):
        """For each sample, where the data set's numbers begin at `first`."""
        values, indices = batch
        numbers = (indices + first).tolist()
        if self.has_images:
            values, expected = values[0], np.stack([_centre(n) for n in numbers])
        else:
            expected = rows(numbers)
        return (values == expected).reshape(len(numbers), -1).all(axis=1)


def _images(folder, numbers):
    for place, number in enumerate(numbers):
        write(folder / "class" / f"{place:05}.jpg", image_file(number))


def _hdf5(**options):
    def write_all(folder, numbers):
        for shard, part in enumerate(np.array_split(numbers, 2)):
            # In another file, the same array lies elsewhere.
            write_hdf5(
                folder / f"{shard}.h5", options, a=rows(part[: 8 + part[0] % 7]), x=rows(part)
            )

    return write_all


def _hdf5_images(folder, numbers):
    write_hdf5_blobs(write_hdf5(folder / "0.h5"), list(map(image_file, numbers)))


def _zarr(**options):
    def write_all(folder, numbers):
        zarr.create_array(folder / "x.zarr", data=rows(numbers), overwrite=True, **options)

    return write_all


def _shards(write_one, suffix, compress=bytes):
    def write_all(folder, numbers):
        for shard, part in enumerate(np.array_split(numbers, 3)):
            write_one(folder / f"{shard}.{suffix}", part.tolist(), compress)

    return write_all


def _records(path, numbers, compress):
    write_tfrecord(path, [example(x=rows([n]).tobytes(), n=n) for n in numbers], compress)


def _image_records(path, numbers, compress):
    write_tfrecord(path, [example(image=image_file(n)) for n in numbers], compress)


def _members(path, numbers, compress):
    write_tar(path, [(f"{n}.npy", npy_bytes(rows([n])[0])) for n in numbers], compress=compress)


def _image_members(path, numbers, compress):
    write_tar(path, [(f"{n}.jpg", image_file(n)) for n in numbers], compress=compress)


def _parquet(column, **options):
    def write_one(path, numbers, compress):
        pq.write_table(pa.table({"x": column(numbers)}), path, row_group_size=16, **options)

    return _shards(write_one, "parquet")


def _image_files(numbers):
    return list(map(image_file, numbers))


def _zip(folder, numbers):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for place, number in enumerate(numbers):
            archive.writestr(f"{place:05}.jpg", image_file(number))


def _tokens(folder):
    return Windows(Arrays(x=Raw(folder / "tokens.bin", "i4")), WIDTH)


_BYTES = Array("x", "i4")
_GZIP = functools.partial(gzip.compress, compresslevel=1)
_ROW = (1, WIDTH)

FORMATS = {
    "image folder": Format(_images, Image("image")),
    "HDF5": Format(_hdf5()),
    "HDF5 chunks": Format(_hdf5(compression="lzf", shuffle=True, chunks=(8, WIDTH))),
    "HDF5 images": Format(_hdf5_images, Image("image")),
    "HDF5 fall-back": Format(_hdf5(scaleoffset=0, chunks=(8, WIDTH))),
    "Zarr": Format(_zarr(chunks=(8, WIDTH)), path="x.zarr"),
    "Zarr shards": Format(_zarr(chunks=_ROW, shards=(32, WIDTH)), path="x.zarr"),
    "Zarr fall-back": Format(
        _zarr(chunks=(8, WIDTH), zarr_format=2, compressors={"id": "bz2"}), path="x.zarr"
    ),
    "TFRecord": Format(_shards(_records, "tfrecord"), _BYTES),
    "TFRecord gzip": Format(_shards(_records, "tfrecord.gz", _GZIP), _BYTES),
    "TFRecord images": Format(_shards(_image_records, "tfrecord"), Image("image")),
    "tar": Format(_shards(_members, "tar"), "npy"),
    "tar gzip": Format(_shards(_members, "tar.gz", _GZIP), "npy"),
    "tar images": Format(_shards(_image_members, "tar"), Image("jpg")),
    "Parquet images": Format(_parquet(_image_files), Image("x")),
    "Parquet zstd": Format(_parquet(_image_files, compression="zstd"), Image("x")),
    "zip": Format(_zip, Image("image"), path="a.zip"),
    "npy": Format(lambda at, numbers: write(at / "x.npy", npy_bytes(rows(numbers))), "data"),
    "windows": Format(
        lambda at, numbers: write(at / "tokens.bin", rows(numbers).tobytes()), open=_tokens
    ),
}
