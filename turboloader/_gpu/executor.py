"""Wraps any executor, so that its batches arrive on a device."""

import collections
import time
from collections.abc import Callable
from typing import Any

from turboloader._batch.executor import BatchStats, Executor, P, Workers
from turboloader._gpu import gpu
from turboloader._gpu.transfer import CudaTransfer, PlainTransfer
from turboloader._util import devices
from turboloader._workers.result import BatchResult


class DeviceExecutor(Executor[P]):
    """Serves one epoch, and holds that epoch's buffers on the device."""

    def __init__(self, inner: Executor[P], device: Any) -> None:
        self.num_workers = inner.num_workers
        self.checks_indices = inner.checks_indices
        self.can_restart = inner.can_restart
        self._inner = inner
        self._transfer: CudaTransfer | PlainTransfer = (
            CudaTransfer(gpu.gpu_of(device)) if devices.is_cuda(device) else PlainTransfer(device)
        )

    def start(self, progress: P) -> Workers:
        return _OneAhead(self._inner.start(progress), self._send)

    def finish(self, result: BatchResult, stats: BatchStats) -> Any:
        return self._transfer.hand_over(result.unwrap(stats))

    def _send(self, result: Any) -> BatchResult:
        """Starts a batch on its way to the device. An error waits for its batch's turn."""
        return BatchResult.of(
            lambda stats: self._transfer.send(self._inner.finish(result, stats), stats)
        )


class _OneAhead(Workers):
    """Sends the batch that is asked for, and also the one after it if that is ready.

    So the GPU works ahead even in a loop that waits for each step, as `loss.item()` does.
    """

    def __init__(self, workers: Workers, send: Callable[[Any], BatchResult]) -> None:
        self._workers = workers
        self._send = send
        self._sent: collections.deque[BatchResult] = collections.deque()

    def wait(self, check_open: Callable[[], None]) -> BatchResult | None:
        current = None if self._sent else self._workers.wait(check_open)
        start = time.perf_counter()
        if current is not None:
            self._sent.append(self._send(current))
        if (following := self._workers.poll()) is not None:
            self._sent.append(self._send(following))
        self.finishing_seconds = time.perf_counter() - start
        return self._sent.popleft() if self._sent else None

    def stop(self) -> None:
        self._workers.stop()
