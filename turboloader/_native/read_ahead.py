"""Decides whether and how far the bytes of coming batches are asked for."""

import math
import resource

from turboloader import _core
from turboloader._sampling.schedule import BatchIndices, Schedule

_MAX_BYTES = 2**28
_SAMPLES = 2048
_SLOW_BATCHES = 3  # In a row.
_BEYOND_NOISE = 5
_STRAY_BLOCKS = 2048  # Of 512 bytes. An import may read as many.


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
    """For local files it begins once reads turn out slow, since on warm ones it only costs."""

    def __init__(
        self,
        columns: list[_core.Output],
        reading: _core.ReadOptions,
        schedule: Schedule,
        is_remote: bool,
        has_sampler: bool,
    ) -> None:
        self._arguments = (columns, reading, _MAX_BYTES)
        self._schedule = schedule
        self._scouts = _core.ReadAhead(*self._arguments) if is_remote else None
        self._submitted = schedule.spent
        self._coldness = _SlowStorage()
        # What is drawn from a sampler is lost at a `break`, and that must not depend on timing.
        self._samples = 0 if has_sampler and not is_remote else _SAMPLES
        self._reach = 0  # In batches.

    def note(self, result: _core.BatchResult) -> None:
        if self._scouts is None and self._coldness.is_shown_by(result.read_slowness):
            self._scouts = _core.ReadAhead(*self._arguments)

    def advance(self, taken: int, least_batches: int) -> None:
        """The workers are done with the batches before `taken`."""
        if self._scouts is None:
            return
        self._scouts.release_before(taken)
        self._submitted = max(self._submitted, taken)
        while self._submitted < taken + max(self._reach, least_batches):
            if not isinstance(request := self._schedule[self._submitted], BatchIndices):
                return
            self._reach = math.ceil(self._samples / max(len(request.indices), 1))
            self._scouts.submit(self._submitted, request.indices)
            self._submitted += 1

    def stop(self) -> None:
        if self._scouts is not None:
            self._scouts.stop()
