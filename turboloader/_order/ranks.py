"""Which rank this process is, and of how many."""

import collections
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from turboloader import _checks
from turboloader._errors import warn


class Rank(NamedTuple):
    number: int
    world_size: int


ALONE = Rank(0, 1)

_loaders_of: collections.Counter[str] = collections.Counter()  # Each data set, in this process.


def _checked(number: Any, world_size: Any, names: tuple[str, str]) -> Rank:
    world_size = _checks.integer(names[1], world_size, 1, 2**20)
    number = _checks.integer(names[0], number, -(2**63))
    if not 0 <= number < world_size:
        raise ValueError(
            f"{names[0]} must be from 0 to {world_size - 1}, since {names[1]} is {world_size}, "
            f"not {number}"
        )
    return Rank(number, world_size)


def _of_group() -> Rank | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return Rank(distributed.get_rank(), distributed.get_world_size())
    return None


def _of_environment() -> Rank | None:
    names = ("RANK", "WORLD_SIZE")
    number, world_size = (os.environ.get(name, "").strip() for name in names)
    if not number and world_size in ("", "1"):
        return None
    if not (number.isdecimal() and world_size.isdecimal()):
        raise ValueError(
            f"distributed=True needs a process group, or numbers in both RANK and WORLD_SIZE, but "
            f"they are {number!r} and {world_size!r}; call init_process_group first"
        )
    return _checked(int(number), int(world_size), names)


def of_process() -> Rank:
    """For a loader that does not shard, and so has no cause to refuse anything."""
    number, world_size = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return _of_group() or Rank(
        int(number) if number.isdecimal() else 0,
        max(int(world_size), 1) if world_size.isdecimal() else 1,
    )


class Sharding:
    """The arguments `distributed`, `rank`, `world_size` and `tail`."""

    def __init__(
        self, distributed: bool | None, rank: int | None, world_size: int | None, tail: str
    ) -> None:
        _checks.one_of("distributed", distributed, [None, True, False])
        self.tail = _checks.one_of("tail", tail, ["pad", "drop", "exact"])
        if (rank is None) != (world_size is None):
            raise ValueError("rank and world_size go together; or pass distributed=True alone")
        if rank is not None and distributed is False:
            raise ValueError("rank and world_size ask for sharding, but distributed is False")
        self._given = None if rank is None else _checked(rank, world_size, ("rank", "world_size"))
        self.is_on = bool(distributed) or rank is not None
        self._may_warn = distributed is None and not self.is_on
        self._has_compared = False
        self._found: tuple[int, Rank] | None = None  # With the process that found it.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_found": None}

    @property
    def rank(self) -> Rank:
        """Being alone is not remembered: the process group may be yet to come."""
        if self._given or not self.is_on:
            return self._given or ALONE
        if self._found is None or self._found[0] != os.getpid():
            if (found := _of_group() or _of_environment()) is None:
                return ALONE
            self._found = (os.getpid(), found)
        return self._found[1]

    def warn_if_seeds_differ(self, seed: int, name_data: Callable[[], str]) -> None:
        """Through the process group's store, for which no rank has to wait for another."""
        if self._has_compared or self._given or not self.is_on or _of_group() is None:
            return
        self._has_compared, name = True, name_data()
        _loaders_of[name] += 1
        run = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # The store can outlive a restart.
        key = f"turboloader/{run}/{name}/{_loaders_of[name]}"
        try:
            store = sys.modules["torch.distributed"].distributed_c10d._get_default_store()
            first = store.compare_set(key, "", str(seed))
        except (AttributeError, RuntimeError):
            return
        if first.decode() != str(seed):
            warn(
                f"this rank's loader has the seed {seed} and another's has {first.decode()}, so "
                "they will repeat some samples and miss others; give all ranks the same seed"
            )

    def warn_if_forgotten(self) -> None:
        if self._may_warn and (ranks := (_of_group() or ALONE).world_size) > 1:
            self._may_warn = False
            warn(
                f"each of the {ranks} ranks will get the whole data set; pass distributed=True to "
                "shard it, or distributed=False if that is what you want"
            )
