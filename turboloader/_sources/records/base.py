"""What TFRecord and WebDataset share: their samples are records in indexed shards."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import chunking
from turboloader._fields.column import Column
from turboloader._io import filesystem
from turboloader._io.paths import FilePath
from turboloader._sources.base import MAX_SAMPLE_BYTES, SampleLocation, Source
from turboloader._sources.records.indexing import index_shards
from turboloader._sources.selection import spans_between
from turboloader._util.errors import DataError, bad_file, file_changed, listed, warn


class Shards:
    """Lays indexed files end to end. It pickles as their paths, and finds the indexes again."""

    def __init__(
        self, files: list[FilePath], record_format: str, on_shard: Callable[[int, bytes], None]
    ) -> None:
        self.files = files
        self._record_format = record_format
        self._index(on_shard)
        self._digests = [shard.digest for shard in self._shards]
        sizes = [len(shard) for shard in self._shards]
        self.starts = [0, *itertools.accumulate(sizes)]
        self.summarised = sum(shard.summarised for shard in self._shards)
        empty = [file.given for file, size in zip(self.files, sizes, strict=True) if not size]
        if len(empty) == len(sizes):
            raise bad_file(empty[0], "it holds no samples")
        if empty:
            warn(f"some files hold no samples: {listed(empty, 5)}")

    def _index(self, on_shard: Callable[[int, bytes], None]) -> None:
        self._shards = index_shards(self.files, self._record_format, on_shard)
        self._versions = [shard.version for shard in self._shards]
        self.records = _core.Records(self._shards)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_shards", "records")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._index(lambda number, summary: None)
        for number, shard in enumerate(self._shards):
            self._compare(number, shard)

    def check_unchanged(self) -> None:
        """Indexes again each local file that has a new version, and raises if it has changed."""
        numbers = [n for n, file in enumerate(self.files) if not filesystem.is_remote(file.real)]
        if not (numbers := [n for n in numbers if self._version_now(n) != self._versions[n]]):
            return
        files = [self.files[number] for number in numbers]
        try:
            shards = index_shards(files, self._record_format, lambda number, summary: None)
        except DataError as error:
            raise file_changed(str(error.path), "it cannot be indexed any more") from error
        for number, shard in zip(numbers, shards, strict=True):
            self._compare(number, shard)
            self._versions[number] = shard.version

    def _version_now(self, number: int) -> tuple[int, int]:
        try:
            return filesystem.version_of(self.files[number].real)
        except FileNotFoundError:
            raise file_changed(self.files[number].given, "it is gone") from None

    def _compare(self, number: int, shard: _core.Shard) -> None:
        if shard.digest != self._digests[number]:
            raise file_changed(self.files[number].given, "its content differs")

    @property
    def compression(self) -> str:
        return "/".join(sorted({shard.compression for shard in self._shards} - {""}))

    def locate(self, index: int, noun: str) -> SampleLocation:
        number = bisect.bisect_right(self.starts, index) - 1
        shard, record = self._shards[number], index - self.starts[number]
        inflated = " once decompressed" if shard.compression else ""
        within = f"{noun} {record} at byte {shard.offset(record)}{inflated}"
        return SampleLocation(self.files[number].given, within)

    def chunking(self) -> chunking.Chunking | None:
        """Takes the stretches of compressed files that are decoded as one for chunks.

        A plain file among compressed ones is divided as if it had such stretches too.
        """
        if not self.compression:
            return None
        edges, total = [np.array([self.starts[-1]])], 0
        for shard, start in zip(self._shards, self.starts, strict=False):
            size = shard.offset(len(shard))
            step = max(1, len(shard) * 2**20 // max(size, 1))
            spans = shard.span_starts() if shard.compression else np.arange(0, len(shard), step)
            edges.append(start + spans.astype(np.int64))
            total += size
        joined = np.unique(np.concatenate(edges))
        span_bytes = total // (len(joined) - 1)
        waste = self.starts[-1] / (len(joined) - 1)
        return chunking.Chunking(joined, span_bytes, max(2 * span_bytes, 2**20), waste)


class RecordSource(Source):
    _shards: Shards
    _noun: str  # Messages call a sample this.

    def _count(self) -> int:
        return self._shards.starts[-1]

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        return self._shards.locate(index, self._noun)

    def _file_spans(self) -> NDArray[np.int64]:
        return spans_between(self._shards.starts)

    def _check_unchanged(self) -> None:
        self._shards.check_unchanged()

    def _stored_chunking(self) -> chunking.Chunking | None:
        return self._shards.chunking()


def column_of_arrays(values: _core.ColumnReader, indices: Iterable[int]) -> Column | None:
    """Guesses the type and shape of a column of arrays from the first good one of a few."""
    options = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=0, read_ahead=0)
    for index in itertools.islice(indices, 8):
        with contextlib.suppress(_core.BadSample):
            first = _core.PlainField(values).load(int(index), options)
            return Column(values, "numbers", first.dtype, first.shape, is_guess=True)
    return None


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")
