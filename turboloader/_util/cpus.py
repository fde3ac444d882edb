"""Counts the CPUs that this process may use, given its affinity and its control groups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from turboloader._util.platform import allowed_cpus


def _quota(folder: Path) -> int | None:
    """Returns one control group's limit in CPUs, from the files of cgroup v2 or v1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
        except (OSError, ValueError):  # The file is absent, or it says "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def _cpuset(folder: Path) -> set[int]:
    """Parses one control group's CPU list, such as 0-3,8. The set is empty if it has no list."""
    for name in ("cpuset.cpus.effective", "cpuset.effective_cpus", "cpuset.cpus"):
        try:
            spans = [span.split("-") for span in (folder / name).read_text().split(",")]
            return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}
        except (OSError, ValueError):
            continue
    return set()


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """Yields the folders of this process's control group and of every group above it."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            relative = Path(group.lstrip("/"))
            for folder in (relative, *relative.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def _quotas(root: Path) -> Iterator[int]:
    return filter(None, map(_quota, _groups(root, "cpu")))


def usable_cpus(root: Path = Path("/")) -> int:
    return min([len(allowed_cpus()), *_quotas(root)])


def _job_cpus(root: Path) -> int:
    """Returns the number of CPUs that all the ranks on this machine have between them."""
    own = allowed_cpus()
    cpusets = [cpus for cpus in map(_cpuset, _groups(root, "cpuset")) if cpus >= own]
    return min([max(os.cpu_count() or 1, len(own)), *map(len, cpusets), *_quotas(root)])


def default_workers(root: Path = Path("/")) -> int:
    """Returns this rank's share of the job's CPUs. A launcher may have bound it to that share."""
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = _job_cpus(root) // max(int(ranks) if ranks.isdigit() else 1, 1)
    return max(min(len(allowed_cpus()), share), 1)
