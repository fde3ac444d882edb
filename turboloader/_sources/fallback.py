"""The fall-back for arrays: h5py or zarr reads what the core cannot."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from turboloader import _core


@functools.lru_cache(maxsize=8)
def _opened(opener: "Reopen", process: int) -> Any:
    return opener.function(*opener.arguments)


def close_files() -> None:
    """So that the user can write to them again. A read that is under way keeps its file."""
    _opened.cache_clear()


@dataclasses.dataclass(frozen=True)
class Reopen:
    """Opens an array by its path, in whichever process asks. Only a few stay open."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self) -> Any:
        return _opened(self, os.getpid())


@dataclasses.dataclass(frozen=True, eq=False)
class Held:
    """An array that has no path to open it by."""

    array: Any

    def __call__(self) -> Any:
        return self.array


@contextlib.contextmanager
def blaming_the_data(what: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # Libraries fail on damaged data in many ways.
        raise _core.BadSample(f"cannot read {what}: {error}") from None
