"""Loaders whose states each release has saved, with what it delivered after them.

To add a release, run this file with that release installed, and commit what it prints:

    python tests/released_states.py > tests/released_states/VERSION.json
"""

import gzip
import itertools
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import PIL.Image
import torch
import zarr
from python_datasets import Counting, CountingSampler, Noisy
from torch.utils import data
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler
from torchvision import datasets
from torchvision.transforms import v2
from writers import example, write_hdf5, write_tar, write_tfrecord

from turboloader import HDF5, Arrays, Loader, Windows
from turboloader import transforms as T

ROWS = np.arange(21)


def write_data(root):
    chunked = {"chunks": (3,), "compression": "gzip"}
    for n in ROWS:
        (folder := root / "images" / f"class{n % 3}").mkdir(parents=True, exist_ok=True)
        pixels = (10 * n + np.arange(9)).astype(np.uint8).reshape(3, 3)
        PIL.Image.fromarray(pixels).save(folder / f"{n}.png")
    for number, rows in zip((1, 2, 10), np.split(ROWS, 3), strict=True):
        write_hdf5(root / f"part{number}.h5", chunked, x=rows)
        zarr.create_array(root / f"part{number}.zarr", data=rows, chunks=(3,))
        np.save(root / f"part{number}.npy", rows)
        write_tar(root / f"part{number}.tar", [(f"{n}.cls", b"%d" % n) for n in rows])
        records = [example(x=int(n)) for n in rows]
        write_tfrecord(root / f"part{number}.tfrecord", records, gzip.compress)


def with_draw(sample, rng):
    return sample, rng.bit_generator.random_raw() % 1000


def generator():
    return torch.Generator().manual_seed(3)


def image_folder(root):
    return datasets.ImageFolder(root / "images", v2.Compose([v2.RandomCrop(1), v2.ToImage()]))


def concatenated(root):
    part = data.Subset(HDF5(root / "part1.h5"), [6, 2, 0, 3, 4])
    return data.ConcatDataset([part, Arrays(x=-ROWS)])


DATASETS = {
    "images": lambda root: (root / "images", {"transform": T.RandomCrop(1)}),
    "hdf5": lambda root: (root / "*.h5", {}),
    "zarr": lambda root: (root / "*.zarr", {}),
    "npy": lambda root: (root / "*.npy", {"sample_transform": with_draw}),
    "tar": lambda root: (root / "*.tar", {"fields": "cls"}),
    "tfrecord": lambda root: (root / "*.tfrecord", {"fields": "x"}),
    "windows": lambda root: (Windows(HDF5(root / "*.h5"), 2, 1), {}),
    "concat": lambda root: (concatenated(root), {}),
    "torchvision": lambda root: (image_folder(root), {}),
    "tensors": lambda root: (data.TensorDataset(torch.arange(21)), {}),
    "python": lambda root: (Noisy(21), {}),
}
ORDERS = {
    "in order": {},
    "shuffled": {"shuffle": True},
    "by chunks, rank 1 of 2": {"shuffle": "chunks", "rank": 1, "world_size": 2},
}
SAMPLERS = {
    "distributed": lambda: data.DistributedSampler(ROWS, 2, 1),
    "own generator": lambda: data.SubsetRandomSampler(range(21), generator()),
    "stateful": lambda: CountingSampler(9),
    "torchdata": lambda: StatefulDistributedSampler(ROWS, 2, 0),
}


def of_dataset(name, order):
    def build(root):
        dataset, arguments = DATASETS[name](root)
        return Loader(dataset, 4, **ORDERS[order], **arguments)

    return build


def of_sampler(make):
    return lambda root: Loader(Arrays(x=ROWS), 4, sampler=make(), sample_transform=with_draw)


LOADERS = {
    **{f"{name} {order}": of_dataset(name, order) for name in DATASETS for order in ORDERS},
    **{f"{name} sampler": of_sampler(make) for name, make in SAMPLERS.items()},
    "iterable": lambda root: Loader(Counting(11), 3),
    "iterable in workers": lambda root: Loader(Counting(11), 3, num_workers=2),
}


def flattened(batch):
    if isinstance(batch, tuple | list):
        return [value for each in batch for value in flattened(each)]
    return [round(value, 4) for value in batch.flatten().tolist()]


def two_epochs(build, root, state):
    """What a loader delivers from that state on, to the end of the epoch after it."""
    loader = build(root)
    loader.load_state_dict(state)
    values = flattened(list(loader))
    loader.set_epoch(state["epoch"] + state["finished"] + 1)
    return values + flattened(list(loader))


def main():
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        write_data(root := Path(folder))
        for (name, build), steps in itertools.product(LOADERS.items(), (2, None)):
            loader = build(root)
            loader.set_epoch(3)
            list(itertools.islice(loader, steps))
            state = json.loads(json.dumps(loader.state_dict()))
            lines.append(json.dumps([name, state, two_epochs(build, root, state)]))
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
