"""Takes one pass's batches to the GPU, beside the training, and hands them over."""

import collections
import dataclasses
from typing import Any

import numpy as np
import torch

from turboloader._batch.executor import BatchStats
from turboloader._batch.pending_images import PendingImages
from turboloader._gpu.gpu import Gpu
from turboloader._gpu.pinned import PinnedMemory
from turboloader._util import nesting, tensors

# How many steps the caller's thread may be ahead of its stream. Each holds a batch's memory.
_MAX_LEAD = 2


@dataclasses.dataclass
class Sent:
    batch: Any = None
    tensors: list[torch.Tensor] = dataclasses.field(default_factory=list)
    ready: Any = None
    has_self_movers: bool = False


def _move_itself(value: Any, device: torch.device) -> Any:
    return value.to(device) if nesting.moves_itself(value) else value


class CudaTransfer:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._pinned = PinnedMemory(gpu.device)
        self._rooms: dict[str, torch.Tensor] = {}
        self._steps: collections.deque[Any] = collections.deque()

    def send(self, batch: Any, account: BatchStats) -> Sent:
        """Starts the copies and the kernels, and waits for none."""
        sent = Sent()

        def move(value: Any) -> Any:
            if isinstance(value, PendingImages):
                moved = self.make(value, account)
            elif tensors.is_plain_on_cpu(value):
                moved = self._upload(value, account)
                account.on_host[id(moved)] = value
            else:
                sent.has_self_movers |= nesting.moves_itself(value)
                return value
            sent.tensors.append(moved)
            return moved

        # The batch may be taken later, in another mode than that of this call.
        with self.gpu.aside(), torch.inference_mode(False):
            sent.batch = nesting.map_within(move, batch)
            sent.ready = self.gpu.mark()
        return sent

    def hand_over(self, sent: Sent) -> Any:
        self._steps.append(self.gpu.mark())
        if len(self._steps) > _MAX_LEAD:
            self._steps.popleft().synchronize()
        self.gpu.share(sent.tensors, sent.ready)
        if not sent.has_self_movers:
            return sent.batch
        return nesting.map_within(lambda value: _move_itself(value, self.gpu.device), sent.batch)

    def _upload(self, tensor: torch.Tensor, account: BatchStats) -> Any:
        account.counts["bytes_uploaded"] += tensor.nbytes
        source = tensor if account.is_pinned else self._pinned.pin(tensor)
        return source.to(self.gpu.device, non_blocking=True)

    def make(self, images: PendingImages, account: BatchStats) -> torch.Tensor:
        """See "the way through the GPU" in the core's gpu/operations.h."""
        gpu, (dtype, shape) = self.gpu, images.job.form
        waves = images.job.waves
        slab = self._room("slab", max(len(pinned) for pinned, _, _ in waves))
        scratch = self._room("scratch", max(size for _, size, _ in waves))
        batch = torch.empty(shape, dtype=getattr(torch, dtype), device=gpu.device)
        memory = [np.uint64(each.data_ptr()) for each in (slab, scratch, batch)]
        for pinned, _, launches in waves:
            slab[: len(pinned)].copy_(self._pinned.pin(torch.from_numpy(pinned)), non_blocking=True)
            account.counts["bytes_uploaded"] += len(pinned)
            gpu.load({file for file, *_ in launches})
            for file, name, blocks, threads, tasks in launches:
                gpu.launch(file, name, blocks, threads, *memory, np.uint32(tasks))
        return batch.permute(0, 3, 1, 2) if images.is_interleaved else batch

    def _room(self, name: str, size: int) -> torch.Tensor:
        """The stream's order lets all waves share it. If it were freed, torch would cut the next
        batch out of it, and then have to find as much again."""
        if name not in self._rooms or len(self._rooms[name]) < size:
            rounded = 1 << (size - 1).bit_length()
            self._rooms[name] = torch.empty(rounded, dtype=torch.uint8, device=self.gpu.device)
        return self._rooms[name]


class PlainTransfer:
    """For any other of torch's devices."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def send(self, batch: Any, account: BatchStats) -> Any:
        def move(value: Any) -> Any:
            moved = _move_itself(value, self._device)
            account.on_host[id(moved)] = value
            return moved

        return nesting.map_within(move, batch)

    def hand_over(self, sent: Any) -> Any:
        return sent
