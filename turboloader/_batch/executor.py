"""Defines the interface between a loader's iterator and whatever makes its batches."""

import abc
import collections
import dataclasses
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from turboloader._fields.chunking import Chunking
from turboloader._sampling.schedule import BatchIndices, Progress, Schedule
from turboloader._util.errors import DataError

P = TypeVar("P", bound=Progress)


@dataclasses.dataclass
class BatchStats:
    """The counts, times and errors of one batch. They are kept even if making the batch fails."""

    samples: int = 0  # If all samples were skipped, this is 0 and there is no batch.
    tolerated: list[DataError] = dataclasses.field(default_factory=list)
    fatal: DataError | None = None
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    forced_by: str | None = None  # This call needed the pixels of a deferred image early.
    opens_files: bool = False  # The dataset had Pillow open image files by their paths.
    is_pinned: bool = False  # The tensors are copies that torch's pinning thread has made.
    # This maps the id of a tensor on a GPU to its original, which can be read without waiting.
    on_host: dict[int, Any] = dataclasses.field(default_factory=dict)


class BatchTask(NamedTuple):
    """The indices of a batch as a worker process gets them, in a form that is quick to pickle."""

    key: int  # The epoch's random draws derive from it.
    positions: range
    indices: list[Any]

    @classmethod
    def of(cls, schedule: Schedule, number: int) -> "BatchTask | None":
        if not isinstance(batch := schedule[number], BatchIndices):
            return None
        indices, (first, *second) = batch.indices, batch.positions[:2].tolist()
        step = second[0] - first if second else 1
        positions = range(first, first + step * len(indices), step)
        return cls(schedule.key, positions, indices if type(indices) is list else indices.tolist())


class Workers(abc.ABC):
    """The running threads or processes of one iterator. Their results come in order."""

    finishing_seconds = 0.0  # This much of the latest `wait` was work, and not waiting.

    @abc.abstractmethod
    def wait(self, check_open: Callable[[], None]) -> Any:
        """Returns the result for the current batch, or None if the dataset turns out to be over.

        If this raises, the batch is still to come. `check_open` raises once the loader is closed.
        """

    def poll(self) -> Any:
        """Returns the result after the last one that was taken, but only if it is ready."""
        return None

    @abc.abstractmethod
    def stop(self) -> None: ...


class Executor(abc.ABC, Generic[P]):
    """Makes the batches of a loader, and keeps its pools and caches from epoch to epoch."""

    num_workers: int
    default_workers = 0  # This is what num_workers=None means.
    is_native = False
    checks_indices = False  # A sampler's indices must be checked before they get here.
    can_restart = True  # New workers can go on from any batch, and so can make a batch again.

    def chunking(self) -> Chunking | None:
        return None

    def split(self) -> dict[str, dict[str, list[str]]]:
        """Says, for each field of images, what the CPU does and what the GPU does."""
        return {}

    @abc.abstractmethod
    def start(self, progress: P) -> Workers:
        """Starts workers, which begin with the current batch."""

    @abc.abstractmethod
    def finish(self, result: Any, stats: BatchStats) -> Any:
        """Turns the workers' result into the batch that `batch_transform` gets, or raises."""

    def close(self) -> None:
        """Frees what is kept between epochs. The executor can still be used afterwards."""
