"""Batches that Python makes by index: in worker processes, or in the calling thread."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from turboloader._arguments import Arguments
from turboloader._chunking import Chunking
from turboloader._order.schedule import Schedule
from turboloader._supply.base import Account, Supply, Ticket, Workers
from turboloader._supply.processes import Crew, Parcel, Reserve, in_output_type

Job: TypeAlias = Callable[[Ticket, Account], Any]  # It makes a batch.


class _Work:
    def __init__(self, dataset: Any, job: Job) -> None:
        self.dataset = dataset
        self._job = job

    def __getitem__(self, ticket: Ticket) -> Parcel:
        return Parcel.of(lambda account: self._job(ticket, account))


class _Tickets:
    schedule: Schedule

    def __iter__(self) -> Iterator[Ticket]:
        schedule = self.schedule
        for number in itertools.count(schedule.spent):
            if (ticket := Ticket.of(schedule, number)) is None:
                return
            yield ticket


class _MapCrew(Crew):
    def __init__(self, dataset: Any, job: Job, arguments: Arguments) -> None:
        self.tickets = _Tickets()
        super().__init__(_Work(dataset, job), arguments, self.tickets)


class _InProcesses(Workers):
    def __init__(self, crew: _MapCrew, reserve: Reserve, schedule: Schedule) -> None:
        self._crew = crew
        self._reserve = reserve
        self._is_sound = True
        crew.tickets.schedule = schedule
        crew.start(schedule.key)

    def wait(self, check_open: Callable[[], None]) -> Parcel:
        self._is_sound = False
        parcel: Parcel | None = next(self._crew.parcels, None)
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

    def wait(self, check_open: Callable[[], None]) -> Parcel:
        ticket = Ticket.of(self._schedule, self._schedule.spent)
        assert ticket is not None
        return Parcel.of(lambda account: self._job(ticket, account))

    def stop(self) -> None:
        pass


class PythonSupply(Supply):
    """`like` is the supply whose work the job does, if the data set is a native one."""

    def __init__(
        self, dataset: Any, job: Job, arguments: Arguments, like: Supply | None = None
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

    def finish(self, makings: Parcel, account: Account) -> Any:
        return in_output_type(makings.open(account), self._arguments)

    def close(self) -> None:
        self._reserve.clear()
