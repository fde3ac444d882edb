"""The portable side of the platform layer, which is what macOS gets, run on whatever this is."""

import os
import subprocess
import sys

import numpy as np
import pytest
from writers import assert_equal, read_all

from turboloader import Arrays
from turboloader._cli.bench import process_tree
from turboloader._util import cpus, platform

# A spawned worker imports its parent's script again, and so turns portable too.
SPAWNING = """
import multiprocessing, os, sys, torch, turboloader
from torchvision import datasets, transforms
from turboloader._util import platform

platform.IS_LINUX = False
for name in ("memfd_create", "sched_getaffinity"):
    vars(os).pop(name, None)

class Photos(datasets.ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    steps = transforms.Compose([transforms.Resize((96, 96)), transforms.ToTensor()])
    own, native = Photos(sys.argv[1], steps), datasets.ImageFolder(sys.argv[1], steps)
    expected = [images for images, _ in torch.utils.data.DataLoader(own, 4)]
    for loader in (
        turboloader.Loader(own, 4, num_workers=2, persistent_workers=True),
        turboloader.Loader(native, 4),
    ):
        kept = [images for _ in range(2) for images, _ in loader]
        print(all(map(torch.equal, kept, expected * 2)), len(kept), loader.stats()["native"])
"""


@pytest.fixture
def portable(monkeypatch):
    monkeypatch.setattr(platform, "IS_LINUX", False)


@pytest.mark.slow
def test_spawned_workers_and_native_threads_give_torchs_batches(folder, tmp_path):
    (script := tmp_path / "train.py").write_text(SPAWNING)
    printed = subprocess.check_output([sys.executable, script, folder], text=True, timeout=200)
    assert printed == "True 12 False\nTrue 12 True\n"


def test_a_memory_map_gives_what_it_maps_after_its_file_is_replaced(portable, tmp_path):
    np.save(path := tmp_path / "a.npy", np.arange(9))
    mapped = np.load(path, "r")
    path.unlink()
    np.save(path, np.zeros(9, int))
    assert_equal(read_all(Arrays(x=mapped)), np.arange(9))


def test_cpus_time_and_memory_are_found(portable, tmp_path):
    assert cpus.usable_cpus(tmp_path) == os.cpu_count()
    assert platform.cpu_name()
    before = process_tree.cpu_seconds(), process_tree.memory_bytes()
    code = "import time\nx = b'x' * 10**8\nwhile time.process_time() < 2: pass\nprint()\ninput()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as child:
        child.stdout.readline()
        assert process_tree.memory_bytes() - before[1] > 0.9e8
        assert 1 <= process_tree.cpu_seconds() - before[0] < 5
        child.communicate(b"\n")
    assert 1 <= process_tree.cpu_seconds() - before[0] < 5
