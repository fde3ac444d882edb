"""The default number of workers, and the CPUs that they run on."""

import os

import pytest
from helpers import run_python, write

from turboloader._util.cpus import default_workers, usable_cpus


def pretend(root, monkeypatch, affinity, groups, files):
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(affinity)))
    write(root / "proc/self/cgroup", groups.encode())
    for name, content in files.items():
        write(root / "sys/fs/cgroup" / name, content.encode())


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}),
        (
            "2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_a_quota_limits_the_usable_cpus(tmp_path, monkeypatch, groups, files):
    pretend(tmp_path, monkeypatch, 8, groups, {})
    assert usable_cpus(tmp_path) == 8
    pretend(tmp_path, monkeypatch, 8, groups, files)
    assert usable_cpus(tmp_path) == 1


@pytest.mark.parametrize(
    ("affinity", "groups", "files", "expected"),
    [
        (128, "0::/", {}, 16),
        (16, "0::/", {}, 16),  # Each rank is bound to its own share.
        (64, "0::/", {}, 16),  # Four ranks are bound to each socket.
        (4, "0::/", {}, 4),
        (16, "0::/job", {"job/cpu.max": "3200000 100000"}, 4),
        (16, "0::/job", {"job/cpuset.cpus.effective": "0-22,40\n"}, 3),
        (16, "3:cpuset:/job", {"cpuset/job/cpuset.cpus": "0-15\n"}, 2),
        (16, "0::/job", {"cpuset.cpus.effective": "32-39\n"}, 16),  # That group is not ours.
    ],
)
def test_eight_ranks_share_the_cpus_of_their_job(
    tmp_path, monkeypatch, affinity, groups, files, expected
):
    pretend(tmp_path, monkeypatch, affinity, groups, files)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "8")
    assert default_workers(tmp_path) == expected


BOUND_BY_OPENMP = """
    import os, sys
    from pathlib import Path

    os.sched_setaffinity(0, map(int, sys.argv[1:]))  # As taskset does.
    import torch
    from turboloader import Arrays, Loader

    loader = Loader(Arrays(x=torch.arange(10**6)), 1000)
    batches = iter(loader)
    for _ in range(100):
        next(batches)
    tasks = Path("/proc/self/task").iterdir()
    ours = [int(task.name) for task in tasks if (task / "comm").read_text() == "turboloader\\n"]
    print(len(os.sched_getaffinity(0)), [sorted(os.sched_getaffinity(task)) for task in ours])
"""


@pytest.mark.slow
@pytest.mark.skipif(usable_cpus() < 2, reason="it needs two CPUs")
@pytest.mark.parametrize("count", [1, 2])
def test_threads_run_on_all_of_the_process_cpus_though_openmp_binds_the_main_one(count):
    cpus = sorted(os.sched_getaffinity(0))[-count:]
    found = run_python(
        BOUND_BY_OPENMP, *cpus, env={"OMP_PROC_BIND": "CLOSE", "OMP_PLACES": "threads"}
    )
    assert found == f"1 {[cpus] * count}\n"
