"""Sums up the features of TFRecord files, and finds where their values lie within the records."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._sources.records.base import Shards, encoded
from turboloader._util.cpus import usable_cpus
from turboloader._util.errors import bad_file
from turboloader._util.file_indexes import cached_index


@dataclasses.dataclass
class Feature:
    """Sums up one feature over all the records that have it.

    `least` and `most` count its values, in each step if it is a sequence. `kinds` maps each type
    that it has to the number of a file where it has that type.
    """

    name: str
    is_sequence: bool
    records: int = 0
    least: int = 2**64
    most: int = 0
    kinds: dict[_core.FeatureKind, int] = dataclasses.field(default_factory=dict)
    kind_if_empty: _core.FeatureKind = _core.FeatureKind.float32

    def add(self, file: int, records: int, kinds: int, least: int, most: int) -> None:
        self.records += records
        self.least, self.most = min(self.least, least), max(self.most, most)
        for kind in _core.FeatureKind:
            if kinds >> kind.value & 1:
                self.kinds.setdefault(kind, file)
            if kinds >> (4 + kind.value) & 1:
                self.kind_if_empty = kind

    @property
    def kind(self) -> _core.FeatureKind:
        return next(iter(self.kinds), self.kind_if_empty)


class Scan(NamedTuple):
    """Says where one feature's values are. See csrc/formats/records/feature_ranges.h."""

    counts: NDArray[np.int64]  # Each record has a row: its values, its entries and its steps.
    entries: NDArray[np.int64]


def scan(shards: Shards, features: Sequence[Feature], check_crc: bool) -> list[Scan]:
    """Reads each file once for all the features, unless the cache folder has them."""
    names = [(encoded(each.name), each.is_sequence) for each in features]

    def of_shard(number: int) -> list[Scan]:
        file, (first, end) = shards.files[number], shards.starts[number : number + 2]
        options = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=2**25, read_ahead=0)
        read = functools.cache(
            lambda: _core.scan_features(
                shards.records, check_crc, first, end - first, names, options
            )
        )

        def one(n: int) -> Scan:
            kind, build = f"feature 1 {names[n]!a}", lambda: np.concatenate(read()[n]).tobytes()
            stored = cached_index(kind, file.real, build)
            counts, entries = np.split(np.frombuffer(stored, np.int64), [3 * (end - first)])
            return Scan(counts.reshape(-1, 3), entries)

        try:
            return list(map(one, range(len(names))))
        except _core.BadSample as cause:
            raise bad_file(file.given, f"its steps cannot be counted: {cause}") from None

    with concurrent.futures.ThreadPoolExecutor(
        min(usable_cpus(), 16), initializer=_core.unbind_thread
    ) as threads:
        by_shard = list(threads.map(of_shard, range(len(shards.files))))
    return [
        Scan(*map(np.concatenate, zip(*each, strict=True))) for each in zip(*by_shard, strict=True)
    ]
