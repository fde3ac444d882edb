"""Compares `Loader` with torch's `DataLoader` on the same hand-written datasets.

A trial builds one loader in a new process with an empty cache folder, and times its first epoch
and then later ones. The two loaders take turns, and each is reported at its best worker count.
"""

import argparse
import importlib
import itertools
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unittest import mock

import PIL.Image
import torch
from torch.utils.data import DataLoader

from turboloader import Loader
from turboloader._cli.bench.photos import distinct_copy
from turboloader._util.cpus import usable_cpus

R = TypeVar("R")
TORCH_THREADS = torch.get_num_threads()


class Rates(NamedTuple):
    """The samples per second in the first epoch and in later ones."""

    first: float
    later: float
    workers: int


class Row(NamedTuple):
    name: str
    uses_pillow: bool
    samples: int
    ours: Rates
    theirs: Rates

    @property
    def ratio(self) -> float:
        return self.ours.later / self.theirs.later

    def __str__(self) -> str:
        cells = [
            self.name,
            "yes" if self.uses_pillow else "no",
            f"{self.samples:,}",
            *(f"{each.later:,.0f} ({each.workers})" for each in (self.theirs, self.ours)),
            f"{self.ratio:.2f}x",
            f"{self.ours.first / self.theirs.first:.2f}x",
        ]
        return f"| {' | '.join(cells)} |"


def in_new_process(function: Callable[..., R], *arguments: Any) -> R:
    """Calls the function in a forked child, which finds the libraries already imported."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function(*arguments)))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        raise ChildProcessError("its process failed, as shown above") from None
    finally:
        child.join()


def probe(dataset: Any) -> tuple[float, bool]:
    """Returns the seconds that a sample takes, and whether Pillow opens a file for it."""
    with mock.patch.object(PIL.Image, "open", wraps=PIL.Image.open) as spy:
        dataset[0]
    indices = range(0, len(dataset), math.ceil(len(dataset) / 16))
    start = time.process_time()
    for index in indices:
        dataset[index]
    return (time.process_time() - start) / len(indices), spy.called


def copies(photos: list[Path], count: int) -> Path:
    """Returns class folders with `count` photos, no two of which can share an index."""
    root = Path(tempfile.gettempdir(), f"photos-{count}")
    if not root.exists():
        for number, photo in zip(range(count), itertools.cycle(photos)):
            copy = root / photo.parent.name / f"{number}-{photo.name}"
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(distinct_copy(photo.read_bytes(), number))
    return root


def trial(kind: Any, dataset: Any, workers: int, seconds: float, options: dict[str, Any]) -> Rates:
    torch.set_num_threads(TORCH_THREADS)
    os.environ["TURBOLOADER_CACHE_DIR"] = tempfile.mkdtemp()
    start = time.perf_counter()
    loader = kind(dataset, num_workers=workers, persistent_workers=workers > 0, **options)
    for _ in loader:
        pass
    first = len(dataset) / (time.perf_counter() - start)

    start, epochs = time.perf_counter(), 0
    while not epochs or time.perf_counter() - start < seconds * 0.75:
        for _ in loader:
            pass
        epochs += 1
    return Rates(first, epochs * len(dataset) / (time.perf_counter() - start), workers)


def measure(name: str, cases: Any, photos: list[Path], arguments: argparse.Namespace) -> Row:
    dataset = cases.CASES[name](str(arguments.photos))
    cost, uses_pillow = in_new_process(probe, dataset)
    if len(dataset) == len(photos):  # Otherwise the case has a size of its own, as CIFAR has.
        # The batches divide evenly among the workers, so that none idles at the end of an epoch.
        unit = arguments.batch_size * math.lcm(*filter(None, arguments.workers))
        count = unit * max(1, round(arguments.seconds * usable_cpus() / cost / unit))
        dataset = cases.CASES[name](str(copies(photos, count)))
    options = {
        "batch_size": arguments.batch_size,
        "shuffle": True,
        "collate_fn": cases.COLLATE[name],
    }

    def run(kind: Any, workers: int) -> Rates:
        return in_new_process(trial, kind, dataset, workers, arguments.seconds, options)

    kinds = (Loader, DataLoader)
    search = [[run(kind, workers) for kind in kinds] for workers in arguments.workers]
    rounds = [[max(each, key=lambda rates: rates.later) for each in zip(*search, strict=True)]]
    for _ in range(arguments.rounds - 1):
        rounds.append(
            [run(kind, best.workers) for kind, best in zip(kinds, rounds[0], strict=True)]
        )
    ours, theirs = (median(each) for each in zip(*rounds, strict=True))
    return Row(name, uses_pillow, len(dataset), ours, theirs)


def median(trials: tuple[Rates, ...]) -> Rates:
    first, later, workers = zip(*trials, strict=True)
    return Rates(statistics.median(first), statistics.median(later), workers[0])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders of JPEGs")
    parser.add_argument(
        "--cases",
        type=Path,
        default=Path(__file__).with_name("handwritten_datasets.py"),
        help="a Python file with the dicts CASES, of functions from a folder to a dataset, and "
        "COLLATE, of their collate functions",
    )
    parser.add_argument("--only", nargs="+", metavar="CASE", help="the cases to run")
    parser.add_argument(
        "--seconds",
        type=float,
        default=3,
        help="about how long an epoch of DataLoader lasts; a trial takes twice as long",
    )
    parser.add_argument(
        "--workers",
        type=int,
        nargs="+",
        default=[0, usable_cpus(), usable_cpus() + 1],
        help="the worker counts to try",
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="the number of trials at the best worker count"
    )
    parser.add_argument("--batch-size", type=int, default=32)
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    warnings.filterwarnings("ignore", "This DataLoader will create|this loader runs in Python")
    torch.set_num_threads(1)  # A forked child would hang on the threads that OpenMP had started.
    sys.path.insert(0, str(arguments.cases.parent))
    cases = importlib.import_module(arguments.cases.stem)
    names = arguments.only or list(cases.CASES)
    if unknown := sorted(set(names) - set(cases.CASES)):
        sys.exit(f"there is no case {unknown[0]}; choose from {', '.join(cases.CASES)}")
    photos = sorted(arguments.photos.glob("*/*"))

    print(
        "| Case | Decodes with Pillow | Samples | DataLoader, samples/s (workers) "
        "| Loader, samples/s (workers) | Later epochs | First epoch |\n"
        "|---|---|--:|--:|--:|--:|--:|",
        flush=True,
    )
    rows = []
    with tempfile.TemporaryDirectory() as tempfile.tempdir:  # It gets what the cases write, too.
        for name in names:
            try:
                rows.append(measure(name, cases, photos, arguments))
                print(rows[-1], flush=True)
            except ChildProcessError as error:
                print(f"{name}: {error}", file=sys.stderr)
    if ratios := [row.ratio for row in rows if row.uses_pillow]:
        mean = statistics.geometric_mean(ratios)
        print(f"| Geometric mean of {len(ratios)} cases | yes | | | | {mean:.2f}x | |")
    return int(len(rows) < len(names))


if __name__ == "__main__":
    sys.exit(main())
