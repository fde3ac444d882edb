"""Batches that Python makes by index: in worker processes, or in the calling thread."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from turboloader._batch.executor import BatchStats, Executor, Ticket, Workers
from turboloader._batch.options import LoaderOptions
from turboloader._fields.chunking import Chunking
from turboloader._sampling.schedule import Schedule
from turboloader._workers.pool import BatchResult, Reserve, WorkerPool, in_output_type

Job: TypeAlias = Callable[[Ticket, BatchStats], Any]  # It makes a batch.


class _Work:
    def __init__(self, dataset: Any, job: Job) -> None:
        self.dataset = dataset
        self._job = job

    def __getitem__(self, ticket: Ticket) -> BatchResult:
        return BatchResult.of(lambda account: self._job(ticket, account))


class _Tickets:
    schedule: Schedule

    def __iter__(self) -> Iterator[Ticket]:
        schedule = self.schedule
        for number in itertools.count(schedule.spent):
            if (ticket := Ticket.of(schedule, number)) is None:
                return
            yield ticket


class _MapCrew(WorkerPool):
    def __init__(self, dataset: Any, job: Job, arguments: LoaderOptions) -> None:
        self.tickets = _Tickets()
        super().__init__(_Work(dataset, job), arguments, self.tickets)


class _InProcesses(Workers):
    def __init__(self, crew: _MapCrew, reserve: Reserve, schedule: Schedule) -> None:
        self._crew = crew
        self._reserve = reserve
        self._is_sound = True
        crew.tickets.schedule = schedule
        crew.start(schedule.key)

    def wait(self, check_open: Callable[[], None]) -> BatchResult:
        self._is_sound = False
        parcel: BatchResult | None = next(self._crew.parcels, None)
        check_open()
        if parcel is None:
            raise RuntimeError("the worker processes ended before the epoch did")
        self._is_sound = True
        return parcel

    def stop(self) -> None:
        self._reserve.give(self._crew, self._is_sound)


class _InThisThread(Workers):
    def __init__(self, job: Job, schedule: Schedule) -> None:
        self._job = job
        self._schedule = schedule

    def wait(self, check_open: Callable[[], None]) -> BatchResult:
        ticket = Ticket.of(self._schedule, self._schedule.spent)
        assert ticket is not None
        return BatchResult.of(lambda account: self._job(ticket, account))

    def stop(self) -> None:
        pass


class WorkerExecutor(Executor):
    """`like` is the supply whose work the job does, if the data set is a native one."""

    def __init__(
        self, dataset: Any, job: Job, arguments: LoaderOptions, like: Executor | None = None
    ) -> None:
        self._dataset = dataset
        self._job = job
        self._arguments = arguments
        self._like = like
        self._reserve = Reserve(arguments)
        self.num_workers = arguments.num_workers or 0
        self.checks_indices = like is not None

    def chunking(self) -> Chunking | None:
        return None if self._like is None else self._like.chunking()

    def start(self, schedule: Schedule) -> Workers:
        if not self.num_workers:
            return _InThisThread(self._job, schedule)
        crew = self._reserve.take() or _MapCrew(self._dataset, self._job, self._arguments)
        return _InProcesses(crew, self._reserve, schedule)

    def finish(self, makings: BatchResult, account: BatchStats) -> Any:
        return in_output_type(makings.open(account), self._arguments)

    def close(self) -> None:
        self._reserve.clear()
