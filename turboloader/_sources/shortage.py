"""Libraries report a failed allocation as damage, and a good sample must not be skipped for it."""

import contextlib
import errno
from collections.abc import Iterator

from turboloader import _core


@contextlib.contextmanager
def as_memory_error() -> Iterator[None]:
    """Turns a failure into MemoryError, if an allocation on this thread failed before it."""
    _core.take_errno()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if _core.take_errno() == errno.ENOMEM:
            raise MemoryError(f"there is not enough memory: {error}") from error
        raise
