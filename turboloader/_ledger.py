"""What a loader has delivered, what that cost, and what went wrong."""

import copy
from typing import Any

import PIL.ImageFile

from turboloader import _core
from turboloader._errors import DataError, warn

_MAX_LISTED = 1000
_WARNINGS_PER_PASS = 5


class Ledger:
    def __init__(self, on_error: str) -> None:
        self.errors: list[DataError] = []
        self._verb = "skipped" if on_error == "skip" else "replaced"
        self._stages = dict.fromkeys(["read", "decode", "transform", "python"], 0.0)
        self._totals: dict[str, Any] = {
            "native": True,  # Every source is read by the core.
            "samples": 0,
            "errors": 0,
            "fallback_samples": 0,
            "bytes_read": 0,
            "wait_seconds": 0.0,
            "stage_seconds": self._stages,
        }

    def snapshot(self) -> dict[str, Any]:
        return copy.deepcopy(self._totals)

    def add_wait(self, seconds: float) -> None:
        self._totals["wait_seconds"] += seconds

    def add_batch(self, samples: int, costs: _core.Costs, python_seconds: float) -> None:
        self._totals["samples"] += samples
        self._totals["bytes_read"] += costs.bytes_read
        for stage, seconds in costs.seconds.items():
            self._stages[stage] += seconds
        self._stages["python"] += python_seconds

        first = costs.fallback_samples and not self._totals["fallback_samples"]
        self._totals["fallback_samples"] += costs.fallback_samples
        if first:
            lenient = ". PIL.ImageFile.LOAD_TRUNCATED_IMAGES is set, so Pillow will hide damage"
            warn(
                "some samples have no native decoder and fall back to Pillow, h5py or zarr, which "
                "is right but slower; stats()['fallback_samples'] counts them"
                + (lenient if PIL.ImageFile.LOAD_TRUNCATED_IMAGES else "")
            )

    def add_error(self, error: DataError) -> None:
        self._totals["errors"] += 1
        if len(self.errors) < _MAX_LISTED:
            self.errors.append(error)

    def add_tolerated(self, error: DataError, number_in_pass: int) -> None:
        self.add_error(error)
        if number_in_pass < _WARNINGS_PER_PASS:
            warn(f"{self._verb} {error}")
        elif number_in_pass == _WARNINGS_PER_PASS:
            warn(f"{self._verb} {error}. Further faults of this epoch go only to loader.errors")
