"""Reads the CPU time and memory of this process and its descendants from Linux's /proc."""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path


def _statuses() -> dict[int, list[bytes]]:
    """Returns, for each process of the tree, the fields of its `stat` that follow the name."""
    everyone = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):  # It has just ended.
            everyone[int(pid)] = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    tree = [os.getpid()]
    for parent in tree:
        tree += [pid for pid, fields in everyone.items() if fields and int(fields[1]) == parent]
    return {pid: everyone[pid] for pid in tree}


def cpu_seconds() -> float:
    """Returns user and system time, including that of children that have ended."""
    ticks = sum(int(field) for fields in _statuses().values() for field in fields[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def memory_bytes() -> int:
    """Returns the proportional set size (PSS), which counts a shared page only once."""
    total = 0
    for pid in _statuses():
        rollup = Path(f"/proc/{pid}/smaps_rollup")  # Not every kernel has it.
        with contextlib.suppress(OSError):
            lines = (rollup if rollup.exists() else rollup.with_name("smaps")).read_bytes()
            total += sum(int(x.split()[1]) for x in lines.splitlines() if x.startswith(b"Pss:"))
    return total * 1024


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
