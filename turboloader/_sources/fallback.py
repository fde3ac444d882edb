"""The fall-back for arrays: h5py or zarr reads what the core cannot.

One read at a time: both libraries serialise anyway, and HDF5 can crash if an array is open twice
and the first is closed.
"""

import dataclasses
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from turboloader import _core
from turboloader._remote import is_link_failure

_lock = threading.Lock()


@functools.lru_cache(maxsize=8)
def _opened(opener: "Reopen") -> Any:
    return opener.function(*opener.arguments)


def close_files() -> None:
    """So that the user can write to them again. If another pass is reading, it will do this."""
    if _opened.cache_info().currsize and not _lock.locked():
        with _lock:  # Ctrl-C just after a bare `acquire` would leave it locked, and hang a fork.
            _opened.cache_clear()


def _after_fork() -> None:
    _lock.release()
    close_files()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)


@dataclasses.dataclass(frozen=True)
class Reopen:
    """Opens an array by its path, in whichever process asks. Only a few stay open."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self) -> Any:
        return _opened(self)


@dataclasses.dataclass(frozen=True, eq=False)
class Held:
    """An array that has no path to open it by."""

    array: Any

    def __call__(self) -> Any:
        return self.array


def read(open_array: Callable[[], Any], name: str, where: tuple[slice, ...]) -> Any:
    try:
        with _lock:
            return open_array()[where]
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Libraries fail on damaged data in many ways.
        if is_link_failure(error):
            raise
        subscript = ", ".join(f"{each.start}:{each.stop}" for each in where)
        raise _core.BadSample(f"cannot read {name}[{subscript}]: {error}") from None
