"""How many CPUs this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path


def _quota(folder: Path) -> int | None:
    """One control group's limit in CPUs, in either version's files."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
        except (OSError, ValueError):  # Absent, or "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def _quotas(root: Path) -> Iterator[int]:
    """The limits of our control group and of every group above it."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or "cpu" in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                if quota := _quota(root / "sys/fs/cgroup" / controllers / folder):
                    yield quota


def usable_cpus(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([allowed or 1, *_quotas(root)])


def default_workers() -> int:
    """This rank's share of the usable CPUs."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return max(usable_cpus() // max(int(ranks) if ranks.isdigit() else 1, 1), 1)
