"""Loading from an HTTP server on loopback that adds 30 ms to every request.

python benchmarks/remote.py PHOTOS FOLDER [chunks] [tars] [cached]

It writes tar shards of the photos, and a Zarr array of tiles, into the folder.
"""

import contextlib
import io
import itertools
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import webdataset
import zarr
from write_formats import cut_tiles

import turboloader
from turboloader._cli.bench.workload import MEAN, STD

SHARDS, TILES, BATCH, ROUNDS = 16, 6400, 64, 3
PATTERN = f"{{00..{SHARDS - 1}}}.tar"


def write_tars(photos: turboloader.ImageFolder, folder: Path) -> None:
    folder.mkdir(parents=True)
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard:02}.tar", "w") as tar:
            for n in range(shard, len(photos), SHARDS):
                jpeg = Path(photos.locate(n)).read_bytes()
                for suffix, content in (("jpg", jpeg), ("cls", b"%d" % photos.targets[n])):
                    member = tarfile.TarInfo(f"{n:06}.{suffix}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def write(photos: turboloader.ImageFolder, folder: Path) -> None:
    write_tars(photos, folder)
    tiles = np.stack(list(itertools.islice(cut_tiles(photos), TILES)))
    zarr.create_array(folder / "tiles.zarr", data=tiles, chunks=(1, *tiles.shape[1:]))


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [sys.executable, Path(__file__).parent.parent / "tests/servers.py", folder, "30"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        yield server.stdout.readline().strip()


def recipe(steps: Any) -> Any:
    crop = [steps.RandomResizedCrop(224), steps.RandomHorizontalFlip()]
    return steps.Compose([*crop, steps.ToTensor(), steps.Normalize(MEAN, STD)])


def rate(loader: Iterable[Any], most_batches: int | None = None) -> float:
    start = time.perf_counter()
    batches = itertools.islice(loader, most_batches)
    samples = sum(len(x[0] if isinstance(x, tuple | list) else x) for x in batches)
    return samples / (time.perf_counter() - start)


class Rows(torch.utils.data.Dataset[Any]):
    def __init__(self, url: str) -> None:
        self.url, self.array = url, None

    def __len__(self) -> int:
        return TILES

    def __getitem__(self, index: int) -> Any:
        if self.array is None:
            self.array = zarr.open_array(self.url, mode="r")
        return self.array[index]


def race(loaders: dict[str, Callable[[], float]], count: int = ROUNDS) -> None:
    rounds = [[run() for run in loaders.values()] for _ in range(count)]
    for name, rates in zip(loaders, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {statistics.median(rates):,.0f}/s ({min(rates):,.0f}-{max(rates):,.0f})")


def report_bytes(loader: turboloader.Loader, stored: Iterable[Path]) -> None:
    stats = loader.stats()
    epochs = stats["samples"] / len(loader.dataset)
    share = stats["bytes_fetched"] / epochs / sum(path.stat().st_size for path in stored)
    print(f"an epoch fetches {share:.3f}x the stored bytes")


def of_tars(place: object, **options: Any) -> turboloader.Loader:
    source = turboloader.open(f"{place}/{PATTERN}", ["jpg", "cls"], **options)
    loader = turboloader.Loader(source, BATCH, True, transform=recipe(turboloader.transforms))
    rate(loader)  # This fills the JPEG index, and any disk cache.
    return loader


def cached(folder: Path, url: str) -> None:
    """The two are close, so it takes many rounds to tell them apart."""
    local, copied = of_tars(folder), of_tars(url, disk_cache_bytes=10**10)
    race({"tars, local": lambda: rate(local), "from the disk cache": lambda: rate(copied)}, 15)


def tars(folder: Path, url: str) -> None:
    def theirs(workers: int) -> Callable[[], float]:
        shards = webdataset.WebDataset(f"{url}/{PATTERN}", shardshuffle=SHARDS).shuffle(200)
        samples = (
            shards.decode("pil").to_tuple("jpg", "cls").map_tuple(recipe(torchvision.transforms))
        )
        return lambda: rate(torch.utils.data.DataLoader(samples, BATCH, num_workers=workers))

    local, remote = of_tars(folder), of_tars(url)
    race(
        {
            "tars, local": lambda: rate(local),
            "tars, remote": lambda: rate(remote),
            **{f"webdataset, {n} workers": theirs(n) for n in (2, 4)},
        }
    )
    report_bytes(remote, folder.glob("*.tar"))


def chunks(folder: Path, url: str) -> None:
    def theirs(workers: int) -> Callable[[], float]:
        """Its workers stay, so starting them is not timed. An epoch is a batch for each."""
        rows = Rows(f"{url}/tiles.zarr")
        sampler = torch.utils.data.RandomSampler(rows, num_samples=workers * BATCH)
        loader = torch.utils.data.DataLoader(
            rows, BATCH, sampler=sampler, num_workers=workers, persistent_workers=True
        )
        rate(loader)
        return lambda: rate(loader)

    peers = {f"DataLoader with zarr, {n} workers": theirs(n) for n in (2, 4, 16, 32)}
    ours = turboloader.Loader(f"{url}/tiles.zarr", BATCH, True)
    race({"Zarr, remote": lambda: rate(ours), **peers})
    report_bytes(ours, filter(Path.is_file, (folder / "tiles.zarr/c").rglob("*")))


if __name__ == "__main__":
    photos, folder, *only = sys.argv[1], Path(sys.argv[2]), *sys.argv[3:]
    if not folder.exists():
        write(turboloader.ImageFolder(photos), folder)
    with tempfile.TemporaryDirectory() as cache, served(folder) as url:
        os.environ["TURBOLOADER_CACHE_DIR"] = cache
        for measure in (chunks, tars, cached):
            if measure.__name__ in (only or [measure.__name__]):
                measure(folder, url)
