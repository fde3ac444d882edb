"""Runs worker processes, for datasets and transforms that are written in Python.

torch's `DataLoader` starts, feeds, watches and ends the processes. It sees a whole batch of ours as
one sample, whose tensors travel in our own buffers.

torch has no public way to stop its workers at once, or to disown them in a forked child. So two
private names of its iterator are used here, and tests/test_lifecycle.py fails if either is renamed.
"""

import dataclasses
import gc
import multiprocessing
import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
import torch.utils.data

from turboloader._batch.options import LoaderOptions
from turboloader._sampling import generator_states, ranks
from turboloader._util import devices, patches
from turboloader._util.seeds import derive
from turboloader._workers import allocation, transport
from turboloader._workers.buffers import Receiver, Sender

# A worker drops a buffer that it has not used for this many batches beyond those it prefetches.
_SPARE_BATCHES = 64
# A loader keeps at most this much for the next epoch, unless its workers are persistent.
_MAX_IDLE_BYTES = 1 << 30


@dataclasses.dataclass
class _WorkerHooks:
    """Holds what torch calls in each worker: once at its start, and then for each item."""

    user_function: Callable[[int], None] | None
    is_for_gpu: bool
    receivers: list[Receiver]
    sender: Sender = dataclasses.field(init=False, repr=False)

    def start(self, number: int) -> None:
        # Code that asks for the worker's dataset means the user's, and not our wrapper around it.
        info: Any = torch.utils.data.get_worker_info()
        object.__setattr__(info, "dataset", info.dataset.dataset)
        self.sender = self.receivers[number].become_sender()
        gc.freeze()  # A collection would copy every inherited page that holds an object.
        allocation.keep_freed_memory()
        allocation.collate_into(self.sender)
        if self.user_function is not None:
            self.user_function(number)

    def send(self, item: Any) -> Any:
        """Packs `item`, which is a batch result or holds one, and says how it is to be pinned."""
        if (result := getattr(item, "result", item)) is not None:
            result.is_for_gpu = self.is_for_gpu
        return transport.pack(item, self.sender)


class WorkerPool:
    """A set of worker processes. Once they are started, iterating gives what they make, in order.

    They run `wrapper`, a torch dataset that holds the user's as `wrapper.dataset`.
    """

    def __init__(self, wrapper: Any, options: LoaderOptions, sampler: Any = None) -> None:
        self._process = os.getpid()
        self._options = options
        self._generator = torch.Generator()
        self.iterator: Any = None
        self.is_reusable = True  # It is false during a wait, and after one that failed.
        _pools.add(self)
        max_age = (options.prefetch_factor or 0) + _SPARE_BATCHES
        self._receivers = [Receiver(max_age) for _ in range(options.num_workers or 0)]
        self._processes: set[Any] = set()
        is_for_gpu = devices.is_cuda(options.device)
        hooks = _WorkerHooks(options.worker_init_fn, is_for_gpu, self._receivers)
        self._loader = patches.torch_loader_class()(
            wrapper,
            batch_size=None,
            sampler=sampler,
            num_workers=options.num_workers or 0,
            collate_fn=hooks.send,
            pin_memory=options.pins,
            timeout=options.timeout,
            worker_init_fn=hooks.start,
            multiprocessing_context=options.multiprocessing_context,
            generator=self._generator,
            prefetch_factor=options.prefetch_factor,
            persistent_workers=options.persistent_workers,
        )

    @property
    def is_inherited(self) -> bool:
        """The workers belong to a process that this one was forked from."""
        return self._process != os.getpid()

    def start(self, key: int) -> None:
        if (state := self._options.worker_generator_state) is None:
            self._generator.manual_seed(derive(key, "workers", ranks.of_process().number))
        else:
            generator_states.of_torch(self._generator).set_bytes(state)
        if self.iterator is None:
            for receiver in self._receivers:
                receiver.prepare_for_new_worker()
        others = set(multiprocessing.active_children())
        with devices.made_current(self._options.device):  # The pinning thread takes that GPU.
            self.iterator = iter(self._loader)
        self._processes |= set(multiprocessing.active_children()) - others

    def __iter__(self) -> "WorkerPool":
        return self

    def __next__(self) -> Any:
        self.is_reusable = False
        item = None if self.iterator is None else next(self.iterator, None)
        self.is_reusable = True
        if item is None:
            raise StopIteration
        return item

    def shut_down(self, max_kept_bytes: int = 0) -> None:
        """Ends the workers now. Dropping torch's iterator will not do: a traceback may hold it.

        Up to `max_kept_bytes` of their buffers stay for the workers of the next `start`.
        """
        iterator, self.iterator = self.iterator, None
        if iterator is not None and not self.is_inherited:
            iterator._shutdown_workers()
        if max_kept_bytes and not self._can_pass_buffers_on():
            max_kept_bytes = 0
        self._processes.clear()
        for receiver in self._receivers:
            receiver.trim(max_kept_bytes // len(self._receivers))

    def _can_pass_buffers_on(self) -> bool:
        """Only forked workers inherit them, and one that outlives SIGTERM may still write there."""
        context = self._loader.multiprocessing_context or multiprocessing
        have_ended = self._processes.isdisjoint(multiprocessing.active_children())
        return have_ended and context.get_start_method() == "fork"


_pools: weakref.WeakSet[WorkerPool] = weakref.WeakSet()
_inherited: list[Any] = []


def _disown_pools() -> None:
    """Keeps a forked child from ending its parent's workers, as torch's iterator would.

    That iterator must never be freed either, since torch knows it by its address, which another
    iterator could then get.
    """
    for pool in _pools:
        if pool.iterator is not None:
            pool.iterator._shutdown = True
            _inherited.append(pool.iterator)


os.register_at_fork(after_in_child=_disown_pools)

Pool = TypeVar("Pool", bound=WorkerPool)


class IdlePool(Generic[Pool]):
    """Keeps a pool between epochs, for its buffers and for its workers if they are persistent.

    Two running iterators cannot share a pool.
    """

    def __init__(self, is_persistent: bool) -> None:
        self._is_persistent = is_persistent
        self._idle: list[Pool] = []

    def take(self) -> Pool | None:
        pool = self._idle.pop() if self._idle else None
        return None if pool is None or pool.is_inherited else pool

    def keep_or_shut_down(self, pool: Pool) -> None:
        if pool.is_reusable and not self._idle:
            if not self._is_persistent:
                pool.shut_down(_MAX_IDLE_BYTES)
            self._idle.append(pool)
        else:
            pool.shut_down()

    def clear(self) -> None:
        while self._idle:
            self._idle.pop().shut_down()
