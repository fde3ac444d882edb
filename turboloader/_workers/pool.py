"""Worker processes, for work that is Python's.

torch's `DataLoader` does what it is good at: it starts, feeds, watches and ends the processes, and
brings tensors back through shared memory. To it, a whole batch of ours is one sample.
"""

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable
from typing import Any, Generic

import torch
import torch.utils.data
from torch._utils import ExceptionWrapper
from torch.utils.data._utils import pin_memory

from turboloader._batch.executor import BatchStats
from turboloader._batch.options import LoaderOptions
from turboloader._sampling import ranks
from turboloader._util import devices, nesting, tensors
from turboloader._util.errors import DataError
from turboloader._util.seeds import derive


def _pinned(batch: Any) -> Any:
    return pin_memory.pin_memory(batch)  # type: ignore[no-untyped-call]


def _pinned_if_plain(value: Any) -> Any:
    return value.pin_memory() if tensors.is_plain_on_cpu(value) else value


@dataclasses.dataclass
class BatchResult:
    """From a worker: a batch, or the error in its place."""

    batch: Any
    account: BatchStats
    error: Exception | ExceptionWrapper | None = None
    is_for_gpu: bool = False

    @classmethod
    def of(cls, make: Callable[[BatchStats], Any]) -> "BatchResult":
        batch, account = None, BatchStats()
        error: Exception | ExceptionWrapper | None = None
        try:
            batch = make(account)
        except Exception as raised:
            worker = torch.utils.data.get_worker_info()
            if worker is None or type(raised) is DataError:
                error = raised
            else:  # It may not pickle, and its traceback will not.
                error = ExceptionWrapper(where=f"in Loader worker process {worker.id}")  # type: ignore[no-untyped-call]
        return cls(batch, account, error)

    def open(self, account: BatchStats) -> Any:
        vars(account).update(vars(self.account))
        if isinstance(self.error, ExceptionWrapper):
            self.error.reraise()  # type: ignore[no-untyped-call]
        if self.error is not None:
            raise vars(self).pop("error")  # Its traceback is going to hold this parcel.
        return self.batch

    def pin_memory(self) -> "BatchResult":
        """torch calls this on its pinning thread."""
        if self.is_for_gpu:  # torch's function would make lists of tuples.
            self.batch = nesting.map_within(_pinned_if_plain, self.batch)
            self.account.is_pinned = True
        else:
            self.batch = _pinned(self.batch)
        return self


def _addressed(is_for_gpu: bool, item: Any) -> Any:
    """`item` is a parcel, or holds one."""
    if (parcel := getattr(item, "parcel", item)) is not None:
        parcel.is_for_gpu = is_for_gpu
    return item


@dataclasses.dataclass
class _StartWorker:
    user_function: Callable[[int], None] | None

    def __call__(self, number: int) -> None:
        # Code that asks for the worker's data set means the user's, and not ours around it.
        info: Any = torch.utils.data.get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        if self.user_function is not None:
            self.user_function(number)


def _torch_loader_class() -> Any:
    """A script may have put `Loader` in its place, where it is exported and where it is defined."""
    kinds = Generic.__subclasses__()
    wanted = ("torch.utils.data.dataloader", "DataLoader")
    return next(kind for kind in kinds if (kind.__module__, kind.__qualname__) == wanted)


class WorkerPool:
    """Worker processes, which may persist from pass to pass. `work.dataset` is the user's."""

    def __init__(self, work: Any, arguments: LoaderOptions, sampler: Any = None) -> None:
        self._process = os.getpid()
        self._device = arguments.device
        self._generator = torch.Generator()
        self.parcels: Any = None
        _crews.add(self)
        self._loader = _torch_loader_class()(
            work,
            batch_size=None,
            sampler=sampler,
            num_workers=arguments.num_workers or 0,
            collate_fn=functools.partial(_addressed, devices.is_cuda(arguments.device)),
            pin_memory=arguments.pins,
            timeout=arguments.timeout,
            worker_init_fn=_StartWorker(arguments.worker_init_fn),
            multiprocessing_context=arguments.multiprocessing_context,
            generator=self._generator,
            prefetch_factor=arguments.prefetch_factor,
            persistent_workers=arguments.persistent_workers,
        )

    @property
    def is_ours(self) -> bool:
        """And not that of the process that we were forked from."""
        return self._process == os.getpid()

    def start(self, key: int) -> None:
        self._generator.manual_seed(derive(key, "workers", ranks.of_process().number))
        with devices.made_current(self._device):  # The pinning thread takes that GPU.
            self.parcels = iter(self._loader)

    def dismiss(self) -> None:
        """At once: a traceback may keep torch's iterator alive for long."""
        parcels, self.parcels = self.parcels, None
        if self.is_ours and hasattr(parcels, "_shutdown_workers"):
            parcels._shutdown_workers()


_crews: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
_inherited: list[Any] = []


def _disown_crews() -> None:
    """A child must not end its parent's workers, as torch's iterator does when it is freed.

    Nor may that be freed at all: torch knows it by its address, which another would then get.
    """
    for crew in _crews:
        if crew.parcels is not None:
            crew.parcels._shutdown = True
            _inherited.append(crew.parcels)


os.register_at_fork(after_in_child=_disown_crews)


class Reserve:
    """Holds a persistent crew between passes. Two live passes cannot share one."""

    def __init__(self, arguments: LoaderOptions) -> None:
        self._is_open = arguments.persistent_workers
        self._resting: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_resting": []}

    def take(self) -> Any:
        crew = self._resting.pop() if self._resting else None
        return crew if crew is not None and crew.is_ours else None

    def give(self, crew: WorkerPool, is_sound: bool) -> None:
        if is_sound and self._is_open and not self._resting:
            self._resting.append(crew)
        else:
            crew.dismiss()

    def clear(self) -> None:
        while self._resting:
            self._resting.pop().dismiss()


def in_output_type(batch: Any, arguments: LoaderOptions) -> Any:
    if arguments.output == "numpy":
        return tensors.from_torch(batch)
    is_due = arguments.pin_memory and arguments.device is None and not arguments.num_workers
    return _pinned(batch) if is_due else batch
