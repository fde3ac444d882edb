"""Writes scikit-learn's digits in four formats: python write_digits.py FOLDER

They are 1,797 scans of 8x8 pixels, by E. Alpaydin and C. Kaynak, from the UCI repository. Every
fourth is kept for the test.
"""

import sys
from pathlib import Path

import h5py
import numpy as np
import PIL.Image
import tfrecord
import zarr
from numpy.typing import NDArray
from sklearn.datasets import load_digits


def write(stem: Path, images: NDArray[np.uint8], labels: NDArray[np.int64]) -> None:
    records = tfrecord.TFRecordWriter(f"{stem}.tfrecord")
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = stem / str(label) / f"{number:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(image).save(path)
        records.write({"image": (path.read_bytes(), "byte"), "label": (int(label), "int")})
    records.close()

    with h5py.File(f"{stem}.h5", "w") as file:
        file["image"], file["label"] = images, labels
    group = zarr.open_group(f"{stem}.zarr", mode="w")
    for name, data in [("image", images), ("label", labels)]:
        # A shuffle decompresses a chunk for each sample, so chunks are small and in shards.
        rest = data.shape[1:]
        group.create_array(name, data=data, chunks=(1, *rest), shards=(256, *rest))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    digits = load_digits()
    order = np.argsort(digits.target, kind="stable")  # That of class folders.
    images, labels = (digits.images * 255 / 16).round().astype(np.uint8), digits.target
    for name, chosen in [("train", order[order % 4 != 0]), ("test", order[order % 4 == 0])]:
        write(folder / name, images[chosen], labels[chosen])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
