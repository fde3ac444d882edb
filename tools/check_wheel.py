"""Checks what a repaired wheel holds, needs and exports, without running it."""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from elftools.elf.elffile import ELFFile

MAX_BYTES = 5_000_000
# On every manylinux system.
SYSTEM = re.compile(r"(ld-linux[-\w]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z))\.so")
CODECS = {
    "libjpeg": "libjpeg-turbo",
    "libwebp": "libwebp",
    "libwebpdemux": "libwebp",
    "libdeflate": "libdeflate",
    "libzstd": "zstd",
    "liblz4": "lz4",
    "libblosc": "c-blosc",
}
NOTICES = {**CODECS, "libsnappy": "snappy", "libsharpyuv": "libwebp"}


def faults(path: Path) -> Iterator[str]:
    if path.stat().st_size >= MAX_BYTES:
        yield f"it weighs {path.stat().st_size:,} bytes"
    if "manylinux" not in path.name:
        yield "it has no manylinux tag"
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
        libraries = {
            PurePosixPath(name).name: ELFFile(io.BytesIO(wheel.read(name)))
            for name in names
            if re.search(r"\.so(\.|$)", name)
        }
    kernels = Path(__file__).parent.parent / "csrc/gpu/kernels"
    for path in (each.relative_to(kernels) for each in kernels.rglob("*") if each.is_file()):
        if f"turboloader/_gpu_source/gpu/kernels/{path}" not in names:
            yield f"it lacks the GPU's {path}"
    for name, library in libraries.items():
        for tag in library.get_section_by_name(".dynamic").iter_tags("DT_NEEDED"):
            if tag.needed not in libraries and not SYSTEM.match(tag.needed):
                yield f"{name} needs {tag.needed}, which is not bundled"

    [core] = [name for name in libraries if name.startswith("_core.")]
    exported = [
        symbol.name
        for symbol in libraries.pop(core).get_section_by_name(".dynsym").iter_symbols()
        if symbol["st_shndx"] != "SHN_UNDEF" and symbol["st_info"]["bind"] != "STB_LOCAL"
    ]
    if exported != ["PyInit__core"]:
        yield f"it exports {exported[:5]}"

    bundled = {name.partition("-")[0] for name in libraries}
    yield from (f"it lacks {name}" for name in CODECS if name not in bundled)
    for notice in {"pybind11", *(NOTICES.get(name, name) for name in bundled)}:
        if not any(name.endswith(f"third_party/notices/{notice}.txt") for name in names):
            yield f"it lacks the notice of {notice}"


def main() -> int:
    path = Path(sys.argv[1])
    found = list(faults(path))
    print(f"{path}: {'; '.join(found) or f'{path.stat().st_size / 1e6:.1f} MB'}")
    return int(bool(found))


if __name__ == "__main__":
    raise SystemExit(main())
