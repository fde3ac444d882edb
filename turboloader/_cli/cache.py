"""`turboloader cache` shows and clears the cache folder."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from rich.filesize import decimal

from turboloader import _core
from turboloader._util import cache_folder
from turboloader._util.errors import printable

_NAME = "[0-9a-f]" * 16
# The folder may hold other things too, so only files that match these are touched. The patterns
# also match the files of older releases.
_PATTERNS = {
    "JPEG index": (f"jpeg-v*/{_NAME}.notes", f"jpeg-v*/{_NAME}.keys"),
    "record indexes": (f"indexes/{_NAME}", f"indexes/{_NAME}.draft"),
    "remote copies": (f"remote-v*/{_NAME}.notes", f"remote-v*/{_NAME}.keys"),
    "GPU kernels": (f"{cache_folder.KERNEL_FOLDER}/{_NAME}",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")
    parser.add_argument("--clear", action="store_true", help="the same as clear")
    parser.set_defaults(run=_run)


def _files(folder: Path, kind: str) -> Iterator[tuple[Path, int]]:
    for pattern in _PATTERNS[kind]:
        for path in folder.glob(pattern):
            with contextlib.suppress(FileNotFoundError):  # A running loader may remove it.
                yield path, path.stat().st_size


def jpeg_index_size() -> str:
    folder = Path(os.fsdecode(cache_folder.cache_folder()))
    files = dict(_files(folder, "JPEG index"))
    entries = sum(size // _core.key_row_bytes for x, size in files.items() if x.suffix == ".keys")
    limit = cache_folder.index_limit()
    return f"{entries:,} entries, {decimal(sum(files.values()))} of at most {decimal(limit)}"


def _run(arguments: argparse.Namespace) -> None:
    if not (name := os.fsdecode(cache_folder.cache_folder())):
        raise ValueError("there is no cache folder; name one in TURBOLOADER_CACHE_DIR")
    folder = Path(name)
    if arguments.clear or arguments.action == "clear":
        files = {path: size for kind in _PATTERNS for path, size in _files(folder, kind)}
        for path in files:
            path.unlink(missing_ok=True)
        print(f"removed {decimal(sum(files.values()))} from {printable(name)}")
        return
    state = "" if cache_folder.jpeg_index_is_on() else " (off)"
    print(f"{'folder':16}{printable(name)}")
    print(f"{'JPEG index':16}{jpeg_index_size()}{state}")
    for kind in ("record indexes", "remote copies", "GPU kernels"):
        files = dict(_files(folder, kind))
        print(f"{kind:16}{len(files):,} files, {decimal(sum(files.values()))}")
