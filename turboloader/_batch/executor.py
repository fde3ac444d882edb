"""What a pass needs of whatever makes its batches."""

import abc
import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from turboloader._fields.chunking import Chunking
from turboloader._sampling.schedule import BatchIndices, Schedule
from turboloader._util.errors import DataError


@dataclasses.dataclass
class BatchStats:
    """Of one batch. It is filled in as the batch is made, and holds even if that fails."""

    samples: int = 0  # With none, there is no batch.
    tolerated: list[DataError] = dataclasses.field(default_factory=list)
    fatal: DataError | None = None
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    is_pinned: bool = False  # Its tensors are copies that torch's pinning thread has made.
    # What was copied to a GPU, by the copy's id. Reading that would wait for the training.
    on_host: dict[int, Any] = dataclasses.field(default_factory=dict)


class Ticket(NamedTuple):
    """A request as Python's workers get it, which is quick to pickle."""

    key: int  # Of the epoch.
    positions: range
    indices: list[Any]

    @classmethod
    def of(cls, schedule: Schedule, number: int) -> "Ticket | None":
        if not isinstance(request := schedule[number], BatchIndices):
            return None
        indices, (first, *second) = request.indices, request.positions[:2].tolist()
        step = second[0] - first if second else 1
        positions = range(first, first + step * len(indices), step)
        return cls(schedule.key, positions, indices if type(indices) is list else indices.tolist())


class Workers(abc.ABC):
    """They make a schedule's batches in order, from the first that is not spent."""

    finishing_seconds = 0.0  # The part of the latest `wait` that was work, and not waiting.

    @abc.abstractmethod
    def wait(self, check_open: Callable[[], None]) -> Any:
        """The makings of the next batch. If this raises, the batch is still to come."""

    def poll(self) -> Any:
        """As `wait`, but None unless the batch is known to be ready."""
        return None

    @abc.abstractmethod
    def stop(self) -> None: ...


class Executor(abc.ABC):
    is_native = False
    checks_indices = False
    num_workers: int

    def chunking(self) -> Chunking | None:
        return None

    def split(self) -> dict[str, dict[str, list[str]]]:
        """For each field of images, what the CPU does and what the GPU does."""
        return {}

    @abc.abstractmethod
    def start(self, schedule: Schedule) -> Workers: ...

    @abc.abstractmethod
    def finish(self, makings: Any, account: BatchStats) -> Any:
        """The batch, up to `batch_transform`. If this raises, the batch is spent."""

    def close(self) -> None:  # noqa: B027
        """Lets go of what is kept between passes."""
