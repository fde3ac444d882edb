"""Gives each pass its epoch and its starting place, and knows where the latest one stands."""

import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

from turboloader import _checks
from turboloader._chunking import Chunking
from turboloader._order import ranks, state
from turboloader._order.followed import Followed, FollowedSchedule
from turboloader._order.schedule import OwnSchedule, Schedule
from turboloader._order.share import Share, Stage, share_size
from turboloader._order.state import Bookmark, Subject
from turboloader._seeds import derive
from turboloader._supply.data import Data


class Progress(Protocol):
    def bookmark(self) -> Bookmark: ...


class Epochs:
    def __init__(
        self, data: Data, sharding: ranks.Sharding, followed: Followed | None, seed: int
    ) -> None:
        self.seed = seed
        self.next_epoch = 0
        self._data = data
        self._sharding = sharding
        self._followed = followed
        self._was_named = False  # The next epoch, by set_epoch.
        self._last_followed: int | None = None
        self._restored: Bookmark | None = None  # Until the next pass starts.
        self._latest: Progress | Bookmark | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": self._latest_bookmark()}

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch, self._was_named = _checks.integer("epoch", epoch), True
        if self._followed is not None:
            self._followed.set_epoch(epoch)
        elif self._data.stream is not None:
            self._data.stream.set_epoch(epoch)

    def share_size(self) -> int:
        return share_size(len(self._data.dataset), self._sharding.rank, self._sharding.tail)

    def share(self, epoch: int, earlier: Sequence[Stage] = ()) -> Share:
        size, key = len(self._data.dataset), derive(self.seed, epoch, "order")
        return Share(size, self._shuffle(), key, earlier, self._sharding.rank, self._sharding.tail)

    def claim(self) -> tuple[Bookmark, bool]:
        """Where the next pass starts, and whether set_epoch chose its epoch."""
        epoch, restored, was_named = self._coming_epoch(), self._restored, self._was_named
        self.next_epoch += 1
        self._restored, self._was_named = None, False
        is_resumed = restored is not None and restored.epoch == epoch
        self._latest = start = restored if restored and is_resumed else Bookmark(epoch)
        return start, was_named

    def watch(self, progress: Progress) -> None:
        self._latest = progress

    def claim_schedule(self, checks_indices: bool) -> Schedule:
        schedule: Schedule
        if self._followed is None:
            self._sharding.warn_if_forgotten()
            if self._data.arguments.shuffle:
                self._sharding.warn_if_seeds_differ(self.seed, self._data.digest)
            world_size, arguments = self._sharding.rank.world_size, self._data.arguments
            start, was_named = self.claim()
            start = start.continued_on(world_size)
            schedule = OwnSchedule(
                start,
                derive(self.seed, start.epoch, "draws"),
                self.share(start.epoch, start.stages[:-1]),
                arguments.batch_size or 1,
                arguments.drop_last,
            )
            schedule.rolls_over = start.delivered > 0 and world_size == 1 and not was_named
        else:
            start, was_named = self.claim()
            if start.epoch == self._last_followed and not (was_named or start.delivered):
                self._data.say_if_repeating(start.epoch)
            self._last_followed = start.epoch
            key = derive(self.seed, start.epoch % 2**64, "draws", ranks.of_process().number)
            size = len(self._data.dataset) if checks_indices else None
            schedule = FollowedSchedule(start, key, self._followed, size)
        self.watch(schedule)
        return schedule

    def state_dict(self) -> dict[str, Any]:
        coming, bookmark = self._coming_epoch(), self._restored or self._latest_bookmark()
        if bookmark is None:
            is_past = True
        elif self._restored is not None:
            is_past = coming not in (bookmark.epoch, bookmark.epoch + bookmark.finished)
        else:
            is_past = bookmark.finished and self._was_named and coming != bookmark.epoch + 1
        if bookmark is None or is_past:
            notes = self._followed.between_passes() if self._followed and bookmark else {}
            bookmark = Bookmark(coming, notes=notes)
        return state.write(self._subject(), self.seed, bookmark)

    def read(self, saved: Any) -> tuple[int, Bookmark]:
        return state.read(saved, self._subject())

    def restore(self, seed: int, bookmark: Bookmark) -> None:
        if self._followed is not None:
            self._followed.restore(bookmark)
        self.next_epoch = bookmark.epoch + bookmark.finished
        self.seed, self._restored, self._was_named = seed, bookmark, False
        self._last_followed = None

    def _coming_epoch(self) -> int:
        own = None if self._followed is None else self._followed.epoch
        return self.next_epoch if own is None else own

    def _latest_bookmark(self) -> Bookmark | None:
        latest = self._latest
        return latest if isinstance(latest, Bookmark | None) else latest.bookmark()

    def _shuffle(self) -> bool | Chunking:
        shuffle = self._data.arguments.shuffle
        return (self._data.supply().chunking() if shuffle == "chunks" else None) or bool(shuffle)

    def _subject(self) -> Subject:
        if self._data.is_stream:
            return Subject("stream", None, self._data.digest(), None)
        shuffle, chunks = self._shuffle(), None
        order = "sampler" if self._followed else "shuffle" if shuffle else "sequential"
        if isinstance(shuffle, Chunking):
            digest = hashlib.sha256(shuffle.edges.astype("<i8").tobytes()).hexdigest()
            order, chunks = "chunks", f"{digest[:16]}/{shuffle.window}"
        return Subject(order, self._data.size(), self._data.digest(), chunks)
