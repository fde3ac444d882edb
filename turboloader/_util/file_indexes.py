"""Keeps the indexes of files in the cache folder, under its limit. See csrc/cache/index_store.h."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator

from turboloader import _core
from turboloader._util.cache_folder import cache_folder, index_limit

_NAME = re.compile(rb"[0-9a-f]{16}")
_CLOCK_TICK_NS = 10**7  # The times of files lag by up to this.
_room: dict[tuple[bytes, int], int] = {}  # So much may be added to a folder before it is looked at.


def cached_index(kind: str, path: str | bytes, build: Callable[[], bytes]) -> bytes:
    """Returns what `build` makes of a file, which is stored until the file changes."""
    folder, limit, is_new = cache_folder(), index_limit(), False

    def build_new() -> bytes:
        nonlocal is_new
        is_new = True
        return build()

    since = time.time_ns()
    index = _core.cached_index(folder, kind, os.fsencode(path), build_new)
    if is_new:
        _room[folder, limit] = _room.get((folder, limit), 0) - len(index) - 256
        if _room[folder, limit] < 0:
            _evict(folder, limit, since)
    return index


@contextlib.contextmanager
def building_indexes() -> Iterator[bytes]:
    """Gives the cache folder to the core, and afterwards makes room for what that has added."""
    folder, limit, since = cache_folder(), index_limit(), time.time_ns()
    yield folder
    with contextlib.suppress(OSError):
        if folder and os.stat(folder + b"/indexes").st_mtime_ns >= since - _CLOCK_TICK_NS:
            _evict(folder, limit, since)


def _evict(folder: bytes, limit: int, since_ns: int) -> None:
    """Removes the indexes that were used longest ago, but none that has been used since then."""
    found = []
    with contextlib.suppress(OSError), os.scandir(folder + b"/indexes") as entries:
        for entry in (x for x in entries if folder and _NAME.fullmatch(x.name)):
            with contextlib.suppress(FileNotFoundError):  # Another process may remove it.
                found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = sum(size for _, size, _ in found)
    goal = limit if total <= limit else limit - limit // 16  # Then the next look is not at once.
    for used, size, path in sorted(found):
        if total <= goal or used >= since_ns - _CLOCK_TICK_NS:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= size
    _room[folder, limit] = min(limit - total, limit // 16)
