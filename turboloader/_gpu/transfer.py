"""Takes an epoch's batches to a device while the training runs, and hands them over."""

import collections
import dataclasses
import math
from typing import Any

import numpy as np
import torch

from turboloader._batch.executor import BatchStats
from turboloader._batch.pending_images import PendingImages
from turboloader._gpu.gpu import STREAMS, Gpu
from turboloader._gpu.pinned import PinnedMemory
from turboloader._util import nesting, tensors

# The caller's thread may be this many steps ahead of its stream. Each holds a batch's memory.
_MAX_LEAD = 2

# If so many batches in a row find the one before unfinished, the loop is waiting for our kernels.
# Much of their time goes to the slowest image of each batch, so batches then take turns on
# several streams. Each stream has memory of its own, which a training loop seldom has to pay for.
_BUSY_SENDS = 6


@dataclasses.dataclass
class SentBatch:
    """A batch on its way to the GPU. Its tensors may be read once the event `ready` has passed."""

    batch: Any = None
    tensors: list[torch.Tensor] = dataclasses.field(default_factory=list)
    ready: Any = None
    has_self_movers: bool = False  # Some values must be moved by their own `to` method.


def _move_itself(value: Any, device: torch.device) -> Any:
    return value.to(device) if nesting.moves_itself(value) else value


def _arranged(made: torch.Tensor, images: PendingImages) -> Any:
    """Gives the kernels' result the user's axes. Images of unequal size lie end to end in it."""
    batch: Any = made
    if unequal := images.commands.unequal:
        batch = [_image_at(made, offset, *spec) for offset, spec in unequal]
        if images.pad is not None:
            batch = _padded(batch, images.pad.item())
    if not images.is_interleaved:
        return batch
    return nesting.map_leaves(lambda each: each.movedim(-1, -3), batch)


def _image_at(memory: torch.Tensor, offset: int, name: str, shape: tuple[int, ...]) -> torch.Tensor:
    dtype = getattr(torch, name)
    return memory[offset : offset + math.prod(shape) * dtype.itemsize].view(dtype).view(shape)


def _padded(images: list[torch.Tensor], pad: float) -> torch.Tensor:
    largest = map(max, zip(*(image.shape for image in images), strict=True))
    batch = images[0].new_full((len(images), *largest), pad)
    for row, image in zip(batch, images, strict=True):
        row[tuple(map(slice, image.shape))] = image
    return batch


class CudaTransfer:
    """Copies and transforms batches on our own streams, so that the training never waits."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._pinned = PinnedMemory(gpu.device)
        self._buffers: dict[tuple[str, int], torch.Tensor] = {}
        self._stream = self._busy_sends = 0
        self._last_ready: Any = None
        self._steps: collections.deque[Any] = collections.deque()

    def send(self, batch: Any, stats: BatchStats) -> SentBatch:
        """Starts the copies and the kernels, and waits for none of them."""
        sent = SentBatch()

        def move(value: Any) -> Any:
            if isinstance(value, PendingImages):
                moved = self.make(value, stats)
                if isinstance(moved, list):
                    sent.tensors.append(moved[0])  # They share their memory.
                    return moved
            elif tensors.is_plain_on_cpu(value):
                moved = self._upload(value, stats)
                stats.on_host[id(moved)] = value
            else:
                sent.has_self_movers |= nesting.moves_itself(value)
                return value
            sent.tensors.append(moved)
            return moved

        self._choose_stream()
        # The batch may be taken later, in another mode than that of this call.
        with self.gpu.on_our_stream(self._stream) as stream, torch.inference_mode(False):
            sent.batch = nesting.map_within(move, batch)
            sent.ready = self._last_ready = self.gpu.record_event(stream)
        return sent

    def _choose_stream(self) -> None:
        if self._busy_sends == _BUSY_SENDS:
            self._stream = (self._stream + 1) % STREAMS
        elif self._last_ready is None or self._last_ready.query():
            self._busy_sends = 0
        else:
            self._busy_sends += 1

    def hand_over(self, sent: SentBatch) -> Any:
        """Returns the batch, which is then safe to use on the current stream."""
        stream = self.gpu.current_stream()
        self._steps.append(self.gpu.record_event(stream))
        if len(self._steps) > _MAX_LEAD:
            self._steps.popleft().synchronize()
        self.gpu.share(sent.tensors, sent.ready, stream)
        if not sent.has_self_movers:
            return sent.batch
        return nesting.map_within(lambda value: _move_itself(value, self.gpu.device), sent.batch)

    def _upload(self, tensor: torch.Tensor, stats: BatchStats) -> Any:
        stats.counts["bytes_uploaded"] += tensor.nbytes
        source = tensor if stats.is_pinned else self._pinned.pin(tensor)
        return source.to(self.gpu.device, non_blocking=True)

    def make(self, images: PendingImages, stats: BatchStats) -> Any:
        """Uploads the core's commands and runs their kernels. See csrc/gpu/operations.h."""
        gpu, (dtype, shape) = self.gpu, images.commands.spec
        uploads = images.commands.uploads
        staging = self._buffer("staging", max(len(commands) for commands, _, _ in uploads))
        scratch = self._buffer("scratch", max(size for _, size, _ in uploads))
        batch = torch.empty(shape, dtype=getattr(torch, dtype), device=gpu.device)
        memory = [np.uint64(each.data_ptr()) for each in (staging, scratch, batch)]
        for commands, _, launches in uploads:
            pinned = self._pinned.pin(torch.from_numpy(commands))
            staging[: len(commands)].copy_(pinned, non_blocking=True)
            stats.counts["bytes_uploaded"] += len(commands)
            gpu.load({file for file, *_ in launches})
            for file, name, blocks, threads, tasks in launches:
                gpu.launch(self._stream, file, name, blocks, threads, *memory, np.uint32(tasks))
        return _arranged(batch, images)

    def _buffer(self, name: str, size: int) -> torch.Tensor:
        """Returns a buffer on the GPU, which a stream's order lets all its uploads share.

        If it were freed, torch would cut the next batch out of it, and then allocate it again.
        """
        key = (name, self._stream)
        if key not in self._buffers or self._buffers[key].numel() < size:
            rounded = 1 << (size - 1).bit_length()
            self._buffers[key] = torch.empty(rounded, dtype=torch.uint8, device=self.gpu.device)
        return self._buffers[key]


class PlainTransfer:
    """Moves batches to any other of torch's devices, by calling `to` on their values."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def send(self, batch: Any, stats: BatchStats) -> Any:
        def move(value: Any) -> Any:
            moved = _move_itself(value, self._device)
            stats.on_host[id(moved)] = value
            return moved

        return nesting.map_within(move, batch)

    def hand_over(self, sent: Any) -> Any:
        return sent
