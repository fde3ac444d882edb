"""Keeps the shared memory in which a worker's batches reach the loader's process, for reuse.

Note: shared buffers

Filling fresh shared memory costs about twenty times as much as filling it again. So each worker
has a pool of buffers, which both it and the loader's process keep mapped.

A buffer is a file with no name, and is not in /dev/shm. Its descriptor is sent once, and is
closed as soon as both processes have mapped it. The kernel frees the memory with the last mapping,
which is why a batch can outlive the loader and its workers.

The last two bytes of a buffer tell whether the worker and the loader's process still use it. The
worker sets them, and each side clears its own when its last reference to the data is gone.
"""

import collections
import itertools
import os
import threading
import weakref
from multiprocessing import reduction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from turboloader._util import platform

Bytes: TypeAlias = NDArray[np.uint8]

_WORKER, _LOADER = range(2)
_FREE, _IN_USE, _RETIRED = range(3)
_BYTES_PER_READ_FAULT = 64 << 10  # Linux maps this many at once when one of them is read.

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork, after_in_parent=_count_fork, after_in_child=_count_fork)


class _Buffer:
    def __init__(self, descriptor: int) -> None:
        """Maps the file. Unlike `mmap.mmap`, torch does that without keeping a descriptor open."""
        self.descriptor = descriptor
        self.close = weakref.finalize(self, os.close, descriptor)
        path, size = platform.path_of_descriptor(descriptor), os.fstat(descriptor).st_size
        mapped = torch.from_file(path, shared=True, size=size, dtype=torch.uint8, device="cpu")
        self.address = mapped.data_ptr()
        self.data: Bytes = mapped.numpy()[:-2]
        self.states = mapped.numpy()[-2:].data
        self.last_batch = 0  # It was last used for this batch.
        self.filled = 0  # Only this many bytes were ever written, and so take memory.

    @classmethod
    def create(cls, capacity: int) -> "_Buffer":
        descriptor = platform.anonymous_file()
        os.ftruncate(descriptor, capacity + 2)
        return cls(descriptor)

    @property
    def is_free(self) -> bool:
        return self.states[_WORKER] == self.states[_LOADER] == _FREE

    def lease(self, side: int, size: int, batch: int) -> Bytes:
        self.last_batch, self.filled = batch, max(self.filled, size)
        return np.asarray(_Lease(self, side, size))


class _Lease:
    """One side's use of a buffer. It is the base of an array, and so ends with its last view."""

    def __init__(self, buffer: _Buffer, side: int, size: int) -> None:
        self._buffer, self._side, self._forks = buffer, side, _forks
        self.__array_interface__ = buffer.data[:size].__array_interface__

    def __del__(self) -> None:
        # After a fork, another process may hold the data too, and nothing tells for how long.
        self._buffer.states[self._side] = _FREE if self._forks == _forks else _RETIRED


class Handle(NamedTuple):
    """Names the bytes that a worker has put into a buffer. A new buffer comes with a descriptor."""

    key: int
    size: int
    descriptor: Any
    process: int

    def fetch_descriptor(self) -> int:
        try:
            return int(self.descriptor.detach())
        except (ConnectionError, EOFError) as error:  # The worker itself hands it over.
            raise RuntimeError(
                f"DataLoader worker (pid {self.process}) exited unexpectedly"
            ) from error


class Sender:
    """The worker's side of a pool.

    A buffer leaves the pool if it was not used for `max_age` batches, either because the script
    keeps its batch or because it is no longer needed.
    """

    def __init__(self, number: int, max_age: int, inherited: dict[int, _Buffer]) -> None:
        self.number = number
        self._max_age = max_age
        self._buffers = inherited
        self._untouched = set(inherited)
        self._free: dict[int, list[int]] = {}  # It lists keys by capacity, for the current batch.
        self._unsent: dict[int, int] = {}  # It maps addresses to keys.
        self._batches = 0
        self._keys = itertools.count(len(inherited))
        self._lock = threading.Lock()  # A dataset may collate on threads of its own.

    def allocate(self, size: int) -> Bytes:
        """Returns memory that `send` can hand over without a copy."""
        capacity = 1 << (size - 1).bit_length()  # Pages that are never touched take no memory.
        with self._lock:
            if (key := self._take_free(capacity)) is None:
                self._buffers[key := next(self._keys)] = _Buffer.create(capacity)
            buffer = self._buffers[key]
            if key in self._untouched:
                # A fork copies no page tables for shared memory, and writes would map page by page.
                buffer.data[: buffer.filled : _BYTES_PER_READ_FAULT].max()
                self._untouched.remove(key)
            buffer.states[_WORKER] = _IN_USE
            self._unsent[buffer.address] = key
            return buffer.lease(_WORKER, size, self._batches)

    def send(self, data: Bytes) -> Handle:
        """Hands bytes to the loader's process. They are copied unless `allocate` just gave them."""
        if (key := self._unsent.pop(data.ctypes.data, None)) is None:
            copy = self.allocate(len(data))
            copy[:] = data
            return self.send(copy)
        buffer = self._buffers[key]
        buffer.states[_LOADER] = _IN_USE
        descriptor = reduction.DupFd(buffer.descriptor) if buffer.close.alive else None
        buffer.close()
        return Handle(key, len(data), descriptor, os.getpid())

    def end_batch(self) -> list[int]:
        """Drops the buffers that will not be used again, and returns their keys."""
        with self._lock:
            self._batches += 1
            self._free.clear()
            self._unsent.clear()
            oldest = self._batches - self._max_age
            dropped = [key for key, x in self._buffers.items() if x.last_batch < oldest]
            for key in dropped:
                self._buffers.pop(key).close()
        return dropped

    def _take_free(self, capacity: int) -> int | None:
        """Prefers the oldest buffer, so that those beyond the need go unused and are dropped."""
        if not self._free.get(capacity):
            self._free = collections.defaultdict(list)
            for key, buffer in reversed(self._buffers.items()):
                if buffer.is_free:
                    self._free[len(buffer.data)].append(key)
        return free.pop() if (free := self._free[capacity]) else None


_receivers: "weakref.WeakValueDictionary[int, Receiver]" = weakref.WeakValueDictionary()
_pool_numbers = itertools.count()


class Receiver:
    """The loader's side of a pool. It can outlive a worker, and pass buffers on to the next."""

    def __init__(self, max_age: int, number: int | None = None) -> None:
        self._number = next(_pool_numbers) if number is None else number
        self._max_age = max_age
        self._buffers: dict[int, _Buffer] = {}
        self._batches = 0
        if number is None:
            _receivers[self._number] = self

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a forked worker can inherit mappings. Any other starts without buffers."""
        return Receiver, (self._max_age, self._number)

    @staticmethod
    def find(number: int) -> "Receiver":
        return _receivers[number]

    def become_sender(self) -> Sender:
        """A new worker calls this. It lets go of what it has inherited from the other pools."""
        sender = Sender(self._number, self._max_age, dict(self._buffers))
        for receiver in _receivers.values():
            receiver.clear()
        return sender

    def receive(self, handle: Handle) -> Bytes:
        if handle.descriptor is not None:
            buffer = self._buffers[handle.key] = _Buffer(handle.fetch_descriptor())
            buffer.close()
        return self._buffers[handle.key].lease(_LOADER, handle.size, self._batches)

    def end_batch(self, dropped: list[int]) -> None:
        self._batches += 1
        for key in dropped:
            self._buffers.pop(key, None)  # The worker may have used it only for itself.

    def trim(self, max_bytes: int) -> None:
        """Keeps only the latest buffers, up to a total size. Call it once the worker has ended."""
        latest = sorted(self._buffers.items(), key=lambda item: -item[1].last_batch)
        totals = itertools.accumulate(buffer.filled for _, buffer in latest)
        self._buffers = dict(latest[: sum(total <= max_bytes for total in totals)])

    def prepare_for_new_worker(self) -> None:
        """Gives the free buffers keys and ages that count from the start of the next worker.

        The others are lost to the pool: their batches never arrived, or will see the fork.
        """
        free = [buffer for buffer in self._buffers.values() if buffer.is_free]
        for buffer in free:
            buffer.last_batch -= self._batches
        self._buffers, self._batches = dict(enumerate(free)), 0

    def clear(self) -> None:
        self._buffers = {}
