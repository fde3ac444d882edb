"""turboloader against itself: containers against a folder, orders, and the cost of opening."""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from turboloader import Loader, TFRecord
from turboloader import transforms as T
from turboloader._cli.bench import process_tree
from turboloader._cli.bench.workload import MEAN, STD

TRAIN = T.RandomResizedCrop(224) | T.RandomHorizontalFlip() | T.ToTensor() | T.Normalize(MEAN, STD)


def race(loaders: dict[str, Any], rounds: int) -> None:
    """Epochs take turns. The first round only warms the page cache."""
    rates: dict[str, list[float]] = {name: [] for name in loaders}
    for number in range(rounds + 1):
        for name in list(loaders)[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            samples = sum(len(batch[0]) for batch in loaders[name])
            rates[name].append(samples / (time.perf_counter() - start))
    first = next(iter(rates.values()))[1:]
    for name, (_, *own) in rates.items():
        share = statistics.median(a / b for a, b in zip(own, first, strict=True))
        print(f"{name:44}{statistics.median(own):12,.0f} samples/s{share:8.1%}")


def opening(records: Path) -> None:
    content = records.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TURBOLOADER_CACHE_DIR"] = folder
        kept = []
        for copies in (1, 10):
            path = Path(folder, f"{copies}.tfrecord")
            with path.open("wb") as file:
                file.writelines([content] * copies)
            time.sleep(0.1)
            seconds = []
            for _ in range(2):
                before, start = process_tree.memory_bytes(), time.perf_counter()
                kept.append(source := TFRecord(path))
                seconds.append(time.perf_counter() - start)
                if len(seconds) == 1:
                    each = (process_tree.memory_bytes() - before) / len(source)
            print(
                f"opening {len(source):9,} records: {seconds[0]:.3f} s, again {seconds[1]:.4f} s, "
                f"{each:.0f} bytes kept for each"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="as given to write_formats.py")
    parser.add_argument("data", type=Path, help="what that wrote")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    data = arguments.data
    opening(data / "rows.tfrecord")

    usual = ["image", "label"]
    jpegs = {
        Path(arguments.photos): usual,
        data / "jpegs.tfrecord": usual,
        data / "jpegs.tar": ["jpg", "cls"],
        data / "jpegs.h5": usual,
    }
    loaders = {p.name: Loader(p, 256, True, fields=f, transform=TRAIN) for p, f in jpegs.items()}
    race(loaders, arguments.rounds)
    for name in ("rows-gzip.h5", "rows-zstd.zarr"):
        loaders = {
            f"{name}, shuffle={shuffle!r}": Loader(data / name, 256, shuffle, fields=["x", "y"])
            for shuffle in (False, "chunks")
        }
        race(loaders, arguments.rounds)


if __name__ == "__main__":
    main()
