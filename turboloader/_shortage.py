"""Libraries take a lack of memory, threads or descriptors for damage, or crash of it.

A good sample must not be skipped for that.
"""

import contextlib
import errno
import os
from collections.abc import Iterator

from turboloader import _core
from turboloader._urls import is_link_failure

_SPARE_BYTES = 2**24  # Enough for a thread's stack too.


def is_passing(error: BaseException) -> bool:
    """Whether the machine or the link is at fault, and the error says nothing of the data."""
    if isinstance(error, OSError):
        return _core.is_passing_fault(error.errno or 0) or is_link_failure(error)
    return isinstance(error, MemoryError)


def require_spare_memory() -> None:
    """Without its first small allocations libhdf5 crashes, and a new Python thread hangs."""
    try:
        _core.try_allocation(_SPARE_BYTES)
    except MemoryError:
        raise MemoryError(f"less than {_SPARE_BYTES >> 20} MiB of memory is left") from None


@contextlib.contextmanager
def unmasked() -> Iterator[None]:
    """Raises MemoryError or OSError for a shortage that a library hides or calls damage."""
    _core.take_errno()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if _core.take_errno() == errno.ENOMEM:
            raise MemoryError(f"there is not enough memory: {error}") from error
        if isinstance(error, RuntimeError) and "start new thread" in str(error):
            raise OSError(errno.EAGAIN, "cannot start a thread") from error
        raise
    # If HDF5 cannot open a virtual data set's source, it gives fill values and no error.
    if (code := _core.take_errno()) in (errno.EMFILE, errno.ENFILE):
        raise OSError(code, os.strerror(code))
