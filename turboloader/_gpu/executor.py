"""Another supply's batches, on a device."""

import collections
import time
from collections.abc import Callable
from typing import Any

from turboloader._batch.executor import BatchStats, Executor, Workers
from turboloader._gpu import gpu
from turboloader._gpu.transfer import CudaTransfer, PlainTransfer
from turboloader._sampling.schedule import Schedule
from turboloader._util import devices
from turboloader._workers.pool import BatchResult


class Delivery:
    """One pass's, from a supply's makings to the batch on the device, in two steps."""

    def __init__(self, finish: Callable[[Any, BatchStats], Any], device: Any) -> None:
        self._finish = finish
        self._courier: CudaTransfer | PlainTransfer = (
            CudaTransfer(gpu.gpu_of(device)) if devices.is_cuda(device) else PlainTransfer(device)
        )

    def send(self, makings: Any) -> BatchResult:
        """An error waits in the parcel for its batch's turn."""
        return BatchResult.of(lambda own: self._courier.send(self._finish(makings, own), own))

    def receive(self, parcel: BatchResult, account: BatchStats) -> Any:
        return self._courier.hand_over(parcel.open(account))

    def __call__(self, makings: Any, account: BatchStats) -> Any:
        return self.receive(self.send(makings), account)


class _OneAhead(Workers):
    """Sends the batch after the one that is asked for too, if that is ready.

    So the GPU has it made even for a loop that waits for each step, as `loss.item()` does.
    """

    def __init__(self, workers: Workers, delivery: Delivery) -> None:
        self._workers = workers
        self._delivery = delivery
        self._sent: collections.deque[BatchResult] = collections.deque()

    def wait(self, check_open: Callable[[], None]) -> BatchResult:
        ready = [] if self._sent else [self._workers.wait(check_open)]
        start = time.perf_counter()
        self._sent += map(self._delivery.send, ready)
        if (makings := self._workers.poll()) is not None:
            self._sent.append(self._delivery.send(makings))
        self.finishing_seconds = time.perf_counter() - start
        return self._sent.popleft()

    def stop(self) -> None:
        self._workers.stop()


class DeviceExecutor(Executor):
    """For one pass."""

    def __init__(self, inner: Executor, device: Any) -> None:
        self._inner = inner
        self._delivery = Delivery(inner.finish, device)
        self.checks_indices = inner.checks_indices

    def start(self, schedule: Schedule) -> Workers:
        return _OneAhead(self._inner.start(schedule), self._delivery)

    def finish(self, makings: BatchResult, account: BatchStats) -> Any:
        return self._delivery.receive(makings, account)
