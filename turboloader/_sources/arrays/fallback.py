"""The fallback for arrays, in which h5py or zarr reads what the core cannot.

Only one read runs at a time. Both libraries serialise their reads anyway, and HDF5 can crash if an
array is open twice and the first handle is closed.
"""

import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from turboloader import _core
from turboloader._io import filesystem
from turboloader._util import resource_errors
from turboloader._util.errors import FileChangedError, file_changed
from turboloader._util.urls import is_network_error

_lock = threading.RLock()
_readers: set[int] = set()  # These threads hold the lock or wait for it.


@functools.lru_cache(maxsize=8)
def _opened(opener: "ArrayOpener") -> Any:
    filesystem.check_snapshots(opener.files)
    with resource_errors.unmasked():  # The one in `read` would raise after the array is cached.
        return opener.function(*opener.arguments)


def close_files() -> None:
    """Closes the open files so that the user can write to them, unless a thread is reading."""
    if _opened.cache_info().currsize and not _readers:
        with _lock:
            _opened.cache_clear()


def _after_fork() -> None:
    _lock.release()
    _readers.clear()
    close_files()


@functools.cache
def _guard_forks(*libraries: bool) -> None:
    """Makes a fork wait until no read is under way.

    The handler that was registered last runs first. Ours must run before those of the libraries,
    whose locks a read may still need, so it is registered again when one of them is imported.
    """
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )


@dataclasses.dataclass(frozen=True)
class ArrayOpener:
    """Opens an array by its path, in whichever process reads it. Only a few arrays stay open."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    files: tuple[filesystem.Snapshot, ...] = ()  # These files must not change.

    def __call__(self) -> Any:
        return _opened(self)


@dataclasses.dataclass(frozen=True, eq=False)
class OpenArray:
    """Stands for an array that the user opened, and that has no path to open it by."""

    array: Any
    files = ()

    def __call__(self) -> Any:
        return self.array


Opener = ArrayOpener | OpenArray


def _check_extent(values: Any, name: str, shape: tuple[int, ...], where: tuple[slice, ...]) -> None:
    """Raises if fewer values came than were asked for, since libraries shorten a slice silently."""
    parts = where + (slice(None),) * (len(shape) - len(where))
    for found, extent, part in zip(getattr(values, "shape", ()), shape, parts, strict=False):
        if found < len(range(extent)[part]):
            raise file_changed(name, f"the array is now smaller than {shape}")


def read(opener: Opener, name: str, shape: tuple[int, ...], where: tuple[slice, ...]) -> Any:
    """Reads a region of an array, and raises BadSample only if its data is at fault."""
    _guard_forks("h5py" in sys.modules, "concurrent.futures.thread" in sys.modules)
    try:
        _readers.add(threading.get_ident())
        with _lock, resource_errors.unmasked():
            values = opener()[where]
        _check_extent(values, name, shape, where)
        return values
    except (ImportError, FileChangedError):
        raise
    except Exception as error:  # Libraries fail on damaged data in many ways.
        if is_network_error(error):
            raise
        subscript = ", ".join(f"{each.start}:{each.stop}" for each in where)
        what = f"cannot read {name}[{subscript}]"
        if isinstance(error, OSError) and resource_errors.is_transient(error):
            raise OSError(error.errno, f"{what}: {error.strerror}") from None
        if isinstance(error, MemoryError):
            raise MemoryError(f"{what}: {error}") from None
        filesystem.check_snapshots(opener.files)  # A file that has changed is no bad sample.
        raise _core.BadSample(f"{what}: {error}") from None
    finally:
        _readers.discard(threading.get_ident())
