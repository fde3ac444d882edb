"""Loads shuffled rows of a table in memory, beside NumPy's indexing, on more and more threads."""

import argparse
import statistics
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

import turboloader
from turboloader._util.cpus import usable_cpus


class Indexing:
    """The loop that one writes by hand: a permutation, and an index into each column."""

    def __init__(self, columns: dict[str, Any], batch_size: int) -> None:
        self._columns = list(columns.values())
        self._batch_size = batch_size

    def __iter__(self) -> Iterator[Any]:
        order = np.random.default_rng().permutation(len(self._columns[0]))
        for start in range(0, len(order), self._batch_size):
            rows = order[start : start + self._batch_size]
            yield [torch.from_numpy(column[rows]) for column in self._columns]


def rate(loader: Iterable[Any]) -> float:
    start = time.perf_counter()
    return sum(len(batch[0]) for batch in loader) / (time.perf_counter() - start)


def race(title: str, columns: dict[str, Any], batch_size: int) -> None:
    loaders: dict[str, Iterable[Any]] = {"NumPy": Indexing(columns, batch_size)}
    for workers in (2**n for n in range(usable_cpus().bit_length())):
        loaders[f"{workers} worker(s)"] = turboloader.Loader(
            turboloader.Arrays(**columns),
            batch_size,
            True,
            num_workers=workers,
            fields=list(columns),
        )
    rounds = [[rate(loader) for loader in loaders.values()] for _ in range(5)]
    rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
    print(title)
    for name, each in zip(loaders, rates, strict=True):
        print(f"  {name:14}{each:14,.0f} rows/s {each / rates[0]:6.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--batch-size", type=int, default=256)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(0), arguments.rows
    table = {f"c{n}": rng.random(rows, np.float32) for n in range(50)}
    race("50 columns of one float", table, arguments.batch_size)
    pair = {"x": rng.random((rows, 64), np.float32), "y": np.arange(rows)}
    race("64 floats and a label", pair, arguments.batch_size)


if __name__ == "__main__":
    main()
