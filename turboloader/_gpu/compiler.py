"""Compiles the kernels with NVRTC, and keeps their machine code in the cache folder."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

from cuda.bindings import nvrtc
from cuda.core import Program, ProgramOptions

from turboloader import _core
from turboloader._util import cache_folder

SOURCE = Path(_core.__file__).parent / "_gpu_source"
KERNELS = SOURCE / "gpu" / "kernels"

_OPTIONS = {
    "std": "c++17",
    "fma": False,  # It rounds differently, and results must be the CPU's.
    "device_as_default_execution_space": True,
    "minimal": nvrtc.nvrtcVersion()[1:] >= (12, 4),  # It leaves out what we do not use, for speed.
}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _identity() -> bytes:
    """Hashes everything that the machine code depends on, except the architecture."""
    files = sorted(path for path in SOURCE.rglob("*") if path.is_file())
    facts = repr((_OPTIONS, nvrtc.nvrtcVersion())).encode()
    return hashlib.sha256(b"\0".join([facts, *map(Path.read_bytes, files)])).digest()


def target_for(major: int, minor: int) -> str:
    """Chooses what NVRTC compiles for, so that the code runs on a GPU of this compute capability.

    Machine code (sm_) for x.0 runs on every x.y. For a major version that NVRTC does not know,
    it takes PTX (compute_), which the driver compiles for any later GPU.
    """
    known = nvrtc.nvrtcGetSupportedArchs()[1]
    for number in (10 * major + minor, 10 * major):
        if number in known:
            return f"sm_{number}"
    if earlier := [number for number in known if number % 10 == 0 and number < 10 * major]:
        return f"compute_{max(earlier)}"
    raise RuntimeError(
        f"NVRTC {nvrtc.nvrtcVersion()[1]} cannot compile for a GPU of compute capability "
        f"{major}.{minor}; install a build of torch for an earlier CUDA"
    )


def is_ptx(architecture: str) -> bool:
    return architecture.startswith("compute_")


def compile_file(name: str, architecture: str) -> bytes:
    path = KERNELS / f"{name}.cu"
    folders = [str(SOURCE), str(KERNELS / "std")]
    options = ProgramOptions(name=path.name, arch=architecture, include_path=folders, **_OPTIONS)
    program = Program(path.read_text(), "c++", options)
    return bytes(program.compile("ptx" if is_ptx(architecture) else "cubin").code)


def machine_code(name: str, architecture: str) -> bytes:
    """Returns cached or new code. The driver trusts it, so cached code must pass a checksum."""
    if not (folder := os.fsdecode(cache_folder.cache_folder())):
        return compile_file(name, architecture)
    cache_key = _identity() + f"{name} {architecture}".encode()
    path = Path(folder, cache_folder.KERNEL_FOLDER, hashlib.sha256(cache_key).hexdigest()[:16])

    def with_checksum(code: bytes) -> bytes:
        return hashlib.sha256(cache_key + code).digest() + code

    with contextlib.suppress(OSError):
        stored = path.read_bytes() if path.is_file() else b""
        if stored == with_checksum(stored[_CHECKSUM_BYTES:]):
            return stored[_CHECKSUM_BYTES:]
    code = compile_file(name, architecture)
    with contextlib.suppress(OSError):  # A folder that cannot be written only costs time.
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as own:
            (draft := Path(own, path.name)).write_bytes(with_checksum(code))
            draft.replace(path)
    return code
