"""Races tables and archives: against `datasets`, pyarrow, and the same photos in a folder.

python benchmarks/tables.py PHOTOS
"""

import csv
import os
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from formats import TRAIN
from torch.utils.data import DataLoader
from torchvision import transforms

from turboloader import Array, Image, ImageFolder, Label, Loader, Table
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._util.cpus import usable_cpus

ROUNDS, ROWS = 3, 200_000


def race(title: str, builders: dict[str, Callable[[], Iterable[Any]]]) -> None:
    """Each round times two epochs of every loader, from an empty cache. The first is the peer."""
    seconds: dict[str, list[tuple[float, float]]] = {name: [] for name in builders}
    for _ in range(ROUNDS):
        for name, build in builders.items():
            with tempfile.TemporaryDirectory() as os.environ["TURBOLOADER_CACHE_DIR"]:
                start = time.perf_counter()
                loader = build()
                batches = sum(1 for _ in loader)
                middle = time.perf_counter()
                assert batches == sum(1 for _ in loader)
                seconds[name].append((middle - start, time.perf_counter() - middle))
    medians = {x: list(map(statistics.median, zip(*y, strict=True))) for x, y in seconds.items()}
    peer_first, peer_later = next(iter(medians.values()))
    print(title)
    for name, (first, later) in medians.items():
        leads = f"first epoch {peer_first / first:5.2f}x, later {peer_later / later:5.2f}x"
        print(f"  {name:34} {leads} ({later:.2f} s)")


def write_photos(photos: ImageFolder, out: Path) -> None:
    paths = [Path(photos.locate(index)) for index in range(len(photos))]
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    features = datasets.Features(image=datasets.Image(), label=datasets.Value("int64"))
    rows = datasets.Dataset.from_dict({"image": images, "label": photos.targets}, features)
    rows.to_parquet(out / "plain.parquet")
    pq.write_table(rows.data.table, out / "snappy.parquet", row_group_size=100)
    with open(out / "photos.csv", "w", newline="") as file:
        cells = [(path.relative_to(photos.root), path.parent.name) for path in paths]
        csv.writer(file).writerows([("file", "label"), *cells])
    for name, method in {"stored": zipfile.ZIP_STORED, "deflated": zipfile.ZIP_DEFLATED}.items():
        with zipfile.ZipFile(out / f"{name}.zip", "w", method) as archive:
            for path in paths:
                archive.write(path, path.relative_to(photos.root))


def race_photos(photos: ImageFolder, out: Path) -> None:
    def ours(source: Callable[[], Any]) -> Callable[[], Loader]:
        return lambda: Loader(source(), 64, True, transform=TRAIN)

    t = transforms
    recipe = t.Compose(
        [t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(MEAN, STD)]
    )
    converted = datasets.Dataset.from_parquet(str(out / "plain.parquet"), cache_dir=str(out))
    mapped = converted.with_transform(
        lambda x: {**x, "image": [recipe(image.convert("RGB")) for image in x["image"]]}
    )
    pair, by_csv = ["image", "label"], [Image("file"), Label("label")]
    race(
        "Photos, against datasets",
        {
            "datasets in DataLoader": lambda: DataLoader(
                mapped, 64, True, num_workers=2 * usable_cpus(), persistent_workers=True
            ),
            "a folder": ours(lambda: photos.root),
            "Parquet, not compressed": ours(lambda: Table(out / "plain.parquet", fields=pair)),
            "Parquet, with pyarrow's defaults": ours(
                lambda: Table(out / "snappy.parquet", fields=pair)
            ),
            "the dataset object": ours(lambda: Table(converted, fields=pair)),
            "CSV": ours(lambda: Table(out / "photos.csv", photos.root, fields=by_csv)),
            "zip, stored": ours(lambda: out / "stored.zip"),
            "zip, deflated": ours(lambda: out / "deflated.zip"),
        },
    )


class InMemory:
    """Calls `read` with the shuffled rows of each batch."""

    def __init__(self, rows: int, read: Callable[[Any], Any]) -> None:
        self._rows, self._read = rows, read

    def __iter__(self) -> Iterator[Any]:
        order = np.random.default_rng().permutation(self._rows)
        return (self._read(order[start : start + 256]) for start in range(0, self._rows, 256))


def padded_tokens(path: Path) -> InMemory:
    lists = pq.read_table(path)["ids"].combine_chunks()
    values, offsets = lists.values.to_numpy(), lists.offsets.to_pylist()

    def read(rows: Any) -> torch.Tensor:
        runs = [values[offsets[row] : offsets[row + 1]] for row in rows.tolist()]
        batch = np.zeros((len(runs), max(map(len, runs))), np.int32)
        for line, run in zip(batch, runs, strict=True):
            line[: len(run)] = run
        return torch.from_numpy(batch)

    return InMemory(len(lists), read)


def indexed_columns(path: Path) -> InMemory:
    table = pq.read_table(path)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return InMemory(
        len(table), lambda rows: {x: torch.from_numpy(y[rows]) for x, y in columns.items()}
    )


def race_numbers(out: Path) -> None:
    rng = np.random.default_rng(0)
    ends = np.clip(rng.lognormal(5.8, 0.7, ROWS // 2), 16, 1024).astype(np.int32).cumsum()
    lists = pa.ListArray.from_arrays(
        np.append(0, ends), rng.integers(50_000, size=ends[-1], dtype=np.int32)
    )
    pq.write_table(pa.table({"ids": lists}), tokens := out / "tokens.parquet")
    columns = {f"x{n}": rng.random(ROWS, np.float32) for n in range(40)}
    columns |= {f"c{n}": rng.integers(1000, size=ROWS) for n in range(10)}
    pq.write_table(pa.table(columns), table := out / "table.parquet")
    race(
        "Lists of tokens",
        {
            "pyarrow and NumPy": lambda: padded_tokens(tokens),
            "turboloader": lambda: Loader(tokens, 256, True, fields=Array("ids", pad=0)),
        },
    )
    race(
        "50 columns of numbers",
        {
            "pyarrow and NumPy": lambda: indexed_columns(table),
            "turboloader": lambda: Loader(table, 256, True),
        },
    )


if __name__ == "__main__":
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        race_numbers(Path(folder))
        write_photos(source := ImageFolder(sys.argv[1]), Path(folder))
        race_photos(source, Path(folder))
