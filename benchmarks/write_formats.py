"""Writes the data sets for the benchmarks of the formats, from a folder of photos."""

import argparse
import io
import itertools
import tarfile
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import zarr
from tfrecord.writer import TFRecordWriter

import turboloader

TILES, SIDE = 12_800, 64


def cut_tiles(photos: turboloader.ImageFolder) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    for index in itertools.cycle(range(len(photos))):
        image, _ = photos[index]
        for _ in range(4 if min(image.shape[:2]) >= SIDE else 0):
            top, left = (rng.integers(extent - SIDE + 1) for extent in image.shape[:2])
            yield image[top : top + SIDE, left : left + SIDE]


def write_tiles(photos: turboloader.ImageFolder, out: Path) -> None:
    tiles = np.stack(list(itertools.islice(cut_tiles(photos), TILES)))
    labels, one = np.arange(TILES) % 1000, (1, *tiles.shape[1:])
    for name, options in {
        "tiles": {},
        "tiles-gzip": {"chunks": one, "compression": "gzip"},
    }.items():
        with h5py.File(out / f"{name}.h5", "w") as file:
            file.create_dataset("x", data=tiles, **options)
            file["y"] = labels
    group = zarr.open_group(out / "tiles.zarr", mode="w")
    group.create_array("x", data=tiles, chunks=one, shards=(1600, *one[1:]))
    group.create_array("y", data=labels)


def write_rows(out: Path) -> None:
    rng = np.random.default_rng(0)
    writer = TFRecordWriter(str(out / "rows.tfrecord"))
    for number, row in enumerate(rng.standard_normal((200_000, 64), np.float32)):
        writer.write({"x": (row, "float"), "y": (number % 1000, "int")})
    writer.close()

    rows = rng.standard_normal((1_000_000, 64), np.float32).round(2)
    with h5py.File(out / "rows-gzip.h5", "w") as file:
        file.create_dataset("x", data=rows, chunks=(1024, 64), compression="gzip")
        file.create_dataset("y", data=np.arange(len(rows)), chunks=(1024,), compression="gzip")
    group = zarr.open_group(out / "rows-zstd.zarr", mode="w")
    group.create_array("x", data=rows, chunks=(1024, 64))
    group.create_array("y", data=np.arange(len(rows)), chunks=(1024,))


def write_jpegs(photos: turboloader.ImageFolder, out: Path) -> None:
    records = TFRecordWriter(str(out / "jpegs.tfrecord"))
    with tarfile.open(out / "jpegs.tar", "w") as tar, h5py.File(out / "jpegs.h5", "w") as file:
        images = file.create_dataset("image", len(photos), h5py.vlen_dtype(np.uint8))
        file["label"] = photos.targets
        for number, label in enumerate(photos.targets):
            jpeg = Path(photos.locate(number)).read_bytes()
            records.write({"image": (jpeg, "byte"), "label": (label, "int")})
            images[number] = np.frombuffer(jpeg, np.uint8)
            for suffix, content in (("jpg", jpeg), ("cls", b"%d" % label)):
                member = tarfile.TarInfo(f"{number:06}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    records.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of class folders")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    photos = turboloader.ImageFolder(arguments.photos)
    write_tiles(photos, arguments.out)
    write_rows(arguments.out)
    write_jpegs(photos, arguments.out)


if __name__ == "__main__":
    main()
