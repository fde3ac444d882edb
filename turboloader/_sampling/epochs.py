"""Gives each loop over a loader its epoch and its starting point, and saves where it stands."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from turboloader import _core
from turboloader._fields.chunking import Chunking
from turboloader._sampling import frameworks, ranks
from turboloader._sampling.iterable import IterableOrder, IterableProgress
from turboloader._sampling.loops import Loop, Loops
from turboloader._sampling.rank_shard import RankShard, Stage, shard_size
from turboloader._sampling.schedule import Progress, ShardSchedule
from turboloader._sampling.seeding import Seeding
from turboloader._sampling.state import DatasetFingerprint, IteratorState, read_state, write_state
from turboloader._sampling.user_sampler import UserSampler, UserSchedule
from turboloader._util import checks
from turboloader._util.seeds import derive

# A script that takes each of its batches by `next(iter(loader))` must get other batches in the end.
_MAX_PEEKS_IN_A_ROW = 3


class DatasetInfo(Protocol):
    """What the order of an epoch, and its saved state, depend on."""

    dataset: Any
    is_iterable: bool

    @property
    def num_workers(self) -> int: ...

    def chunking(self) -> Chunking | None: ...

    def shares(self) -> list[tuple[int, int]] | None:
        """For a mixture, returns the size of each source and its samples in an epoch."""

    def size(self) -> int | None: ...

    def digest(self) -> str: ...


class Batching(NamedTuple):
    """The loader's arguments that turn an epoch into batches."""

    shuffle: Any
    batch_size: int
    drop_last: bool


class _Next(NamedTuple):
    """The starting point of the next loop."""

    epoch: int = 0
    was_named: bool = False  # It is true if set_epoch chose that epoch.
    restored: IteratorState | None = None
    highest_epoch: int | None = None  # The user's sampler has been at no higher epoch.
    repeats: int = 0  # This many loops have origin that sampler at an epoch that it had before.


class Epochs:
    """Counts a loader's epochs, and saves and restores its state.

    A peek is a loop that takes one batch, as `next(iter(loader))` does. It must not use up a
    restored position, nor put one rank an epoch ahead of the others.
    """

    def __init__(
        self,
        info: DatasetInfo,
        batching: Batching,
        sharding: ranks.Sharding,
        user_sampler: UserSampler | None,
        seeding: Seeding,
    ) -> None:
        self.seeding = seeding
        self.iterable: IterableOrder | None = None
        if info.is_iterable:
            self.iterable = IterableOrder(info.dataset, batching.batch_size, batching.drop_last)
        self._info = info
        self._batching = batching
        self._sharding = sharding
        self._user_sampler = user_sampler
        self._next = _Next()
        self._loops = Loops()
        self._claimed: tuple[Loop, _Next] | None = None  # The latest loop and its starting point.
        self._peeks_in_a_row = 0
        self.claims = 0
        self.is_prepared = False  # It is true once Accelerate has prepared the loader.

    @property
    def next_epoch(self) -> int:
        return (self._before_peek() or self._next).epoch

    @property
    def ranks_wait_for_each_other(self) -> bool:
        if self._user_sampler is not None:
            return self._user_sampler.world_size > 1
        return self._sharding.rank.world_size > 1 and self._sharding.tail != "exact"

    @property
    def reports_to_accelerate(self) -> bool:
        """A loader that the script neither prepared nor sharded is no concern of Accelerate."""
        return (self.is_prepared or self._sharding.is_on) and frameworks.accelerate_ranks() > 0

    def set_epoch(self, epoch: int) -> None:
        self._next = self._next._replace(epoch=checks.integer("epoch", epoch), was_named=True)
        self._loops.move_on()
        if self._user_sampler is not None:
            self._user_sampler.set_epoch(epoch)
        elif self.iterable is not None:
            self.iterable.set_epoch(epoch)

    def shard_size(self) -> int:
        return shard_size(self._epoch_size(), self._sharding.rank, self._sharding.tail)

    def shard(self, epoch: int, earlier: Sequence[Stage] = ()) -> RankShard:
        seed, shuffle, mixture = self.seeding.order_seed, self._shuffle(), None
        if shares := self._info.shares():
            mixture = _core.Mixture(
                np.array(shares), derive(seed, "mix") if shuffle else None, epoch
            )
        key, sharding = derive(seed, epoch, "order"), self._sharding
        return RankShard(
            self._epoch_size(), shuffle, key, earlier, sharding.rank, sharding.tail, mixture
        )

    def _epoch_size(self) -> int:
        shares = self._info.shares()
        return sum(count for _, count in shares) if shares else len(self._info.dataset)

    def check_sharded(self, caller: str) -> None:
        """Refuses to give all ranks all samples where a framework would shard a `DataLoader`."""
        if not self._sharding.is_undecided or (
            self._user_sampler and self._user_sampler.is_sharded
        ):
            return
        framework = frameworks.sharding_framework(caller, self.is_prepared, self._info.is_iterable)
        if framework is None:
            return
        advice = "pass distributed=True to shard it"
        if self._info.is_iterable:
            advice = "an iterable dataset must split itself among the ranks"
        elif self._user_sampler is not None:
            advice = "pass distributed=True in place of the sampler, or have that shard itself"
        raise ValueError(
            f"{framework} shards a DataLoader among the ranks, but not a Loader; {advice}. Pass "
            "distributed=False if each rank is to get all that this loader gives it"
        )

    def begin(self, earlier_claims: int, checks_indices: bool) -> tuple[Loop, Progress]:
        """Gives a new loop its epoch, and returns the progress that it starts with."""
        seed, loop = self.seeding.seed, self._claim(earlier_claims)
        if self.iterable is not None:
            loop.progress = self._iterable_progress(self.iterable, loop, seed)
        elif self._user_sampler is not None:
            loop.progress = self._user_schedule(self._user_sampler, loop, seed, checks_indices)
        else:
            loop.progress = self._shard_schedule(loop, seed)
        return loop, loop.progress

    def count_request(self, loop: Loop) -> None:
        """Records that the loop is being asked for another batch, and so is not a peek."""
        if self._loops.was_interrupted(loop):
            self._claimed = None
            if self._sharding.rank.world_size > 1 and not self._next.was_named:
                # The other ranks may not have peeked, and this is the epoch that they take next.
                self._next = self._next._replace(epoch=loop.start.epoch + 1)
        self._loops.count_request(loop)
        self._peeks_in_a_row = 0

    def check_ranks_agree(self, loop: Loop) -> None:
        """Raises if another rank shuffled differently. Call it at a loop's last batch and end.

        One rank may peek by itself, so an epoch of a single batch is compared only at its end.
        """
        if self._sharding.must_shuffle_alike and not (loop.is_peek or loop.was_compared):
            loop.was_compared = True
            self.seeding.check_order(loop.start.epoch)

    def state_dict(self) -> dict[str, Any]:
        coming, restored, loop = self._coming_epoch(), self._next.restored, self._loops.training
        state = restored or (None if loop is None else loop.state())
        if state is None:
            is_past = True
        elif restored is not None:
            is_past = coming not in (state.epoch, state.epoch + state.finished)
        else:
            is_past = state.finished and self._next.was_named and coming != state.epoch + 1
        if state is None or is_past:
            notes = self._user_sampler.between_epochs() if self._user_sampler and state else {}
            state = IteratorState(coming, notes=notes)
        seed, order_seed = self.seeding.seed, self.seeding.order_seed
        if order_seed != seed:
            state = state.with_notes(order_seed=order_seed)
        return write_state(self._fingerprint(), seed, state)

    def load_state_dict(self, saved: Any) -> None:
        seed, state = read_state(saved, self._fingerprint())
        order_seed, repeats = state.note("order_seed", int), state.note("repeat", int, 0)
        if self.iterable is not None:
            self.iterable.restore(state, self._info.num_workers)
        if self._user_sampler is not None:
            self._user_sampler.restore(state)
        self.seeding.restore(seed, order_seed)
        self._next = _Next(
            state.epoch + state.finished,
            restored=state,
            highest_epoch=self._highest_epoch(state.epoch),
            repeats=repeats,
        )
        self._loops, self._claimed, self._peeks_in_a_row = Loops(), None, 0

    def _claim(self, earlier_claims: int) -> Loop:
        """Starts a loop whose iterator was made when `earlier_claims` others had started.

        If one has started since, the two run side by side, as under `zip`, and neither is a peek.
        """
        before_peek = self._before_peek() if earlier_claims == self.claims else None
        self.claims += 1
        self._peeks_in_a_row += self._claimed is not None and self._claimed[0].is_peek
        self._next = origin = before_peek or self._next
        if before_peek and origin.restored and self._user_sampler and not origin.was_named:
            self._user_sampler.rewind(origin.epoch)
        epoch = self._coming_epoch()
        if origin.restored is not None and origin.restored.epoch == epoch:
            start = origin.restored
        elif origin.was_named or origin.highest_epoch is None or epoch > origin.highest_epoch:
            start = IteratorState(epoch)
        else:
            start = IteratorState(epoch, notes={"repeat": origin.repeats + 1})
        self._next = _Next(
            origin.epoch + 1,
            highest_epoch=self._highest_epoch(epoch, origin.highest_epoch),
            repeats=max(origin.repeats, start.note("repeat", int, 0)),
        )
        has_moved_on = self._next.highest_epoch is not None and "repeat" not in start.notes
        loop = Loop(start, origin.was_named or has_moved_on)
        self._claimed = (loop, origin)
        self._loops.count_request(loop)
        return loop

    def _before_peek(self) -> _Next | None:
        """Returns the starting point of the latest loop, if that was a peek that must leave it.

        That holds for a restored position and a named epoch. On several ranks it holds for any
        epoch, since one rank may peek alone, and all must go on shuffling alike.
        """
        if self._claimed is None or self._peeks_in_a_row >= _MAX_PEEKS_IN_A_ROW:
            return None
        loop, origin = self._claimed
        is_sharded = self._sharding.rank.world_size > 1
        if not (loop.is_peek and (origin.restored or origin.was_named or is_sharded)):
            return None
        if self._next.was_named:
            return origin._replace(epoch=self._next.epoch, was_named=True)
        return origin

    def _highest_epoch(self, epoch: int, before: int | None = None) -> int | None:
        """Returns None unless the user's sampler keeps the epoch. Ours moves on by itself."""
        if self._user_sampler is None or self._user_sampler.epoch is None:
            return None
        return epoch if before is None else max(epoch, before)

    def _iterable_progress(self, order: IterableOrder, loop: Loop, seed: int) -> IterableProgress:
        progress = order.begin(loop.start, seed, self._info.num_workers)
        # Only by going on can one tell that a state was saved after the last batch.
        progress.rolls_over = bool(progress.restored) and not loop.was_named
        return progress

    def _user_schedule(
        self, sampler: UserSampler, loop: Loop, seed: int, checks_indices: bool
    ) -> UserSchedule:
        key = derive(seed, loop.start.epoch % 2**64, "draws", ranks.of_process().number)
        if repeat := loop.start.note("repeat", int):
            key = derive(key, "repeat", repeat)
        size = len(self._info.dataset) if checks_indices else None
        return UserSchedule(loop.start, key, sampler, size)

    def _shard_schedule(self, loop: Loop, seed: int) -> ShardSchedule:
        self._sharding.warn_if_forgotten()
        world_size = self._sharding.rank.world_size
        start = loop.start.continued_on(world_size)
        if not start.delivered:  # Accelerate gathers the ranks' batches end to end.
            in_blocks = 1 < world_size == frameworks.accelerate_ranks()
            start = dataclasses.replace(start, notes={"in_blocks": True} if in_blocks else {})
        schedule = ShardSchedule(
            start,
            derive(seed, start.epoch, "draws"),
            self.shard(start.epoch, start.stages[:-1]),
            self._batching.batch_size,
            self._batching.drop_last,
        )
        schedule.rolls_over = start.delivered > 0 and world_size == 1 and not loop.was_named
        return schedule

    def _coming_epoch(self) -> int:
        own = None if self._user_sampler is None else self._user_sampler.epoch
        return self._next.epoch if own is None else own

    def _shuffle(self) -> bool | Chunking:
        shuffle = self._batching.shuffle
        return (self._info.chunking() if shuffle == "chunks" else None) or bool(shuffle)

    def _fingerprint(self) -> DatasetFingerprint:
        if self._info.is_iterable:
            return DatasetFingerprint("stream", None, self._info.digest(), None)
        shuffle, chunks = self._shuffle(), None
        order = "sampler" if self._user_sampler else "shuffle" if shuffle else "sequential"
        if isinstance(shuffle, Chunking):
            digest = hashlib.sha256(shuffle.edges.astype("<i8").tobytes()).hexdigest()
            order, chunks = "chunks", f"{digest[:16]}/{shuffle.window}"
        return DatasetFingerprint(order, self._info.size(), self._info.digest(), chunks)
