"""Tells a fault of the machine or the network from a fault of the data.

Only a fault of the data may make a sample count as bad. Otherwise `on_error` would drop good
samples whenever the machine ran out of memory, threads or file descriptors.
"""

import contextlib
import errno
import os
import threading
import traceback
from collections.abc import Iterator

from turboloader import _core
from turboloader._util.urls import is_network_error

_NO_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


def is_resource_error(error: BaseException) -> bool:
    """Returns whether the user's code has just failed for lack of memory, threads or descriptors.

    A network error does not count here, since a dead URL may well be the fault of one sample.
    """
    if isinstance(error, OSError):
        return error.errno in (errno.ENOMEM, *_NO_DESCRIPTORS)
    if isinstance(error, RuntimeError):  # torch raises this type when an allocation fails.
        return _core.take_errno() == errno.ENOMEM or _is_from_thread_start(error)
    return isinstance(error, MemoryError)


def mark_transient(error: OSError) -> None:
    """Marks an error of the core's reads, whose errno may not say so, as with a server's 403."""
    vars(error)["is_transient"] = True


def is_transient(error: BaseException) -> bool:
    """Returns whether one of our own reads failed because of the machine or the network."""
    if isinstance(error, OSError):
        # OSError takes its first argument for the errno, whatever its type.
        code = error.errno if isinstance(error.errno, int) else 0
        is_marked = "is_transient" in vars(error)
        return is_marked or _core.is_transient_error(code) or is_network_error(error)
    return isinstance(error, MemoryError)


def check_descriptors() -> None:
    """Raises OSError if no more files can be opened, which HDF5 does not always report."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        _raise_if_out_of_descriptors(error.errno)


@contextlib.contextmanager
def unmasked() -> Iterator[None]:
    """Raises MemoryError or OSError if a library hides a resource error, or calls it damage.

    The real cause is taken from the errno that the C library left on this thread.
    """
    _core.take_errno()
    try:
        yield
    except Exception as error:
        code = _core.take_errno()
        if is_transient(error):
            raise
        if _is_from_thread_start(error):
            raise OSError(errno.EAGAIN, "cannot start a thread") from error
        if code == errno.ENOMEM:
            raise MemoryError(f"there is not enough memory: {error}") from error
        check_descriptors()
        raise
    # If HDF5 cannot open a virtual dataset's source, it gives fill values and no error.
    _raise_if_out_of_descriptors(_core.take_errno())


def _is_from_thread_start(error: BaseException) -> bool:
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_code is threading.Thread.start.__code__ for frame, _ in frames)


def _raise_if_out_of_descriptors(code: int | None) -> None:
    if code in _NO_DESCRIPTORS:
        raise OSError(code, "too many files are open; raise `ulimit -n`") from None
