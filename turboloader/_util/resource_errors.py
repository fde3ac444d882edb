"""Libraries take a lack of memory, threads or descriptors for damage, hide it, or crash of it.

A good sample must not be lost for that.
"""

import contextlib
import errno
import os
from collections.abc import Iterator

from turboloader import _core
from turboloader._util.urls import is_network_error

_SPARE_BYTES = 2**24  # Enough for a thread's usual stack too.
_NO_THREAD, _NO_TENSOR = "can't start new thread", "DefaultCPUAllocator"


def is_resource_error(error: BaseException) -> bool:
    """For the errors of a user's code, where a dead link or host may well be the sample's fault."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOMEM, errno.EMFILE, errno.ENFILE)
    if isinstance(error, RuntimeError):
        return _NO_THREAD in str(error) or _NO_TENSOR in str(error)
    return isinstance(error, MemoryError)


def is_transient(error: BaseException) -> bool:
    """For the errors of our own reads: whether the machine or the link is at fault."""
    if isinstance(error, OSError):
        code = error.errno if isinstance(error.errno, int) else 0  # It is whatever was given first.
        return _core.is_transient_error(code) or is_network_error(error)
    return isinstance(error, MemoryError)


def require_spare_memory() -> None:
    """Without their small allocations libhdf5 crashes, a new thread hangs and plug-ins stay off."""
    try:
        _core.try_allocation(_SPARE_BYTES)
    except MemoryError:
        raise MemoryError(f"less than {_SPARE_BYTES >> 20} MiB of memory is left") from None


def require_spare_descriptor() -> None:
    """After a library may have failed to open a file, and not said why."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        _raise_if_out_of_descriptors(error.errno)


def _raise_if_out_of_descriptors(code: int | None) -> None:
    if code in (errno.EMFILE, errno.ENFILE):
        raise OSError(code, "too many files are open; raise `ulimit -n`") from None


@contextlib.contextmanager
def unmasked() -> Iterator[None]:
    """Raises MemoryError or OSError for a shortage that a library hides or calls damage."""
    _core.take_errno()
    try:
        yield
    except Exception as error:
        code = _core.take_errno()
        if is_transient(error):
            raise
        if code == errno.ENOMEM:
            raise MemoryError(f"there is not enough memory: {error}") from error
        if isinstance(error, RuntimeError) and _NO_THREAD in str(error):
            raise OSError(errno.EAGAIN, "cannot start a thread") from error
        require_spare_descriptor()
        raise
    # If HDF5 cannot open a virtual data set's source, it gives fill values and no error.
    _raise_if_out_of_descriptors(_core.take_errno())


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Around a call that reads through a library, or starts a thread."""
    require_spare_memory()
    with unmasked():
        yield
