"""A GPU for the tests: the real one, or the same kernels built for the CPU."""

import contextlib
import ctypes
import subprocess
import types
from pathlib import Path

import pytest
import torch
from helpers import assert_same

from turboloader import Loader
from turboloader._gpu import compiler, gpu, pinned
from turboloader._util import devices, nesting

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no NVIDIA GPU")


def build_for_cpu(library):
    """It traps at undefined behaviour, such as a load that a GPU would find misaligned."""
    source = "".join(f'#include "{path}"\n' for path in sorted(compiler.KERNELS.glob("*.cu")))
    options = "-std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -shared -fPIC -x c++ -"
    checks = "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
    shim = Path(__file__).parent / "cpp" / "cuda_on_cpu.h"
    command = ["c++", *f"{options} {checks}".split(), "-I", compiler.SOURCE, "-include", shim]
    subprocess.run([*command, "-o", library], input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


class EmulatedGpu:
    device = torch.device("cpu", 0)

    def __init__(self, library):
        self._library = library
        self.launches = []

    def on_our_stream(self, number):
        return contextlib.nullcontext()

    def current_stream(self):
        return None

    def record_event(self, stream):
        # It is always busy, so that longer epochs come to take turns on the streams.
        return types.SimpleNamespace(synchronize=lambda: None, query=lambda: False)

    def share(self, tensors, ready, stream):
        pass

    def load(self, files):
        pass

    def launch(self, stream, file, name, blocks, threads, slab, scratch, batch, tasks):
        self.launches.append(name)
        memory = (ctypes.c_void_p(int(each)) for each in (slab, scratch, batch))
        self._library.launch(self._library[name], blocks, *memory, int(tasks))


def emulate(library, monkeypatch):
    """From here on, device="cuda" gives tensors on the CPU."""
    emulated = EmulatedGpu(library)
    monkeypatch.setattr(devices, "check_cuda", lambda torch, device: None)
    monkeypatch.setattr(gpu, "gpu_of", lambda device: emulated)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(
        pinned, "_allocate", lambda size, gpu: torch.full((size,), 0xA5, dtype=torch.uint8)
    )
    return emulated


def to_cpu(batches):
    """Every tensor must be on the GPU, whichever that is."""
    device = gpu.gpu_of(torch.device("cuda")).device

    def fetch(value):
        if not isinstance(value, torch.Tensor):
            return value
        assert value.device.type == device.type
        return value.cpu()

    return nesting.map_within(fetch, batches)


def check_like_cpu(dataset, batch_size=8, epochs=1, **arguments):
    """Gives the GPU loader's statistics."""
    loaders = [
        Loader(dataset, batch_size, device=device, **{"seed": 3, **arguments})
        for device in ("cuda", "cpu")
    ]
    for _ in range(epochs):
        found, expected = map(list, loaders)
        assert expected
        assert_same(to_cpu(found), expected)
    assert list(map(str, loaders[0].errors)) == list(map(str, loaders[1].errors))
    return loaders[0].stats()
