"""In place of torch's DataLoader: the one-word change, Python data sets, a billion samples."""

import argparse
import multiprocessing
import random
import tempfile
import time
import warnings
from typing import Any

import numpy as np
import PIL.Image
import torch
from formats import TRAIN, race
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, transforms

from turboloader import Arrays, Loader, Raw
from turboloader._cli.bench import process_tree
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._util.cpus import usable_cpus


class Rows(Dataset[Any]):
    """About as light as a data set can be, so that the loader's own cost shows."""

    def __init__(self, noisy: bool) -> None:
        self._rows = np.random.default_rng(0).random((100_000, 64), np.float32)
        self._noisy = noisy

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        row = torch.from_numpy(self._rows[index])
        return (row + torch.randn(64) if self._noisy else row), index


class Thumbnails(Dataset[Any]):
    """As CIFAR-10 is loaded."""

    def __init__(self) -> None:
        t = transforms
        self._images = np.random.default_rng(0).integers(0, 256, (10_000, 32, 32, 3), np.uint8)
        self._transform = t.Compose([t.RandomCrop(32, 4), t.RandomHorizontalFlip(), t.ToTensor()])

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> Any:
        return self._transform(PIL.Image.fromarray(self._images[index])), index


def image_folder(photos: str, *more: Any) -> datasets.ImageFolder:
    t = transforms
    steps = [
        t.RandomResizedCrop(224),
        t.RandomHorizontalFlip(),
        t.ToTensor(),
        t.Normalize(MEAN, STD),
    ]
    return datasets.ImageFolder(photos, t.Compose([*steps, *more]))


def against_torch(name: str, dataset: Any, batch_size: int, workers: int, rounds: int) -> None:
    loaders = {
        f"{name}, {workers} workers: {kind.__name__}": kind(
            dataset, batch_size, True, num_workers=workers
        )
        for kind in (DataLoader, Loader)
    }
    race(loaders, rounds)


def billion(share: float) -> None:
    """In a new process, from before the file is opened."""
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(10**9)
        before, start = process_tree.memory_bytes(), time.perf_counter()
        loader = Loader(Arrays(x=Raw(file.name, "uint8")), 256, shuffle=True)
        if share:
            loader.load_state_dict({**loader.state_dict(), "stages": [[1, int(share * 10**9)]]})
        batches = iter(loader)
        next(batches)
        seconds, added = time.perf_counter() - start, process_tree.memory_bytes() - before
        print(
            f"a billion samples, first batch at {share:.0%}: {seconds:.3f} s, {added / 1e6:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of class folders")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    photos, rounds, cpus = arguments.photos, arguments.rounds, usable_cpus()
    warnings.filterwarnings("ignore", "this loader runs in Python")

    for share in (0, 0.9):
        process = multiprocessing.get_context("spawn").Process(target=billion, args=(share,))
        process.start()
        process.join()
    loaders = {
        "a path and our transforms": Loader(photos, 64, True, transform=TRAIN),
        "torchvision's ImageFolder": Loader(image_folder(photos), 64, True, num_workers=cpus),
    }
    race(loaders, rounds)
    unknown = transforms.Lambda(lambda image: image + random.random())
    some = torch.utils.data.Subset(image_folder(photos, unknown), range(1600))
    against_torch("photos with a Lambda", some, 64, cpus, rounds)
    for workers in (0, cpus):
        against_torch("thumbnails", Thumbnails(), 128, workers, rounds)
        against_torch("rows", Rows(noisy=False), 256, workers, rounds)
        against_torch("rows with noise", Rows(noisy=True), 256, workers, rounds)


if __name__ == "__main__":
    main()
