"""Finds the rank of this process, and the world size."""

import os
import sys
from typing import Any, NamedTuple

from turboloader._util import checks
from turboloader._util.errors import warn


class Rank(NamedTuple):
    number: int
    world_size: int


ALONE = Rank(0, 1)


def _checked(number: Any, world_size: Any, names: tuple[str, str]) -> Rank:
    world_size = checks.integer(names[1], world_size, 1, 2**20)
    number = checks.integer(names[0], number, -(2**63))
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


def _of_jax() -> Rank | None:
    import jax

    return Rank(jax.process_index(), count) if (count := jax.process_count()) > 1 else None


def group_store() -> Any:
    """Returns the store through which the ranks can talk, if the process group has several."""
    if (_of_group() or ALONE).world_size == 1:
        return None
    group = sys.modules["torch.distributed"].group.WORLD
    return group.get_group_store() if hasattr(group, "get_group_store") else None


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
    """Returns the rank without ever raising, for a loader that does not shard."""
    number, world_size = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE"))
    return _of_group() or Rank(
        int(number) if number.isdecimal() else 0,
        max(int(world_size), 1) if world_size.isdecimal() else 1,
    )


class Sharding:
    """Checks and holds the arguments `distributed`, `rank`, `world_size` and `tail`."""

    def __init__(
        self,
        distributed: bool | None,
        rank: int | None,
        world_size: int | None,
        tail: str,
        shuffles: bool,
        follows_jax: bool = False,
    ) -> None:
        checks.one_of("distributed", distributed, [None, True, False])
        self.tail = checks.one_of("tail", tail, ["pad", "drop", "exact"])
        if (rank is None) != (world_size is None):
            raise ValueError("rank and world_size go together; or pass distributed=True alone")
        if rank is not None and distributed is False:
            raise ValueError("rank and world_size ask for sharding, but distributed is False")
        self.given = None if rank is None else _checked(rank, world_size, ("rank", "world_size"))
        self.is_on = bool(distributed) or rank is not None
        self.is_undecided = distributed is None and not self.is_on
        # Given ranks may form several groups, each with a seed of its own.
        self.must_shuffle_alike = shuffles and self.is_on and self.given is None
        self._may_warn = self.is_undecided
        self._of_group = _of_jax if follows_jax else _of_group
        self._found: tuple[int, Rank] | None = None  # It holds only in the process that found it.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_found": None}

    @property
    def rank(self) -> Rank:
        """The rank of this loader. Being alone is not cached, since a group may be made later."""
        if self.given or not self.is_on:
            return self.given or ALONE
        if self._found is None or self._found[0] != os.getpid():
            if (found := self._of_group() or _of_environment()) is None:
                return ALONE
            self._found = (os.getpid(), found)
        return self._found[1]

    def warn_if_forgotten(self) -> None:
        if self._may_warn and (ranks := (self._of_group() or ALONE).world_size) > 1:
            self._may_warn = False
            warn(
                f"each of the {ranks} ranks will get the whole dataset; pass distributed=True to "
                "shard it, or distributed=False if that is what you want"
            )
