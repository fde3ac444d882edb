"""How the CPU path scales with threads, beside as many processes of one thread.

python benchmarks/threads.py PHOTOS
"""

import multiprocessing
import statistics
import sys
import time
from typing import Any

import turboloader
from turboloader import transforms as T
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._util.cpus import usable_cpus

SECONDS = 1.5
RECIPE = T.RandomResizedCrop(224) | T.RandomHorizontalFlip() | T.ToTensor() | T.Normalize(MEAN, STD)


def load(photos: str, threads: int, seed: int, together: Any, rates: Any) -> None:
    arguments = {"num_workers": threads, "transform": RECIPE, "seed": seed, "output": "numpy"}
    loader = turboloader.Loader(photos, 256, True, **arguments)

    def epochs() -> Any:
        while True:
            yield from (len(labels) for _, labels in loader)

    batches = epochs()
    for _ in range(4):  # The pool's pages are touched.
        next(batches)
    together.wait()
    for _ in range(3):  # What was made during the wait.
        next(batches)
    start, samples = time.perf_counter(), 0
    while (now := time.perf_counter()) < start + SECONDS:
        samples += next(batches)
    rates.put(samples / (now - start))
    for _ in range(2):  # So that the others are not timed on an idle machine.
        next(batches)


def rate(photos: str, processes: int, threads: int) -> float:
    fork = multiprocessing.get_context("fork")
    together, rates = fork.Barrier(processes), fork.SimpleQueue()
    jobs = [
        fork.Process(target=load, args=(photos, threads, seed, together, rates))
        for seed in range(processes)
    ]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
        if job.exitcode:
            sys.exit("a process failed")
    return sum(rates.get() for _ in jobs)


if __name__ == "__main__":
    photos, cpus = sys.argv[1], usable_cpus()
    for _ in turboloader.Loader(photos, 256, transform=T.CenterCrop(1), output="numpy"):
        pass  # This builds the index, and warms the page cache.
    for threads in (2**n for n in range(cpus.bit_length()) if 2**n < cpus):
        print(f"{threads} thread(s): {rate(photos, 1, threads):,.0f} images/s")
    rounds = [(rate(photos, 1, cpus), rate(photos, cpus, 1)) for _ in range(3)]
    shared, apart = map(statistics.median, zip(*rounds, strict=True))
    print(f"{cpus} threads: {shared:,.0f} images/s, {shared / apart:.0%} of {cpus} processes")
