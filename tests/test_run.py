"""`turboloader run` is `python`, but for the patch, which reaches the processes that it starts."""

import json
import os
import subprocess
import sys

import pytest
from test_torchrun import torchrun, write_script

from turboloader._cli import main

RUN = ("-m", "turboloader", "run")


def python(*arguments, cwd=None, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=400,
        cwd=cwd,
        env={**os.environ, **environment},
    )
    return done.returncode, done.stdout, done.stderr


SELF_PORTRAIT = """
    import sys

    print(sys.argv, sys.path, __name__, __file__, sys.flags, sys.stdout.write_through)
    print(sorted({"numpy", "torch", "turboloader"} & set(sys.modules)))
    if "--help" in sys.argv:
        sys.exit(7)
    raise OSError("the script failed")
"""


@pytest.mark.parametrize(
    ("options", "program", "status"),
    [
        ([], ["scripts/train.py", "--help", "--version", "-m", "x", "--", "-h"], 7),
        (["-u", "-O"], ["-m", "scripts.train", "--", "--v"], 1),
        (["-B"], ["missing.py"], 2),
    ],
)
def test_the_script_cannot_tell_it_from_python(options, program, status, tmp_path):
    (tmp_path / "scripts").mkdir()
    write_script(tmp_path / "scripts/train.py", SELF_PORTRAIT)
    expected = python(*options, *program, cwd=tmp_path)
    assert expected[0] == status
    assert python(*options, *RUN, *program, cwd=tmp_path) == expected


def test_the_users_sitecustomize_still_runs(tmp_path):
    write_script(tmp_path / "sitecustomize.py", "owner = 'user'")
    script = write_script(tmp_path / "a.py", "import sitecustomize; print(sitecustomize.owner)")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert python(*RUN, script, PYTHONPATH=path) == (0, "user\n", "")


def test_a_missing_script_is_asked_for(capsys):
    assert main(["run", "-m"]) == 1
    assert "name a script" in capsys.readouterr().err


def test_a_python_that_cannot_be_patched_is_refused():
    status, _, error = python("-E", *RUN, "train.py")
    assert (status, "the option -E" in error) == (1, True)


SPAWNING = """
    import sys
    import torch
    from torch.utils.data import DataLoader

    class Squares:
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return index**2

    def train(rank):
        loader = DataLoader(Squares(), 4, num_workers=1, multiprocessing_context="spawn")
        print([batch.tolist() for batch in loader], loader.stats()["samples"])

    if __name__ == "__main__":
        if sys.argv[1:]:
            import turboloader

            turboloader.patch_torch()
        torch.multiprocessing.spawn(train)
"""


@pytest.mark.slow
@pytest.mark.parametrize("by_command", [True, False])
def test_spawned_ranks_are_patched_and_their_workers_find_the_main_module(by_command, tmp_path):
    script = write_script(tmp_path / "train.py", SPAWNING)
    status, printed, error = python(*RUN, script) if by_command else python(script, "patch")
    assert (status, printed) == (0, "[[0, 1, 4, 9]] 4\n"), error


SHARDED = """
    import json, os, sys
    import accelerate
    from torch.utils.data import DataLoader

    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(DataLoader(range(13), 3, shuffle=True))
    seen = [x for batch in loader for x in accelerator.gather_for_metrics(batch).tolist()]
    with open(f"{sys.argv[1]}/{os.environ['RANK']}.json", "w") as file:
        json.dump([sorted(seen), loader.stats()["samples"]], file)
    accelerator.wait_for_everyone()
    accelerator.end_training()
"""


@pytest.mark.slow
def test_under_torchrun_accelerate_shards_the_patched_loader(tmp_path):
    done = torchrun(2, *RUN, write_script(tmp_path / "train.py", SHARDED), tmp_path)
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        assert json.loads((tmp_path / f"{rank}.json").read_text()) == [list(range(13)), 9]
