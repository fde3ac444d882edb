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
    ) -> None:
        self._arguments = (columns, reading, _MAX_BYTES)
        self._schedule = schedule
        self._scouts = _core.ReadAhead(*self._arguments) if is_remote else None
        self._submitted = schedule.spent
        self._slow = 0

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
        while isinstance(request := self._schedule[self._submitted], Request):
            reach = math.ceil(_SAMPLES / max(len(request.indices), 1))
            if self._submitted >= taken + max(reach, least_batches + 1):
                return
            self._scouts.submit(self._submitted, request.indices)
            self._submitted += 1

    def stop(self) -> None:
        if self._scouts is not None:
            self._scouts.stop()
