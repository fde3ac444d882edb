"""Adds up the CPU time and memory of this process and its descendants."""

import os
import threading
from collections.abc import Callable

from turboloader._util import platform


def _tree() -> dict[int, platform.Process]:
    everyone, tree = platform.processes(), [os.getpid()]
    for parent in tree:
        tree += [pid for pid, process in everyone.items() if process.parent == parent]
    return {pid: everyone[pid] for pid in tree}


def cpu_seconds() -> float:
    """Returns user and system time, including that of children that have ended."""
    return sum(each.cpu_seconds for each in _tree().values()) + platform.uncounted_cpu_seconds()


def memory_bytes() -> int:
    return sum(map(platform.memory_bytes, _tree()))


def peak_memory_bytes(work: Callable[[], object]) -> int:
    """Samples the memory while `work` runs. That costs CPU, so time nothing meanwhile."""
    samples = [memory_bytes()]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.05):
            samples.append(memory_bytes())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        done.set()
        sampler.join()
    return max(samples)
