"""Holds what is particular to Linux, each with a portable way for other systems such as macOS."""

import contextlib
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from turboloader import _core

IS_LINUX = sys.platform == "linux"


def allowed_cpus() -> set[int]:
    """Returns the CPUs that our threads run on, ignoring OpenMP's binding of the main thread."""
    if not IS_LINUX:
        return set(range(os.cpu_count() or 1))
    return {*os.sched_getaffinity(0), *_core.openmp_cpus()}


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if IS_LINUX else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def anonymous_file() -> int:
    """Returns the descriptor of a file with no name, for memory that processes share."""
    if IS_LINUX:
        return os.memfd_create("turboloader")  # The size of /dev/shm does not limit it.
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def path_of_descriptor(descriptor: int) -> str:
    return f"{'/proc/self' if IS_LINUX else '/dev'}/fd/{descriptor}"


def may_map_another_file(address: int, path: str) -> bool:
    """Returns whether the file that is mapped at an address may have been replaced or moved."""
    if not IS_LINUX:
        return True
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            start, end = (int(each, 16) for each in line.partition(" ")[0].split("-"))
            if start <= address < end:
                return not line.rstrip("\n").endswith(f" {path}")
    return False


class Process(NamedTuple):
    parent: int
    cpu_seconds: float  # On Linux, this includes the children that have ended.


def processes() -> dict[int, Process]:
    found = {}
    if not IS_LINUX:
        for pid, parent, clock in map(
            str.split, _ps("-A", "-o", "pid=", "-o", "ppid=", "-o", "time=")
        ):
            days, _, clock = clock.rpartition("-")
            seconds = sum(float(x) * 60**n for n, x in enumerate(reversed(clock.split(":"))))
            found[int(pid)] = Process(int(parent), 86400 * int(days or 0) + seconds)
        return found
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # It has just ended.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            ticks = sum(map(int, fields[11:15]))
            found[int(pid)] = Process(int(fields[1]), ticks / os.sysconf("SC_CLK_TCK"))
    return found


def uncounted_cpu_seconds() -> float:
    """Returns the time of our children that have ended, if `processes` leaves it out."""
    return 0 if IS_LINUX else os.times().children_user + os.times().children_system


def memory_bytes(pid: int) -> int:
    """Returns a process's resident memory. On Linux, a shared page counts only by its share."""
    if not IS_LINUX:
        return 1024 * sum(map(int, _ps("-o", "rss=", "-p", str(pid))))
    rollup = Path(f"/proc/{pid}/smaps_rollup")  # Not every kernel has it.
    try:
        lines = (rollup if rollup.exists() else rollup.with_name("smaps")).read_bytes().splitlines()
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))


def _ps(*arguments: str) -> list[str]:
    return subprocess.run(["ps", *arguments], capture_output=True, text=True).stdout.splitlines()
