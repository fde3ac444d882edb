"""How we tell the user that something is wrong."""

import os
import sys
import warnings
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


class DataError(ValueError):
    """A sample cannot be loaded. `path`, `index` and `field` say which; the message says why."""

    __module__ = "turboloader"

    def __init__(
        self,
        message: str,
        path: str | None = None,
        index: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.index = index
        self.field = field


def printable(text: str) -> str:
    """Escapes what a terminal would choke on or obey: undecodable bytes and control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def warn(message: str) -> None:
    """Warns at the line of the user's code that called us."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(printable(message), stacklevel=level)
