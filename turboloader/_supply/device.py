"""Another supply's batches, on a device."""

import collections
import time
from collections.abc import Callable
from typing import Any

from turboloader import _devices
from turboloader._cuda import gpu
from turboloader._order.schedule import Schedule
from turboloader._supply.base import Account, Supply, Workers
from turboloader._supply.courier import Courier, PlainCourier
from turboloader._supply.processes import Parcel


class Delivery:
    """One pass's, from a supply's makings to the batch on the device, in two steps."""

    def __init__(self, finish: Callable[[Any, Account], Any], device: Any) -> None:
        self._finish = finish
        self._courier: Courier | PlainCourier = (
            Courier(gpu.gpu_of(device)) if _devices.is_cuda(device) else PlainCourier(device)
        )

    def send(self, makings: Any) -> Parcel:
        """An error waits in the parcel for its batch's turn."""
        return Parcel.of(lambda own: self._courier.send(self._finish(makings, own), own))

    def receive(self, parcel: Parcel, account: Account) -> Any:
        return self._courier.hand_over(parcel.open(account))

    def __call__(self, makings: Any, account: Account) -> Any:
        return self.receive(self.send(makings), account)


class _OneAhead(Workers):
    """Sends the batch after the one that is asked for too, if that is ready.

    So the GPU has it made even for a loop that waits for each step, as `loss.item()` does.
    """

    def __init__(self, workers: Workers, delivery: Delivery) -> None:
        self._workers = workers
        self._delivery = delivery
        self._sent: collections.deque[Parcel] = collections.deque()

    def wait(self, check_open: Callable[[], None]) -> Parcel:
        ready = [] if self._sent else [self._workers.wait(check_open)]
        start = time.perf_counter()
        self._sent += map(self._delivery.send, ready)
        if (makings := self._workers.poll()) is not None:
            self._sent.append(self._delivery.send(makings))
        self.finishing_seconds = time.perf_counter() - start
        return self._sent.popleft()

    def stop(self) -> None:
        self._workers.stop()


class DeviceSupply(Supply):
    """For one pass."""

    def __init__(self, inner: Supply, device: Any) -> None:
        self._inner = inner
        self._delivery = Delivery(inner.finish, device)
        self.checks_indices = inner.checks_indices

    def start(self, schedule: Schedule) -> Workers:
        return _OneAhead(self._inner.start(schedule), self._delivery)

    def finish(self, makings: Parcel, account: Account) -> Any:
        return self._delivery.receive(makings, account)
