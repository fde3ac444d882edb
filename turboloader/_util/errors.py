"""Defines the package's errors, and the helpers that word its messages and warnings."""

import difflib
import importlib
import inspect
import itertools
import os
import warnings
from collections.abc import Collection
from types import FrameType
from typing import Any

from turboloader._util.urls import plain

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class DataError(ValueError):
    """A sample or a file cannot be loaded. The message says why.

    Attributes:
        path: The file or URL at fault, or None if there is none.
        index: The sample's index in the dataset, or None if the fault is not in one sample.
        field: The name of the field at fault, or None.

    Example:
        >>> np.zeros(3, "uint8").tofile("odd.bin")
        >>> try:
        ...     Arrays(tokens=Raw("odd.bin", "uint16"))
        ... except DataError as error:
        ...     print(error.path)
        odd.bin
    """

    __module__ = "turboloader"

    def __init__(
        self,
        message: str,
        path: str | None = None,
        index: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = plain(path) if isinstance(path, str) else path
        self.index = index
        self.field = field


class FileChangedError(DataError):
    """A file is no longer the one that the dataset was opened with. `on_error` never applies."""


def printable(text: str) -> str:
    """Escapes undecodable bytes and control codes, so that the text is safe for a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in plain(text))


def listed(names: Collection[str], most: int = 20) -> str:
    """Joins names for a message, and only counts those after the first `most`."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return printable(", ".join(itertools.islice(names, most))) + more


def bad_file(path: str, cause: object, field: str | None = None) -> DataError:
    """Returns the error for a file that is found to be bad when the dataset is opened."""
    return DataError(printable(f"{path}: {cause}"), path, None, field)


def file_changed(path: str, how: str, field: str | None = None) -> FileChangedError:
    cause = f"the file has changed since the dataset was opened ({how}); open the dataset again"
    return FileChangedError(printable(f"{path}: {cause}"), path, None, field)


def no_such_field(name: str, names: Collection[str], where: str = "") -> ValueError:
    close = difflib.get_close_matches(name, names, 1)
    guess = f" (did you mean {close[0]!r}?)" if close else ""
    real = f"there are {listed(names, 50)}" if names else "there are none"
    return ValueError(f"no field is named {name!r}{printable(where)}{guess}; {real}")


def require(package: str, purpose: str, extra: str | None = None) -> Any:
    """Imports an optional package, or raises an error that says how to install it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        message = f"{purpose} needs the package {package}: pip install {package}"
        message += f", or install turboloader with the extra [{extra}]" if extra else ""
        raise ModuleNotFoundError(message, name=package) from None


def warn(message: str) -> None:
    """Warns at the line of the user's code that called into the package."""
    level = 1
    frame: FrameType | None = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(printable(message), stacklevel=level)
