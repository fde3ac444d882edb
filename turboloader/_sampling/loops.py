"""Tells the training loop from a peek at the same loader, so that the right one is saved."""

import dataclasses
from typing import Any, Protocol

from turboloader._sampling.state import IteratorState


class Progress(Protocol):
    def bookmark(self) -> IteratorState: ...


@dataclasses.dataclass(eq=False)
class Loop:
    """One iterator over a loader, such as that of a `for` loop."""

    start: IteratorState
    was_named: bool  # Whether set_epoch chose its epoch.
    progress: Progress | None = None
    requests: int = 0  # How often it was asked for a batch.
    is_open: bool = True  # It may be asked again: it has not been dropped, and has not failed.
    has_ended: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "start": self.bookmark(), "progress": None, "is_open": False}

    def bookmark(self) -> IteratorState:
        return self.start if self.progress is None else self.progress.bookmark()

    @property
    def is_peek(self) -> bool:
        """Whether it may be `next(iter(loader))`. A training loop looks alike at its first step."""
        return self.requests <= 1 and not self.has_ended

    def interrupts(self, other: "Loop") -> bool:
        """Whether this loop only looked at the data, while the other is the one that trains."""
        if not other.is_open:
            # A script that names its epochs would have named this one, had it begun to train.
            return self.is_peek and not self.is_open and other.was_named and not self.was_named
        if self.is_open:
            return self.is_peek and not (other.is_peek or other.bookmark().finished)
        return self.requests <= other.requests


class Loops:
    """Remembers the loop that was last asked for a batch, and the one that it may interrupt."""

    def __init__(self) -> None:
        self._latest: Loop | None = None
        self._earlier: Loop | None = None

    @property
    def training(self) -> Loop | None:
        latest, earlier = self._latest, self._earlier
        return earlier if latest and earlier and latest.interrupts(earlier) else latest

    def was_interrupted(self, loop: Loop) -> bool:
        """Whether another loop has only looked at the data since this one's last batch."""
        latest = self._latest
        return (
            latest is not None
            and latest is not loop
            and not latest.is_open
            and self.training is loop
        )

    def count_request(self, loop: Loop) -> None:
        if loop is not self._latest:
            training = self.training
            self._earlier, self._latest = None if training is loop else training, loop
        loop.requests += 1
        loop.is_open = True

    def move_on(self) -> None:
        """The script has chosen what comes next, so it has left the loop that it was in."""
        if (training := self.training) is not None:
            training.is_open = False
        self._earlier, self._latest = None, training
