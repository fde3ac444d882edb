"""Finds the cache folder, and opens the caches of JPEG indexes and remote data in it."""

import functools
import os
import re
import sys

from turboloader import _core
from turboloader._util import checks

JPEG_FOLDER = "jpeg-v1"  # Raise the number whenever the format of its files changes.
REMOTE_FOLDER = "remote-v1"
KERNEL_FOLDER = "kernels"
_DEFAULT_LIMIT = 8 * 10**9


def cache_folder() -> bytes:
    """Returns the path of the cache folder, or an empty path if the user has no home folder."""
    folder = os.environ.get("TURBOLOADER_CACHE_DIR")
    if not folder:
        usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        base = os.environ.get("XDG_CACHE_HOME", "")
        folder = os.path.join(base if os.path.isabs(base) else usual, "turboloader")
    folder = os.path.expanduser(folder)
    return b"" if folder.startswith("~") else os.fsencode(os.path.abspath(folder))


def jpeg_index_is_on() -> bool:
    return checks.is_switched_on("TURBOLOADER_JPEG_INDEX")


def index_limit() -> int:
    """Returns how many bytes the JPEG indexes may take on disk, and so may those of files."""
    if not (value := os.environ.get("TURBOLOADER_JPEG_INDEX_BYTES", "").strip()):
        return _DEFAULT_LIMIT
    if (
        match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", value.lower())
    ) is None:
        raise ValueError(
            f"TURBOLOADER_JPEG_INDEX_BYTES must be a size such as 500MB or 20GB, not {value!r}"
        )
    number, prefix, is_binary = match.groups()
    unit = (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
    return int(min(float(number) * unit, 2**40))


@functools.lru_cache(maxsize=2)
def _cache_index(folder: bytes, kind: str, process: int) -> _core.CacheIndex:
    """Opens a cache's index once for each process, since a forked child needs its own."""
    return _core.CacheIndex(os.path.join(folder, os.fsencode(kind)))


def jpeg_index_cache(since_ns: int) -> _core.DiskCache | None:
    """Opens the cache of JPEG indexes for one epoch, or returns None if it is turned off.

    Entries that have been used since `since_ns`, when the loader was built, are never evicted. If
    only this epoch's entries were safe, the loaders for training and validation would take turns to
    evict each other's.
    """
    folder = cache_folder()
    if not (jpeg_index_is_on() and folder):
        return None
    return _core.DiskCache(_cache_index(folder, JPEG_FOLDER, os.getpid()), index_limit(), since_ns)


def remote_copies(max_bytes: int, since_ns: int) -> _core.DiskCache | None:
    """Opens the cache of parts of remote objects, or returns None if it is turned off.

    Entries that have been used since `since_ns` are never evicted.
    """
    if not (max_bytes and (folder := cache_folder())):
        return None
    index = _cache_index(folder, REMOTE_FOLDER, os.getpid())
    return _core.DiskCache(index, max_bytes, since_ns, of_copies=True)
