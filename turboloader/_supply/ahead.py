"""Decides whether and how far the bytes of coming batches are asked for."""

import math

from turboloader import _core
from turboloader._order.schedule import Request, Schedule

_MAX_BYTES = 2**28
_SAMPLES = 2048
_SLOW_BATCHES = 3  # In a row.


class Scouting:
    """For local files it begins once reads turn out slow, since on warm ones it only costs."""

    def __init__(
        self,
        columns: list[_core.Column],
        reading: _core.ReadOptions,
        schedule: Schedule,
        is_remote: bool,
        has_sampler: bool,
    ) -> None:
        self._arguments = (columns, reading, _MAX_BYTES)
        self._schedule = schedule
        self._scouts = _core.ReadAhead(*self._arguments) if is_remote else None
        self._submitted = schedule.spent
        self._slow = 0
        # What is drawn from a sampler is lost at a `break`, and that must not depend on timing.
        self._samples = 0 if has_sampler and not is_remote else _SAMPLES
        self._reach = 0  # In batches.

    def note(self, result: _core.BatchResult) -> None:
        if self._scouts is None:
            self._slow = self._slow + 1 if result.read_slowly else 0
            if self._slow == _SLOW_BATCHES:
                self._scouts = _core.ReadAhead(*self._arguments)

    def advance(self, taken: int, least_batches: int) -> None:
        """The workers are done with the batches before `taken`."""
        if self._scouts is None:
            return
        self._scouts.release_before(taken)
        self._submitted = max(self._submitted, taken)
        while self._submitted < taken + max(self._reach, least_batches):
            if not isinstance(request := self._schedule[self._submitted], Request):
                return
            self._reach = math.ceil(self._samples / max(len(request.indices), 1))
            self._scouts.submit(self._submitted, request.indices)
            self._submitted += 1

    def stop(self) -> None:
        if self._scouts is not None:
            self._scouts.stop()
