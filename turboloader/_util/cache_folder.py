"""Where indexes, copies and compiled kernels are kept, and how much room those of JPEGs get."""

import functools
import os
import re
import sys

from turboloader import _core

JPEG_FOLDER = "jpeg-v1"  # Another version of its files gets another name.
REMOTE_FOLDER = "remote-v1"
KERNEL_FOLDER = "kernels"
_DEFAULT_LIMIT = 8 * 10**9


def cache_folder() -> bytes:
    """Empty if there is none to be had."""
    folder = os.environ.get("TURBOLOADER_CACHE_DIR")
    if not folder:
        usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        base = os.environ.get("XDG_CACHE_HOME", "")
        folder = os.path.join(base if os.path.isabs(base) else usual, "turboloader")
    folder = os.path.expanduser(folder)
    return b"" if folder.startswith("~") else os.fsencode(os.path.abspath(folder))


def jpeg_index_is_on() -> bool:
    value = os.environ.get("TURBOLOADER_JPEG_INDEX", "").strip()
    if value.lower() not in ("", "0", "1", "off", "on", "false", "true"):
        raise ValueError(f"TURBOLOADER_JPEG_INDEX must be 0 or 1, not {value!r}")
    return value.lower() not in ("0", "off", "false")


def jpeg_index_limit() -> int:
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
def _catalog(folder: bytes, kind: str, process: int) -> _core.CacheIndex:
    return _core.CacheIndex(os.path.join(folder, os.fsencode(kind)))


def jpeg_notes(since_ns: int) -> _core.DiskCache | None:
    """For one pass. All those of a process share what is known of the folder.

    What has been used since the loader was built is never evicted. If only this pass's were safe,
    loaders for training and validation would take turns to push out each other's.
    """
    folder = cache_folder()
    if not (jpeg_index_is_on() and folder):
        return None
    return _core.DiskCache(_catalog(folder, JPEG_FOLDER, os.getpid()), jpeg_index_limit(), since_ns)


def remote_copies(max_bytes: int, since_ns: int) -> _core.DiskCache | None:
    """Likewise, for parts of remote objects."""
    if not (max_bytes and (folder := cache_folder())):
        return None
    catalog = _catalog(folder, REMOTE_FOLDER, os.getpid())
    return _core.DiskCache(catalog, max_bytes, since_ns, of_copies=True)
