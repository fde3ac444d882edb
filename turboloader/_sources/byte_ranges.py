"""Tables that say where each sample's bytes are, so that the core can read any format."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._io.filesystem import Snapshot
from turboloader._io.paths import Paths, is_path
from turboloader._util import checks
from turboloader._util.errors import bad_file
from turboloader._util.urls import plain

_COMPRESSORS = ("gzip", "zlib", "zstd", "lz4", "lzf", "blosc")


class ByteRanges:
    """Says where one field's bytes are, for every sample. `Source.open_field` may return one.

    The core then reads the bytes without Python, ahead of their use, from local files or URLs.

    Args:
        paths: The file or URL that holds all the samples, or a list with one for each sample.
        offsets: Where each sample's bytes begin in its file.
        sizes: How many bytes each sample has in its file.
        codec: How the bytes are compressed: None, "gzip", "zlib", "zstd", "lzf", "blosc", or "lz4"
            as numcodecs writes it. A list gives one for each sample.

    Example:
        ```python
        ranges = ByteRanges("images.bin", offsets=[0, 5120], sizes=[5120, 4800])
        ```
    """

    __module__ = "turboloader"

    def __init__(
        self,
        paths: Paths,
        offsets: ArrayLike,
        sizes: ArrayLike,
        codec: str | Sequence[str | None] | None = None,
    ) -> None:
        offsets = _byte_counts("offsets", offsets)
        self._paths, files = _numbered(paths, len(offsets))
        self._codecs, codecs = _numbered(codec, len(offsets))
        sizes = _byte_counts("sizes", sizes)
        for name, column in {"paths": files, "sizes": sizes, "codec": codecs}.items():
            if len(column) != len(offsets):
                raise ValueError(f"there are {len(offsets)} offsets, but {name} has {len(column)}")
        for path in self._paths:
            if not is_path(path):
                raise TypeError(f"paths must be paths or URLs, not {type(path).__name__}")
        for name in self._codecs:
            checks.one_of("codec", name, [None, *(x for x in _COMPRESSORS if x in _core.codecs)])
        self._table = np.stack([files, offsets, sizes, codecs], axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class RangeTable:
    """The rows of a `ByteRanges`, tied to the files as they were when the field was opened."""

    files: list[Snapshot]
    codecs: list[str | None]
    rows: NDArray[np.int64]  # Each holds a file's number, an offset, a size and a codec's number.

    @classmethod
    def of(
        cls, ranges: ByteRanges, field: str, snapshots_of: Callable[[list[Any]], list[Snapshot]]
    ) -> "RangeTable":
        """Raises DataError if a range runs past the end of its file."""
        table = cls(snapshots_of(ranges._paths), ranges._codecs, ranges._table)
        numbers, offsets, sizes, _ = table.rows.T
        file_sizes = np.array([file.version[0] for file in table.files], np.int64)[numbers]
        for index in np.flatnonzero(sizes > file_sizes - offsets)[:1]:
            raise bad_file(
                table.files[numbers[index]].path,
                f"the file has {file_sizes[index]} bytes, but {field!r} of sample {index} has "
                f"{sizes[index]} from byte {offsets[index]} on; the file is truncated, or the "
                "offsets or sizes are wrong",
                field,
            )
        return table

    def __len__(self) -> int:
        return len(self.rows)

    def locate(self, index: int) -> tuple[str, str]:
        number, offset, _, _ = self.rows[index]
        return plain(self.files[number].path), f"byte {offset}"

    def column(self) -> Column:
        files = [file.for_core() for file in self.files]
        reader = _core.ByteRangeReader(files, self.codecs, self.rows)
        return Column(reader, "bytes", codec="/".join(sorted(filter(None, self.codecs))))


def _byte_counts(name: str, given: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(given)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{name} must hold an integer for each sample, not {array.dtype} of shape {array.shape}"
        )
    counts = array.astype(np.int64)
    for index in np.flatnonzero(counts < 0)[:1]:
        raise ValueError(f"{name} must be from 0 to 2**63 - 1, but item {index} is {array[index]}")
    return counts


def _numbered(given: Any, count: int) -> tuple[list[Any], NDArray[np.int64]]:
    """Returns the distinct values of an argument, and the number of each sample's among them."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given], np.zeros(count, np.int64)
    numbers: dict[Any, int] = {}
    each_sample = np.fromiter((numbers.setdefault(x, len(numbers)) for x in given), np.int64)
    return list(numbers), each_sample
