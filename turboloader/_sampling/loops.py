"""Tells the training loop from a peek at the same loader, so that the right one is saved."""

import dataclasses
from typing import Any

from turboloader._sampling.schedule import Progress
from turboloader._sampling.state import IteratorState


@dataclasses.dataclass(eq=False)
class Loop:
    """Records how the script has used one iterator over a loader, such as that of a `for` loop."""

    start: IteratorState
    was_named: bool  # It is true if set_epoch chose the epoch.
    progress: Progress | None = None
    requests: int = 0  # The loop was asked for a batch this often.
    is_open: bool = True  # An open loop may be asked again: it was not dropped, nor has it failed.
    has_ended: bool = False
    was_compared: bool = False  # It is true once its order was compared with the other ranks'.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "start": self.state(), "progress": None, "is_open": False}

    def state(self) -> IteratorState:
        return self.start if self.progress is None else self.progress.state()

    @property
    def is_peek(self) -> bool:
        """This may be `next(iter(loader))`, though a training loop looks the same at first."""
        return self.requests <= 1 and not self.has_ended

    def interrupts(self, other: "Loop") -> bool:
        """Says whether this loop only looked at the data, while the other one trains."""
        if not other.is_open:
            # A script that names its epochs would have named this one, had it begun to train.
            return self.is_peek and not self.is_open and other.was_named and not self.was_named
        if self.is_open:
            return self.is_peek and not (other.is_peek or other.state().finished)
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
        """Says whether another loop has only looked at the data since this one's last batch."""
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
        """Closes the training loop, since the script has chosen what comes next."""
        if (training := self.training) is not None:
            training.is_open = False
        self._earlier, self._latest = None, training
