"""Makes a worker process reuse memory, since fresh pages cost more than the data written to them.

Both functions change the whole process, so they are called only in our own workers.
"""

import ctypes
import os
import platform
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch.utils.data

from turboloader._util import patches, tensors
from turboloader._workers import transport
from turboloader._workers.buffers import Sender

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are from glibc's malloc.h.
_MAX_HEAP_BLOCK_BYTES = 32 << 20  # glibc allows no more.
_MAX_FREE_HEAP_BYTES = 512 << 20
_RESERVED_BLOCKS = 12


def keep_freed_memory() -> None:
    """Stops glibc from giving back each batch's samples, only to map new pages for the next."""
    is_tuned = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or any(
        name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_")) for name in os.environ
    )
    if is_tuned or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, _MAX_HEAP_BLOCK_BYTES)
    mallopt(_M_TRIM_THRESHOLD, _MAX_FREE_HEAP_BYTES)
    # This grows the heap without touching it. NumPy asks for huge pages for such arrays, and the
    # heap keeps that setting, which makes the memory of the first batch five times cheaper.
    blocks = [np.empty(_MAX_HEAP_BLOCK_BYTES - 4096, np.uint8) for _ in range(_RESERVED_BLOCKS)]
    blocks.clear()


def collate_into(sender: Sender) -> None:
    """Has `default_collate` stack tensors straight into shared buffers, whoever calls it.

    torch documents `default_collate_fn_map` as the way to change how a type is collated.
    """
    functions = sys.modules[torch.utils.data.default_convert.__module__].default_collate_fn_map
    original, process = functions.get(torch.Tensor), os.getpid()

    def stack(batch: Sequence[torch.Tensor], **options: Any) -> Any:
        first = batch[0]
        if not tensors.is_dense_on_cpu(first) or os.getpid() != process:
            return original(batch, **options)
        out = transport.empty(sender, first, (len(batch), *first.shape))
        return torch.stack(tuple(batch), out=out)

    if patches.is_from(original, "torch"):  # A script may have registered a function of its own.
        functions[torch.Tensor] = stack
