"""Reads the tensors of a TensorDataset, which a training loop may change at any time."""

from collections.abc import Callable, Sequence
from typing import Any

from turboloader import _core
from turboloader._batch.executor import Workers
from turboloader._batch.options import LoaderOptions
from turboloader._loader.native_dataset import NotNative
from turboloader._loader.recognise import memory_of
from turboloader._native.batch_plan import BatchOptions
from turboloader._native.executor import NativeExecutor, PinnedMemoryFactory, next_result
from turboloader._sampling.schedule import Schedule


class TensorExecutor(NativeExecutor):
    """Reads each batch only when it is asked for, as torch does without workers.

    `batch_options_now` is called again whenever other tensors have been put into a dataset.
    """

    def __init__(
        self,
        datasets: Sequence[Any],
        batch_options_now: Callable[[], BatchOptions],
        options: LoaderOptions,
        pinned: PinnedMemoryFactory | None,
    ) -> None:
        super().__init__(batch_options_now(), options, pinned)
        if options.transform is None:  # Waking threads would take longer than copying the rows.
            self.default_workers, self.num_workers = 0, options.num_workers or 0
        self._datasets = datasets
        self._batch_options_now = batch_options_now
        self._memory = list(map(memory_of, self._datasets))

    def start(self, progress: Schedule) -> Workers:
        return _OnDemand(self, progress, self._options.timeout)

    def follow_tensors(self) -> bool:
        """Switches to the tensors that the datasets hold now, and says whether they changed."""
        if (memory := list(map(memory_of, self._datasets))) == self._memory:
            return False
        try:
            self._use(self._batch_options_now())
        except NotNative:
            raise RuntimeError(
                "a TensorDataset was given tensors that only Python can read, such as ones on a "
                "GPU, during an epoch; make that change between epochs"
            ) from None
        self._memory = memory
        return True


class _OnDemand(Workers):
    def __init__(self, executor: TensorExecutor, schedule: Schedule, timeout: float) -> None:
        self._executor = executor
        self._schedule = schedule
        self._timeout = timeout
        self._engine = executor.engine(schedule.key)

    def wait(self, check_open: Callable[[], None]) -> _core.BatchResult:
        if self._executor.follow_tensors():
            self._engine.stop()
            self._engine = self._executor.engine(self._schedule.key)
        self._engine.submit(*self._schedule.current())
        return next_result(self._engine, self._timeout, check_open)

    def stop(self) -> None:
        self._engine.stop()
