"""Decides whether to read the bytes of later batches early, and how far ahead."""

import math
import resource

from turboloader import _core
from turboloader._sampling.schedule import BatchIndices, Schedule

_MAX_BYTES = 2**28
_SAMPLES = 2048
_SLOW_BATCHES = 3  # Storage counts as slow after this many slow batches in a row.
_BEYOND_NOISE = 5
_STRAY_BLOCKS = 2048  # An import may read this many blocks of 512 bytes.


def _blocks_read() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


class _SlowStorage:
    """Tells slow storage from a slow or busy CPU, which also makes reads take long.

    The system must count blocks read meanwhile. Some file systems count none, such as those on
    FUSE, so reads that are very slow need no such proof.
    """

    def __init__(self) -> None:
        self._slow = self._very_slow = self._blocks_before = 0

    def is_shown_by(self, slowness: float) -> bool:
        self._slow = self._slow + 1 if slowness > 1 else 0
        self._very_slow = self._very_slow + 1 if slowness > _BEYOND_NOISE else 0
        if self._slow == 1:
            self._blocks_before = _blocks_read()
        return self._very_slow >= _SLOW_BATCHES or (
            self._slow >= _SLOW_BATCHES and _blocks_read() - self._blocks_before > _STRAY_BLOCKS
        )


class ReadAhead:
    """Reads ahead in remote files, and in local ones once they turn out to be slow.

    For files in the page cache it would only cost time.
    """

    def __init__(
        self,
        outputs: list[_core.Output],
        read_options: _core.ReadOptions,
        schedule: Schedule,
        is_remote: bool,
        has_sampler: bool,
    ) -> None:
        self._arguments = (outputs, read_options, _MAX_BYTES)
        self._schedule = schedule
        self._reader = _core.ReadAhead(*self._arguments) if is_remote else None
        self._submitted = schedule.consumed
        self._slow_storage = _SlowStorage()
        # What is drawn from a sampler is lost at a `break`, and that must not depend on timing.
        self._samples = 0 if has_sampler and not is_remote else _SAMPLES
        self._batches_ahead = 0

    def observe(self, result: _core.BatchResult) -> None:
        if self._reader is None and self._slow_storage.is_shown_by(result.read_slowness):
            self._reader = _core.ReadAhead(*self._arguments)

    def advance(self, taken: int, least_batches: int) -> None:
        """Frees the bytes of the batches before `taken`, and asks for those of later ones."""
        if self._reader is None:
            return
        self._reader.release_before(taken)
        self._submitted = max(self._submitted, taken)
        while self._submitted < taken + max(self._batches_ahead, least_batches):
            if not isinstance(batch := self._schedule[self._submitted], BatchIndices):
                return
            self._batches_ahead = math.ceil(self._samples / max(len(batch.indices), 1))
            self._reader.submit(self._submitted, batch.indices)
            self._submitted += 1

    def stop(self) -> None:
        if self._reader is not None:
            self._reader.stop()
