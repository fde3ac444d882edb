"""Reads the tensors of a TensorDataset, which a training loop may change at any time."""

from collections.abc import Callable

from turboloader import _core
from turboloader._batch.executor import Workers
from turboloader._batch.options import LoaderOptions
from turboloader._loader.recognise import Found, NotNative, memory_of
from turboloader._native.batch_plan import BatchOptions
from turboloader._native.executor import NativeExecutor, next_result
from turboloader._sampling.schedule import BatchIndices, Schedule


class TensorExecutor(NativeExecutor):
    """Reads each batch only when it is asked for, as torch does without workers.

    `recipe_now` looks at the dataset again, once other tensors have been put into it.
    """

    def __init__(
        self, found: Found, recipe_now: Callable[[], BatchOptions], arguments: LoaderOptions
    ) -> None:
        super().__init__(recipe_now(), arguments)
        if arguments.num_workers is None and arguments.transform is None:
            self.num_workers = 0  # Waking threads would take longer than copying the rows.
        self._datasets = found.tensor_datasets
        self._recipe_now = recipe_now
        self._memory = list(map(memory_of, self._datasets))

    def start(self, schedule: Schedule) -> Workers:
        return _OnDemand(self, schedule, self._arguments.timeout)

    def follow_tensors(self) -> bool:
        """Turns to the tensors that the dataset holds now, and says whether they are others."""
        if (memory := list(map(memory_of, self._datasets))) == self._memory:
            return False
        try:
            self._use(self._recipe_now())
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
        request = self._schedule[self._schedule.spent]
        assert isinstance(request, BatchIndices)
        self._engine.submit(*request)
        return next_result(self._engine, self._timeout, check_open)

    def stop(self) -> None:
        self._engine.stop()
