"""Gives the core pinned memory to fill.

torch's allocator is the pool. It records an event with every copy out of a tensor of its own, and
reuses the memory only when those have passed. That also guards the user's `non_blocking` copies,
provided that the batch is a view of such a tensor, and not just of the same addresses.
"""

import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from turboloader import _core
from turboloader._util import tensors

_LEAST_BYTES = 2**16  # Copying less costs less than a worker's call into Python.

_lent: weakref.WeakValueDictionary[int, NDArray[np.uint8]] = weakref.WeakValueDictionary()


def _allocate(size: int, gpu: int) -> torch.Tensor:
    with torch.cuda.device(gpu):  # A new thread would otherwise start a context on the first GPU.
        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)


class PinnedMemory:
    def __init__(self, device: torch.device | None) -> None:
        index = None if device is None else device.index
        self._gpu: int = torch.cuda.current_device() if index is None else index

    def pool(self, max_idle: int) -> _core.BufferPool:
        return _core.ForeignPool(max_idle, self._lend, _LEAST_BYTES)

    def _lend(self, size: int) -> NDArray[np.uint8]:
        memory = _allocate(size, self._gpu)
        _lent[memory.data_ptr()] = array = memory.numpy()
        return array

    def pin(self, value: Any) -> Any:
        """Returns a tensor in pinned memory. It is a copy, unless the core has filled that memory.

        Any other pinned tensor may be a buffer that its owner is about to fill again.
        """
        if not tensors.is_plain_on_cpu(value):
            return value.pin_memory() if hasattr(value, "pin_memory") else value
        lent = _lent.get(value.untyped_storage().data_ptr())
        if lent is not None and not value.requires_grad:
            return _view(lent.base, value, value.storage_offset(), value.stride())
        dense = value if value.is_contiguous() else torch.empty_like(value, device="meta")
        return _view(_allocate(value.nbytes, self._gpu), value, 0, dense.stride()).copy_(value)


def _view(memory: Any, like: torch.Tensor, offset: Any, strides: tuple[int, ...]) -> torch.Tensor:
    return like.new_empty(0).set_(memory.untyped_storage(), offset, like.shape, strides)
