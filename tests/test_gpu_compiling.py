"""NVRTC needs no GPU, so every kernel is compiled wherever the tests run."""

import re

import pytest
import torch
from gpus import check_like_cpu, needs_gpu
from helpers import write

from turboloader import transforms as T
from turboloader._cli import main
from turboloader._gpu import compiler, gpu

LISTED = re.findall(r"X\(\w+, (\w+), (\w+),", (compiler.SOURCE / "gpu/operations.h").read_text())
FILES = sorted(path.stem for path in compiler.KERNELS.glob("*.cu"))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_every_kernel_that_the_core_asks_for_compiles(architecture):
    assert sorted({file for _, file in LISTED}) == FILES
    code = {file: compiler.compile_file(file, architecture) for file in FILES}
    for kernel, file in LISTED:
        assert f".text.{kernel}\0".encode() in code[file]


@pytest.mark.parametrize(
    ("capability", "target"),
    [
        ((8, 6), "sm_86"),
        ((10, 3), "sm_100"),
        ((12, 1), "sm_120"),
        ((11, 0), "compute_100"),
        ((13, 0), "compute_120"),
    ],
)
def test_a_gpu_that_nvrtc_does_not_know_gets_code_that_runs_on_it(monkeypatch, capability, target):
    known_to_12_8 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120]
    monkeypatch.setattr(compiler.nvrtc, "nvrtcGetSupportedArchs", lambda: (0, known_to_12_8))
    assert compiler.target_for(*capability) == target
    with pytest.raises(RuntimeError, match=r"compute capability 3\.5"):
        compiler.target_for(3, 5)


@needs_gpu
@pytest.mark.parametrize("target", ["compute_80", "sm_{}0"])
def test_code_for_an_earlier_gpu_gives_the_same_bits(folder, monkeypatch, target):
    monkeypatch.setattr(compiler, "target_for", lambda major, minor: target.format(major))
    fresh = gpu.Gpu(torch.cuda.current_device())
    monkeypatch.setattr(gpu, "gpu_of", lambda device: fresh)
    steps = T.RandomResizedCrop(24) | T.ColorJitter(0.4, 0.4) | T.RandomRotation(30, "bilinear")
    check_like_cpu(folder, transform=steps | T.ToTensor() | T.GaussianNoise())
    assert fresh._files


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(cache, monkeypatch, capsys):
    compiled = []
    compile_file = compiler.compile_file
    monkeypatch.setattr(compiler, "compile_file", lambda *x: compiled.append(x) or compile_file(*x))
    code = compiler.machine_code("noise", "sm_90")
    assert (compiler.machine_code("noise", "sm_90"), len(compiled)) == (code, 1)

    [path] = cache.glob("*/*")
    for damaged in (path.read_bytes()[:-1], b""):
        write(path, damaged)
        assert [compiler.machine_code("noise", "sm_90") for _ in range(2)] == [code] * 2
    assert len(compiled) == 3
    assert compiler.machine_code("noise", "sm_80") != code

    main(["cache"])
    assert re.search("GPU kernels +2 files", capsys.readouterr().out)
    main(["cache", "clear"])
    assert not list(cache.glob("*/*"))
    monkeypatch.setenv("TURBOLOADER_CACHE_DIR", str(write(cache / "file", b"")))
    assert compiler.machine_code("noise", "sm_90") == code
