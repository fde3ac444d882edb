"""Adds up what a loader has delivered, what that cost, and which samples were bad."""

import copy
from collections.abc import Iterator
from typing import Any

from turboloader import _core
from turboloader._batch.executor import BatchStats
from turboloader._util.errors import DataError, warn

_MAX_LISTED = 1000
_WARNINGS_PER_EPOCH = 5
_OPTIONAL_CODECS = {
    "webp": "libwebp-dev",
    "zstd": "libzstd-dev",
    "lz4": "liblz4-dev",
    "blosc": "libblosc-dev",
}


def _left_out_codecs() -> str:
    """Names the libraries that this build lacks, in a sentence that can follow the warning."""
    if missing := [x for codec, x in _OPTIONAL_CODECS.items() if codec not in _core.codecs]:
        return (
            f". This build lacks some codecs: install {' '.join(missing)}, and then install "
            "turboloader again"
        )
    return ""


class LoaderStats:
    def __init__(self, on_error: str) -> None:
        self.errors: list[DataError] = []
        self.forced_by: str | None = None
        self.opens_files = False
        self._inside = 0.0
        self._verb = "skipped" if on_error == "skip" else "replaced"
        self._stages = dict.fromkeys(["read", "decode", "transform", "python"], 0.0)
        self._totals: dict[str, Any] = {
            "samples": 0,
            "errors": 0,
            "fallback_samples": 0,
            "indexed_samples": 0,
            "deferred_samples": 0,
            "cached_samples": 0,
            "gpu_decoded_samples": 0,
            "cpu_resized_samples": 0,
            "bytes_read": 0,
            "bytes_uploaded": 0,
            "bytes_fetched": 0,
            "requests": 0,
            "loop_seconds": 0.0,
            "wait_seconds": 0.0,
            "stage_seconds": self._stages,
        }

    def snapshot(self) -> dict[str, Any]:
        totals = copy.deepcopy(self._totals)
        return {**totals, "finish_seconds": max(self._inside - totals["wait_seconds"], 0.0)}

    def add_wait(self, seconds: float) -> None:
        self._totals["wait_seconds"] += seconds

    def add_times(self, loop: float, inside: float) -> None:
        """Adds the time since the last batch, and the part of it that was inside the loader."""
        self._totals["loop_seconds"] += loop
        self._inside += inside

    def add_batch(self, batch: BatchStats) -> None:
        first = batch.counts["fallback_samples"] and not self._totals["fallback_samples"]
        self._totals["samples"] += batch.samples
        self.forced_by = self.forced_by or batch.forced_by
        self.opens_files |= batch.opens_files
        for name, count in batch.counts.items():
            self._totals[name] += count
        for stage, seconds in batch.seconds.items():
            self._stages[stage] += seconds
        if first:
            warn(
                "some samples have no native decoder and fall back to Pillow, h5py or zarr, which "
                f"is right but slower; stats()['fallback_samples'] counts them{_left_out_codecs()}"
            )

    def add_errors(self, batch: BatchStats, numbers_in_epoch: Iterator[int]) -> None:
        for error in batch.tolerated:
            self._add_tolerated(error, next(numbers_in_epoch))
        if batch.fatal is not None:
            self._add_error(batch.fatal)

    def _add_error(self, error: DataError) -> None:
        self._totals["errors"] += 1
        if len(self.errors) < _MAX_LISTED:
            self.errors.append(error)

    def _add_tolerated(self, error: DataError, number_in_epoch: int) -> None:
        self._add_error(error)
        if number_in_epoch < _WARNINGS_PER_EPOCH:
            warn(f"{self._verb} {error}")
        elif number_in_epoch == _WARNINGS_PER_EPOCH:
            warn(f"{self._verb} {error}. Further faults of this epoch go only to loader.errors")
