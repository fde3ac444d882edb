"""Real ranks on gloo: sharding, and the examples, which are killed and resumed."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from writers import write_tar

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parent.parent / "examples"


def torchrun(ranks, script, *arguments, **environment):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    offline = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [*command, *rendezvous, script, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        env={**os.environ, **offline, **{k: str(v) for k, v in environment.items()}},
    )


def write_script(path, code):
    path.write_text(textwrap.dedent(code))
    return path


SHARDING = """
    import json, sys, warnings
    import torch, torch.distributed as dist
    from turboloader import Loader, WebDataset

    source = WebDataset(sys.argv[1], fields="cls")  # All ranks index it at once.
    loaders = {
        f"{size} {tail}": Loader(
            source.subset(range(size)), 5, True, distributed=True, tail=tail, seed=0
        )
        for size in (21, 1) for tail in ("pad", "drop", "exact")
    }
    loaders["python"] = Loader(range(21), 5, True, num_workers=1, distributed=True, seed=0)
    dist.init_process_group("gloo")

    report = {}
    for name, loader in loaders.items():
        batches = []
        for batch in loader:
            batches.append(batch.tolist())
            if not name.endswith("exact"):
                dist.all_reduce(torch.ones(1))  # It would hang if the ranks were out of step.
        assert len(loader) == len(batches)
        report[name] = sum(batches, [])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unsharded = Loader(source, 21)
        list(unsharded), list(unsharded), list(Loader(source, 21, distributed=False))
    report["warnings"] = [str(each.message) for each in caught]

    reports = [None] * dist.get_world_size()
    dist.all_gather_object(reports, report)
    if dist.get_rank() == 0:
        print(json.dumps(reports))
    dist.destroy_process_group()
"""


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_ranks_cover_each_epoch_in_step(ranks, tmp_path, cache):
    for shard, numbers in enumerate([range(19), range(19, 21)]):
        write_tar(tmp_path / f"{shard}.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])
    done = torchrun(ranks, write_script(tmp_path / "run.py", SHARDING), tmp_path / "*.tar")
    assert done.returncode == 0, done.stderr
    reports = json.loads(done.stdout)

    def together(name):
        return sorted(itertools.chain(*(report[name] for report in reports)))

    assert together("21 exact") == sorted(set(together("21 pad"))) == list(range(21))
    assert len(together("21 pad")) == {2: 22, 3: 21}[ranks]
    assert len(set(together("21 drop"))) == {2: 20, 3: 21}[ranks]
    assert [together(f"1 {tail}") for tail in ("pad", "drop", "exact")] == [[0] * ranks, [], [0]]
    for report in reports:
        assert report["python"] == report["21 pad"]
        [warning] = report["warnings"]
        assert f"each of the {ranks} ranks will get the whole dataset" in warning


# Runs an example, notes its weights after each update, and dies in place of update number KILL_AT.
WATCHER = """
    import itertools, os, runpy, signal, sys
    import torch
    from torch.optim import optimizer as hooks

    count = itertools.count(1)

    def before(optimizer, *_):
        if next(count) == int(os.environ["KILL_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)

    def after(optimizer, *_):
        if os.environ["RANK"] == "0":
            weights = [p.flatten() for group in optimizer.param_groups for p in group["params"]]
            with open(os.environ["WEIGHTS"], "a") as file:
                print(torch.cat(weights).detach().numpy().tobytes().hex(), file=file)

    hooks.register_optimizer_step_pre_hook(before)
    hooks.register_optimizer_step_post_hook(after)
    sys.argv = sys.argv[1:]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("name", ["ddp", "lightning", "accelerate", "transformers"])
def test_an_example_that_is_killed_and_resumed_ends_as_one_left_alone(name, folder, tmp_path):
    watcher = write_script(tmp_path / "watcher.py", WATCHER)

    def run(place, kill_at=0):
        arguments = [folder, folder, tmp_path / place, "--batch-size=4", "--save-every=1"]
        weights = tmp_path / f"{place}.txt"
        example = EXAMPLES / f"train_{name}.py"
        done = torchrun(2, watcher, example, *arguments, KILL_AT=kill_at, WEIGHTS=weights)
        assert ("SIGKILL" if kill_at else " of 21 right") in done.stderr + done.stdout, done.stderr
        assert (done.returncode != 0) == bool(kill_at), done.stderr
        return weights.read_text().split()

    alone = run("alone")
    updates = 2 if name == "accelerate" else 3  # In an epoch.
    assert len(set(alone)) == 3 * updates
    run("killed", kill_at=updates + 1)  # At the end of an epoch,
    run("killed", kill_at=2)  # and in the middle of the next.
    assert list(dict.fromkeys(run("killed"))) == alone
