"""Parses YOLO's label files, which have a line for each object."""

import array
import concurrent.futures
import math
from collections.abc import Sequence

import numpy as np

from turboloader._io import filesystem
from turboloader._sources.annotated.base import starts_of
from turboloader._sources.annotated.yolo_layout import Layout

_REQUESTS_AT_ONCE = 32
_MOST = 2  # A box may reach past the image, but a larger number than this must be in pixels.
_MOST_IN_POLYGON = 1.5  # A keypoint's visibility is mostly 2.


class Labels:
    """Holds the objects of all images. A malformed file has none, and a cause in `faults`."""

    def __init__(self, paths: Sequence[str | None], layout: Layout) -> None:
        self._class_count = math.inf if layout.classes is None else len(layout.classes)
        self._keypoint_values = math.prod(layout.keypoint_shape or [0])
        self.faults: dict[int, str] = {}
        values, counts = array.array("d"), []
        with concurrent.futures.ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            is_remote = filesystem.is_remote(next(filter(None, paths), ""))
            for index, text in enumerate((threads.map if is_remote else map)(_read, paths)):
                try:
                    rows = self._parse(text)
                except ValueError as error:
                    rows, self.faults[index] = [], str(error)
                counts.append(len(rows))
                for row in rows:
                    values.fromlist(row)
        table = np.frombuffer(values).reshape(-1, 5 + self._keypoint_values)
        self.starts = starts_of(counts)
        self.classes = table[:, 0].astype(np.int64)
        self.boxes = table[:, 1:5].copy()
        self.keypoints = table[:, 5:].reshape(len(table), *layout.keypoint_shape or [0]).copy()

    def _parse(self, text: bytes | OSError) -> list[list[float]]:
        if isinstance(text, OSError):
            raise ValueError(f"it cannot be read: {text.strerror}")
        try:
            lines = text.decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise ValueError("it is not text in UTF-8; save it in that encoding") from None
        rows = []
        for number, line in enumerate(lines, 1):
            try:
                if words := _words(line):
                    rows.append(self._row(words))
            except ValueError as error:
                raise ValueError(f"line {number}, {line.strip()[:60]!r}: {error}") from None
        return rows

    def _row(self, words: list[str]) -> list[float]:
        """Returns the class, the box, and any keypoints. A polygon gives the box around it."""
        try:
            label, *values = map(float, words)
        except ValueError:
            raise ValueError("expected only numbers, with a point before the decimals") from None
        if not (label.is_integer() and 0 <= label < min(self._class_count, 2**20)):
            most = f" below {self._class_count}" if self._class_count < math.inf else ""
            raise ValueError(f"the class must be a whole number{most}, counted from 0")
        if len(values) >= 6 and len(values) % 2 == 0 and not self._keypoint_values:
            if max(values) > _MOST_IN_POLYGON:
                raise ValueError(
                    "a polygon's coordinates must be shares of the image's sides; for keypoints, "
                    "open a YAML file that has a kpt_shape"
                )
            (left, right), (top, bottom) = ((min(x), max(x)) for x in (values[::2], values[1::2]))
            values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        if len(values) != 4 + self._keypoint_values:
            more = self._keypoint_values
            rest = f"and {more} numbers for keypoints" if more else "or a class and a polygon"
            raise ValueError(f"expected class, x, y, width and height, {rest}")
        if not all(abs(value) <= _MOST for value in values[:4]):
            raise ValueError("coordinates must be shares of the image's sides, from 0 to 1")
        return [label, *values]


def _read(path: str | None) -> bytes | OSError:
    if path is None:
        return b""
    try:
        with filesystem.open(path) as file:
            return file.read()
    except (PermissionError, FileNotFoundError, IsADirectoryError) as error:
        return error


def _words(line: str) -> list[str]:
    """A comma between digits separates numbers only if nothing else does, for it may be a point."""
    words = line.partition("#")[0].replace(";", " ").replace(", ", " ").split()
    return [word for word in words[0].split(",") if word] if len(words) == 1 else words
