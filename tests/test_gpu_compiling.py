"""NVRTC needs no GPU, so every kernel is compiled wherever the tests run."""

import re

import pytest
from helpers import write

from turboloader._cli import main
from turboloader._cuda import compiler

LISTED = re.findall(r"X\(\w+, (\w+), (\w+),", (compiler.SOURCE / "gpu/operations.h").read_text())
FILES = sorted(path.stem for path in compiler.KERNELS.glob("*.cu"))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_every_kernel_that_the_core_asks_for_compiles(architecture):
    assert sorted({file for _, file in LISTED}) == FILES
    code = {file: compiler.compile_file(file, architecture) for file in FILES}
    for kernel, file in LISTED:
        assert f".text.{kernel}\0".encode() in code[file]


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
