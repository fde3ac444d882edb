"""Follows a user's sampler, and finds its place again."""

import contextlib
import itertools
import sys
import zlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from turboloader._sampling import generator_states, ranks
from turboloader._sampling.rank_shard import Stage
from turboloader._sampling.schedule import BatchIndices, Schedule
from turboloader._sampling.state import IteratorState
from turboloader._sampling.stateful_iterator import StatefulIterator, check_own_rank
from turboloader._util import checks
from turboloader._util.tensors import is_exactly

_START_AGAIN = (
    "To start this epoch again, call set_epoch(state['epoch']) in place of loading the state"
)


class UserSampler:
    """A `sampler`, with how to cut it; or a `batch_sampler`, for which `batch_size` is None."""

    def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
        self._cutter: Any = SimpleNamespace(
            sampler=sampler, batch_size=batch_size, drop_last=drop_last
        )
        if batch_size is None and is_exactly(sampler, "BatchSampler"):
            self._cutter = sampler  # The user may change it between passes.

    @property
    def sampler(self) -> Any:
        return self._cutter.sampler

    @property
    def batch_size(self) -> Any:
        return self._cutter.batch_size

    @property
    def drop_last(self) -> Any:
        return self._cutter.drop_last

    def _layers(self) -> list[Any]:
        inner = getattr(self.sampler, "sampler", None)
        return [self.sampler] if inner is None else [self.sampler, inner]

    def _number(self, name: str) -> int | None:
        found = (getattr(layer, name, None) for layer in self._layers())
        return next((int(each) for each in found if isinstance(each, int | np.integer)), None)

    @property
    def epoch(self) -> int | None:
        return self._number("epoch")

    @property
    def world_size(self) -> int:
        return self._number("num_replicas") or ranks.of_process().world_size

    @property
    def is_sharded(self) -> bool:
        """Whether the sampler says that it gives one rank's share."""
        return any(map(self._number, ("num_replicas", "world_size", "num_processes")))

    @property
    def rank(self) -> int:
        own = self._number("rank")
        return ranks.of_process().number if own is None else own

    @property
    def own_generator(self) -> Any:
        torch = sys.modules.get("torch")
        found = (getattr(layer, "generator", None) for layer in self._layers())
        return next((each for each in found if torch and isinstance(each, torch.Generator)), None)

    def set_epoch(self, epoch: int) -> None:
        for layer in self._layers():
            if hasattr(layer, "set_epoch"):
                layer.set_epoch(epoch)

    def restore(self, bookmark: IteratorState) -> None:
        """Gets ready for the pass that follows the bookmark. Its place is found when it starts."""
        for name in ("rank", "count", "crc"):
            bookmark.note(name, int)
        saved, own = generator_states.saved_in(bookmark), self.own_generator
        if bookmark.note("rank", int, self.rank) != self.rank and not self._may_share(saved):
            check_own_rank(bookmark, self.rank, "a sampler's random generator")
        if bookmark.delivered and not bookmark.finished:
            self._check_resumable(bookmark)
        self._go_to(bookmark.epoch)
        if bookmark.finished and "sampler" in bookmark.notes:
            StatefulIterator(self.sampler, bookmark.notes["sampler"]).drain()
        if "generator" in saved and own is not None:
            generator_states.of_torch(own).load(saved["generator"])
            is_torchs = type(self.sampler).__module__.startswith("torch.utils.data")
            if is_torchs and bookmark.delivered and not bookmark.finished:
                next(iter(self.sampler), None)  # Its draws are spent, even if the pass is dropped.
        if bookmark.finished and self.epoch in (None, bookmark.epoch):
            self._go_to(bookmark.epoch + 1)

    def between_passes(self) -> dict[str, Any]:
        """The notes that tell where the next pass will draw from."""
        if (own := self.own_generator) is None:
            return {}
        return {"rank": self.rank, "generator": generator_states.of_torch(own).save()}

    def rewind(self, epoch: int) -> None:
        """Undoes a peek, if the sampler counts its epochs by itself."""
        if not any(hasattr(layer, "set_epoch") for layer in self._layers()):
            self._go_to(epoch)

    def _may_share(self, saved: dict[str, str]) -> bool:
        """Another rank's generators make all ranks draw alike, which is right only if they did."""
        if not saved:
            return True
        if (own := self.own_generator) is not None and list(saved) == ["generator"]:
            generator_states.of_torch(theirs := type(own)(own.device)).load(saved["generator"])
            return bool(theirs.initial_seed() == own.initial_seed())
        # A sampler that seeds the global generators gives the same, whatever state they are in.
        return self._first_items() == self._first_items()

    def _first_items(self) -> str:
        return repr(list(itertools.islice(self.sampler, 64)))

    def _check_resumable(self, bookmark: IteratorState) -> None:
        before = bookmark.stages[-1].world_size
        if before != self.world_size and not is_exactly(self.sampler, "DistributedSampler"):
            raise ValueError(
                f"this state is from {before} rank(s), and on {self.world_size} this sampler would "
                "repeat or miss samples; a DistributedSampler or distributed=True can change the "
                f"world size. {_START_AGAIN}"
            )
        if "sampler" in bookmark.notes and not self.is_sharded:
            check_own_rank(bookmark, self.rank, "a sampler")

    def _go_to(self, epoch: int) -> None:
        self.set_epoch(epoch)
        if self.epoch not in (None, epoch):
            layer = next(each for each in self._layers() if hasattr(each, "epoch"))
            layer.epoch = epoch


class _Mark(NamedTuple):
    """Between two batches."""

    items: int = 0  # Of the sampler: indices, or lists of them.
    indices: int = 0
    crc: int = 0  # Of those indices.
    state: Any = None

    def after(self, items: int, indices: list[Any]) -> "_Mark":
        crc = self.crc
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # Keys of other kinds.
            crc = zlib.crc32(np.array(indices, "<i8").tobytes(), crc)
        return _Mark(self.items + items, self.indices + len(indices), crc)


class UserSchedule(Schedule):
    """It runs ahead of the batches delivered, so it marks the sampler's place before each.

    Most random samplers keep no state. They draw from a generator as they start, so that
    generator's state at the start of the pass is what it takes to have the same indices again.
    """

    def __init__(
        self, start: IteratorState, key: int, followed: UserSampler, size: int | None
    ) -> None:
        """`size` is None where indices are the data set's own business."""
        super().__init__(start.epoch, key)
        self._start = start
        self._followed = followed
        self._size = size
        self._generator_states: dict[str, str] = {}
        self._marks: dict[int, _Mark] = {}
        self._cursor: StatefulIterator

    def forget_spent(self) -> None:
        super().forget_spent()
        self._marks.pop(self.spent - 2, None)

    def bookmark(self) -> IteratorState:
        followed, mark = self._followed, self._marks.get(self.spent)
        if mark is None:
            return self._start
        finished = self._made.get(self.spent, False) is None
        notes: dict[str, Any] = {"rank": followed.rank, "count": mark.indices, "crc": mark.crc}
        state = self._marks.get(self.spent - 1, mark).state if finished else mark.state
        more = {"sampler": state, "repeat": self._start.note("repeat", int)}
        notes |= {name: value for name, value in more.items() if value is not None}
        notes |= followed.between_passes() if finished else self._generator_states
        return IteratorState(self.epoch, finished, (Stage(followed.world_size, mark.items),), notes)

    def _make(self, number: int) -> BatchIndices | Exception | None:
        if self._start.finished:
            return None
        # This stays if Ctrl-C strikes below. It ends a generator, which then looks exhausted.
        self._made[number] = RuntimeError("the sampler was interrupted, and indices were lost")
        if number > 0 and not self._marks:  # It failed to start.
            return None
        try:
            if number > 0:
                return self._next_request(number)
            with self._same_draws():
                self._marks[0] = self._find_place()
                return self._next_request(0)
        except Exception as error:
            return error

    @contextlib.contextmanager
    def _same_draws(self) -> Iterator[None]:
        own, saved = self._followed.own_generator, generator_states.saved_in(self._start)
        generators = generator_states.by_note(own)
        before = {name: generator.get_bytes() for name, generator in generators.items()}
        for name in saved.keys() & generators.keys():
            generators[name].load(saved[name])
        try:
            yield
        finally:
            self._generator_states = dict(saved)
            for name, generator in generators.items():
                if name not in saved and generator.get_bytes() != before[name]:
                    self._generator_states[name] = generator_states.packed(before[name])
                elif name in saved and (own is None or name != "generator"):
                    generator.set_bytes(before[name])  # The script's own draws go on from there.

    def _find_place(self) -> _Mark:
        start, followed = self._start, self._followed
        saved = start.notes.get("sampler")
        self._cursor = StatefulIterator(followed.sampler, saved)
        skip = start.delivered // followed.world_size
        expected = _Mark(skip, start.note("count", int, 0), start.note("crc", int, 0), saved)
        if saved is not None:
            return expected
        mark = _Mark()
        while mark.items < skip:
            items, indices = self._pull(min(skip - mark.items, 2**16))
            if not items:
                break
            mark = mark.after(items, indices)

        is_comparable = start.delivered and (
            (start.note("rank", int), start.stages[-1].world_size)
            == (followed.rank, followed.world_size)
        )
        if is_comparable and mark[:3] != expected[:3]:
            raise ValueError(
                "the sampler gives other indices than before the state was saved, so the rest of "
                "the epoch would repeat or miss samples; seed it by epoch, or give it state_dict "
                f"and load_state_dict. {_START_AGAIN}"
            )
        return mark._replace(state=self._cursor.state())

    def _pull(self, most: int) -> tuple[int, list[Any]]:
        """Up to `most` indices, or else one batch; and how many items of the sampler that was."""
        if self._followed.batch_size is not None:
            indices = list(itertools.islice(self._cursor.items, most))
            return len(indices), indices
        batches = (x.tolist() if hasattr(x, "tolist") else list(x) for x in self._cursor.items)
        indices = next(filter(None, batches), [])
        return int(bool(indices)), indices

    def _next_request(self, number: int) -> BatchIndices | None:
        followed = self._followed
        before = self._marks[number + 1] = self._marks[max(self._marks)]
        items, indices = self._pull(followed.batch_size or 1)
        if not items or (followed.drop_last and items != followed.batch_size):
            return None
        after = before.after(items, indices)._replace(state=self._cursor.state())
        self._marks[number + 1] = after
        checked = indices if self._size is None else checks.indices(indices, self._size)
        return BatchIndices(checked, np.arange(before.indices, after.indices, dtype=np.int64))
