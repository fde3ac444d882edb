"""Gives each loop over a loader its epoch and its starting place, and saves where it stands."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from turboloader._fields.chunking import Chunking
from turboloader._loader.data import Data
from turboloader._sampling import frameworks, ranks, state
from turboloader._sampling.loops import Loop, Loops
from turboloader._sampling.rank_shard import RankShard, Stage, shard_size
from turboloader._sampling.schedule import OwnSchedule, Schedule
from turboloader._sampling.seeding import Seeding
from turboloader._sampling.state import DatasetFingerprint, IteratorState
from turboloader._sampling.user_sampler import UserSampler, UserSchedule
from turboloader._util import checks
from turboloader._util.seeds import derive

# A script that takes each of its batches by `next(iter(loader))` must get other batches in the end.
_MAX_PEEKS_IN_A_ROW = 3


class _Next(NamedTuple):
    """What the next loop starts from."""

    epoch: int = 0
    was_named: bool = False  # Whether set_epoch chose that epoch.
    restored: IteratorState | None = None
    highest_epoch: int | None = None  # Of the user's sampler, so far.
    repeats: int = 0  # How many loops have found that sampler at an epoch that it had had before.


class Epochs:
    def __init__(
        self, data: Data, sharding: ranks.Sharding, followed: UserSampler | None, seeding: Seeding
    ) -> None:
        self.seeding = seeding
        self._data = data
        self._sharding = sharding
        self._followed = followed
        self._next = _Next()
        self._loops = Loops()
        self._claimed: tuple[Loop, _Next] | None = None  # The newest loop, and its starting point.
        self._peeks = 0  # In a row.
        self.claims = 0
        self.is_prepared = False  # By Accelerate.

    @property
    def next_epoch(self) -> int:
        return (self._before_peek() or self._next).epoch

    @property
    def ranks_wait_for_each_other(self) -> bool:
        if self._followed is not None:
            return self._followed.world_size > 1
        return self._sharding.rank.world_size > 1 and self._sharding.tail != "exact"

    @property
    def reports_to_accelerate(self) -> bool:
        """A loader that the script neither prepared nor sharded is no concern of Accelerate."""
        return (self.is_prepared or self._sharding.is_on) and frameworks.accelerate_ranks() > 0

    def set_epoch(self, epoch: int) -> None:
        self._next = self._next._replace(epoch=checks.integer("epoch", epoch), was_named=True)
        self._loops.move_on()
        if self._followed is not None:
            self._followed.set_epoch(epoch)
        elif self._data.stream is not None:
            self._data.stream.set_epoch(epoch)

    def shard_size(self) -> int:
        return shard_size(len(self._data.dataset), self._sharding.rank, self._sharding.tail)

    def share(self, epoch: int, earlier: Sequence[Stage] = ()) -> RankShard:
        size, key = len(self._data.dataset), derive(self.seeding.order_seed, epoch, "order")
        return RankShard(
            size, self._shuffle(), key, earlier, self._sharding.rank, self._sharding.tail
        )

    def check_sharded(self, caller: str) -> None:
        """Refuses to give all ranks all samples where a framework would shard a `DataLoader`."""
        if not self._sharding.is_undecided or (self._followed and self._followed.is_sharded):
            return
        framework = frameworks.sharding_framework(caller, self.is_prepared, self._data.is_stream)
        if framework is None:
            return
        advice = "pass distributed=True to shard it"
        if self._data.is_stream:
            advice = "an iterable dataset must split itself among the ranks"
        elif self._followed is not None:
            advice = "pass distributed=True in place of the sampler, or have that shard itself"
        raise ValueError(
            f"{framework} shards a DataLoader among the ranks, but not a Loader; {advice}. Pass "
            "distributed=False if each rank is to get all that this loader gives it"
        )

    def claim(self, earlier_claims: int) -> Loop:
        """Starts a loop, whose iterator was made after that many others had started.

        If one has started since, the two run side by side, as under `zip`, and neither is a peek.
        """
        before_peek = self._before_peek() if earlier_claims == self.claims else None
        self.claims += 1
        self._peeks += self._claimed is not None and self._claimed[0].is_peek
        self._next = found = before_peek or self._next
        if before_peek and found.restored and self._followed and not found.was_named:
            self._followed.rewind(found.epoch)
        epoch = self._coming_epoch()
        if found.restored is not None and found.restored.epoch == epoch:
            start = found.restored
        elif found.was_named or found.highest_epoch is None or epoch > found.highest_epoch:
            start = IteratorState(epoch)
        else:
            start = IteratorState(epoch, notes={"repeat": found.repeats + 1})
        self._next = _Next(
            found.epoch + 1,
            highest_epoch=self._highest_epoch(epoch, found.highest_epoch),
            repeats=max(found.repeats, start.note("repeat", int, 0)),
        )
        has_moved_on = self._next.highest_epoch is not None and "repeat" not in start.notes
        loop = Loop(start, found.was_named or has_moved_on)
        self._claimed = (loop, found)
        self._loops.count_request(loop)
        return loop

    def count_request(self, loop: Loop) -> None:
        """The loop is being asked for another batch, so it is no peek."""
        if self._loops.was_interrupted(loop):
            self._claimed = None
            if self._sharding.rank.world_size > 1 and not self._next.was_named:
                self._next = self._next._replace(epoch=loop.start.epoch + 1)  # As on other ranks.
        self._loops.count_request(loop)
        self._peeks = 0

    def check_ranks_agree(self, loop: Loop) -> None:
        """Is called with the last batch of each loop."""
        if self._sharding.must_shuffle_alike:
            self.seeding.check_order(loop.start.epoch)

    def claim_schedule(
        self, checks_indices: bool, earlier_claims: int = 0
    ) -> tuple[Loop, Schedule]:
        seed, loop = self.seeding.seed, self.claim(earlier_claims)
        schedule: Schedule
        if self._followed is None:
            schedule = self._own_schedule(loop, seed)
        else:
            key = derive(seed, loop.start.epoch % 2**64, "draws", ranks.of_process().number)
            if repeat := loop.start.note("repeat", int):
                key = derive(key, "repeat", repeat)
            size = len(self._data.dataset) if checks_indices else None
            schedule = UserSchedule(loop.start, key, self._followed, size)
        loop.progress = schedule
        return loop, schedule

    def state_dict(self) -> dict[str, Any]:
        coming, restored, loop = self._coming_epoch(), self._next.restored, self._loops.training
        bookmark = restored or (None if loop is None else loop.bookmark())
        if bookmark is None:
            is_past = True
        elif restored is not None:
            is_past = coming not in (bookmark.epoch, bookmark.epoch + bookmark.finished)
        else:
            is_past = bookmark.finished and self._next.was_named and coming != bookmark.epoch + 1
        if bookmark is None or is_past:
            notes = self._followed.between_passes() if self._followed and bookmark else {}
            bookmark = IteratorState(coming, notes=notes)
        seed, order_seed = self.seeding.seed, self.seeding.order_seed
        if order_seed != seed:
            bookmark = bookmark.with_notes(order_seed=order_seed)
        return state.write(self._subject(), seed, bookmark)

    def load_state_dict(self, saved: Any) -> None:
        seed, bookmark = state.read(saved, self._subject())
        order_seed, repeats = bookmark.note("order_seed", int), bookmark.note("repeat", int, 0)
        if self._data.stream is not None:
            self._data.stream.restore(bookmark)
        if self._followed is not None:
            self._followed.restore(bookmark)
        self.seeding.restore(seed, order_seed)
        self._next = _Next(
            bookmark.epoch + bookmark.finished,
            restored=bookmark,
            highest_epoch=self._highest_epoch(bookmark.epoch),
            repeats=repeats,
        )
        self._loops, self._claimed, self._peeks = Loops(), None, 0

    def _before_peek(self) -> _Next | None:
        """What the newest loop started from, if that was a peek and must not use it up.

        That holds for a restored position and a named epoch. On several ranks it holds for any
        epoch, since one rank may peek alone, and all must go on shuffling alike.
        """
        if self._claimed is None or self._peeks >= _MAX_PEEKS_IN_A_ROW:
            return None
        loop, found = self._claimed
        is_sharded = self._sharding.rank.world_size > 1
        if not (loop.is_peek and (found.restored or found.was_named or is_sharded)):
            return None
        if self._next.was_named:
            return found._replace(epoch=self._next.epoch, was_named=True)
        return found

    def _highest_epoch(self, epoch: int, before: int | None = None) -> int | None:
        """It is None unless the user's sampler keeps the epoch, since ours moves on by itself."""
        if self._followed is None or self._followed.epoch is None:
            return None
        return epoch if before is None else max(epoch, before)

    def _own_schedule(self, loop: Loop, seed: int) -> OwnSchedule:
        self._sharding.warn_if_forgotten()
        world_size, arguments = self._sharding.rank.world_size, self._data.arguments
        start = loop.start.continued_on(world_size)
        if not start.delivered:  # Accelerate gathers the ranks' batches end to end.
            in_blocks = 1 < world_size == frameworks.accelerate_ranks()
            start = dataclasses.replace(start, notes={"in_blocks": True} if in_blocks else {})
        schedule = OwnSchedule(
            start,
            derive(seed, start.epoch, "draws"),
            self.share(start.epoch, start.stages[:-1]),
            arguments.batch_size or 1,
            arguments.drop_last,
        )
        schedule.rolls_over = start.delivered > 0 and world_size == 1 and not loop.was_named
        return schedule

    def _coming_epoch(self) -> int:
        own = None if self._followed is None else self._followed.epoch
        return self._next.epoch if own is None else own

    def _shuffle(self) -> bool | Chunking:
        shuffle = self._data.arguments.shuffle
        return (self._data.executor().chunking() if shuffle == "chunks" else None) or bool(shuffle)

    def _subject(self) -> DatasetFingerprint:
        if self._data.is_stream:
            return DatasetFingerprint("stream", None, self._data.digest(), None)
        shuffle, chunks = self._shuffle(), None
        order = "sampler" if self._followed else "shuffle" if shuffle else "sequential"
        if isinstance(shuffle, Chunking):
            digest = hashlib.sha256(shuffle.edges.astype("<i8").tobytes()).hexdigest()
            order, chunks = "chunks", f"{digest[:16]}/{shuffle.window}"
        return DatasetFingerprint(order, self._data.size(), self._data.digest(), chunks)
