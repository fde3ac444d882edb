"""Carries a batch, or the error in its place, from a worker to the loader's process."""

import dataclasses
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import torch.utils.data

from turboloader._batch.executor import BatchStats
from turboloader._util import nesting, tensors
from turboloader._util.errors import DataError


def pinned(batch: Any) -> Any:
    """Pins whatever has a `pin_memory` method, as a `DataLoader` does."""
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    return nesting.map_within(lambda x: x.pin_memory() if hasattr(x, "pin_memory") else x, batch)


def _pinned_if_plain(value: Any) -> Any:
    return value.pin_memory() if tensors.is_plain_on_cpu(value) else value


class _Unquoted(str):
    """A KeyError prints the repr of its message, which would put a traceback on one line."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self


class _WorkerError(NamedTuple):
    """Describes a worker's exception, since that may not pickle and its traceback never does."""

    kind: Any
    report: str

    @classmethod
    def of(cls, error: Exception, worker: int) -> "_WorkerError":
        heading = f"Caught {type(error).__name__} in Loader worker process {worker}.\nOriginal "
        return cls(type(error), heading + "".join(traceback.format_exception(error)))

    def rebuilt(self) -> Any:
        """Returns an error of the same class, or a RuntimeError if that needs other arguments."""
        try:
            return self.kind(_Unquoted(self.report) if self.kind is KeyError else self.report)
        except Exception:
            return RuntimeError(self.report)


@dataclasses.dataclass
class BatchResult:
    """Holds a batch that Python has made, or the error that waits for that batch's turn."""

    batch: Any
    stats: BatchStats
    error: Exception | _WorkerError | None = None
    is_for_gpu: bool = False

    @classmethod
    def of(cls, make: Callable[[BatchStats], Any]) -> "BatchResult":
        stats = BatchStats()
        try:
            return cls(make(stats), stats)
        except Exception as error:
            worker = torch.utils.data.get_worker_info()
            if worker is None or type(error) is DataError:
                return cls(None, stats, error)
            return cls(None, stats, _WorkerError.of(error, worker.id))

    def unwrap(self, stats: BatchStats) -> Any:
        """Fills in `stats`, and then returns the batch or raises its error."""
        vars(stats).update(vars(self.stats))
        if isinstance(self.error, _WorkerError):
            raise self.error.rebuilt()
        if self.error is not None:
            raise vars(self).pop("error")  # Its traceback will hold this result, so avoid a cycle.
        return self.batch

    def pin_memory(self) -> "BatchResult":
        """torch calls this on its pinning thread."""
        if self.is_for_gpu:  # Only plain tensors are uploaded, and other values move themselves.
            self.batch = nesting.map_within(_pinned_if_plain, self.batch)
            self.stats.is_pinned = True
        else:
            self.batch = pinned(self.batch)
        return self
