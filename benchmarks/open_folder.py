"""Times opening a folder of ImageNet's size beside torchvision, and weighs what that keeps.

The files are empty: opening reads only names.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import torchvision

import turboloader

OPENERS = {"turboloader": turboloader.Loader, "torchvision": torchvision.datasets.ImageFolder}


def status_bytes(name: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) * 1024


def measure(name: str, root: str) -> tuple[float, int, int]:
    """Seconds, resident bytes kept, and resident bytes at the peak."""
    before = status_bytes("VmRSS")
    start = time.perf_counter()
    opened = OPENERS[name](root)
    seconds = time.perf_counter() - start
    kept = status_bytes("VmRSS") - before
    del opened
    return seconds, kept, status_bytes("VmHWM") - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_300_000)
    parser.add_argument("--classes", type=int, default=1000)
    arguments = parser.parse_args()

    results: dict[str, list[tuple[float, int, int]]] = {name: [] for name in OPENERS}
    with tempfile.TemporaryDirectory() as root:
        for number in range(arguments.classes):
            folder = Path(root, f"n{number:08}")
            folder.mkdir()
            for file in range(number, arguments.files, arguments.classes):
                (folder / f"{folder.name}_{file}.JPEG").touch()
        for name in list(OPENERS) * 3:
            with multiprocessing.get_context("fork").Pool(1) as fresh_process:
                results[name].append(fresh_process.apply(measure, (name, root)))

    for name, rounds in results.items():
        seconds, kept, peak = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name:12}{seconds:6.2f} s{kept / arguments.files:6.0f} bytes a file kept,"
            f"{peak / arguments.files:5.0f} at the peak"
        )


if __name__ == "__main__":
    main()
