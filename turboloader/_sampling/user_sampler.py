"""Follows a user's sampler, and finds its position again after a resume."""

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
    """Wraps the `sampler` argument, or `batch_sampler`, in which case `batch_size` is None."""

    def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
        self._batching: Any = SimpleNamespace(
            sampler=sampler, batch_size=batch_size, drop_last=drop_last
        )
        if batch_size is None and is_exactly(sampler, "BatchSampler"):
            self._batching = sampler  # The user may change it between epochs.

    @property
    def sampler(self) -> Any:
        return self._batching.sampler

    @property
    def batch_size(self) -> Any:
        return self._batching.batch_size

    @property
    def drop_last(self) -> Any:
        return self._batching.drop_last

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
        """The sampler says that it gives only one rank's shard."""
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

    def restore(self, state: IteratorState) -> None:
        """Prepares the sampler to resume. Its position is found when the next loop starts."""
        for name in ("rank", "count", "crc"):
            state.note(name, int)
        saved, own = generator_states.saved_in(state), self.own_generator
        if state.note("rank", int, self.rank) != self.rank and not self._may_use_other_ranks(saved):
            check_own_rank(state, self.rank, "a sampler's random generator")
        if state.delivered and not state.finished:
            self._check_resumable(state)
        self._go_to(state.epoch)
        if state.finished and "sampler" in state.notes:
            StatefulIterator(self.sampler, state.notes["sampler"]).drain()
        if "generator" in saved and own is not None:
            generator_states.of_torch(own).load(saved["generator"])
            is_torchs = type(self.sampler).__module__.startswith("torch.utils.data")
            if is_torchs and state.delivered and not state.finished:
                next(iter(self.sampler), None)  # This uses up its draws, even if no loop follows.
        if state.finished and self.epoch in (None, state.epoch):
            self._go_to(state.epoch + 1)

    def between_epochs(self) -> dict[str, Any]:
        """Returns the notes that say where the next epoch will draw from."""
        if (own := self.own_generator) is None:
            return {}
        return {"rank": self.rank, "generator": generator_states.of_torch(own).save()}

    def rewind(self, epoch: int) -> None:
        """Undoes a peek, if the sampler counts its epochs by itself."""
        if not any(hasattr(layer, "set_epoch") for layer in self._layers()):
            self._go_to(epoch)

    def _may_use_other_ranks(self, saved: dict[str, str]) -> bool:
        """Says whether another rank's generators will do, which they do if all ranks drew alike."""
        if not saved:
            return True
        if (own := self.own_generator) is not None and list(saved) == ["generator"]:
            generator_states.of_torch(theirs := type(own)(own.device)).load(saved["generator"])
            return bool(theirs.initial_seed() == own.initial_seed())
        # A sampler that seeds the global generators gives the same, whatever state they are in.
        return self._first_items() == self._first_items()

    def _first_items(self) -> str:
        return repr(list(itertools.islice(self.sampler, 64)))

    def _check_resumable(self, state: IteratorState) -> None:
        before = state.stages[-1].world_size
        if before != self.world_size and not is_exactly(self.sampler, "DistributedSampler"):
            raise ValueError(
                f"this state is from {before} rank(s), and on {self.world_size} this sampler would "
                "repeat or miss samples; a DistributedSampler or distributed=True can change the "
                f"world size. {_START_AGAIN}"
            )
        if "sampler" in state.notes and not self.is_sharded:
            check_own_rank(state, self.rank, "a sampler")

    def _go_to(self, epoch: int) -> None:
        self.set_epoch(epoch)
        if self.epoch not in (None, epoch):
            layer = next(each for each in self._layers() if hasattr(each, "epoch"))
            layer.epoch = epoch


class _Position(NamedTuple):
    """Where the sampler stands between two batches."""

    items: int = 0  # A sampler's items are indices, and a batch sampler's are lists of them.
    indices: int = 0
    crc: int = 0  # This is the checksum of all indices so far.
    state: Any = None

    def after(self, items: int, indices: list[Any]) -> "_Position":
        crc = self.crc
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # Not all are integers.
            crc = zlib.crc32(np.array(indices, "<i8").tobytes(), crc)
        return _Position(self.items + items, self.indices + len(indices), crc)


class UserSchedule(Schedule):
    """Takes batches from a user's sampler ahead of the loop, and records its position before each.

    Most random samplers keep no state. They draw from a generator as they start, so that
    generator's state at the start of the epoch is what it takes to have the same indices again.
    """

    def __init__(
        self, start: IteratorState, key: int, sampler: UserSampler, size: int | None
    ) -> None:
        """Indices are checked against `size`, or left to the dataset to judge if that is None."""
        super().__init__(start.epoch, key)
        self._start = start
        self._sampler = sampler
        self._size = size
        self._generator_states: dict[str, str] = {}
        self._positions: dict[int, _Position] = {}
        self._iterator: StatefulIterator

    def advance(self) -> None:
        self._positions.pop(self.consumed - 2, None)
        super().advance()

    def state(self) -> IteratorState:
        sampler, position = self._sampler, self._positions.get(self.consumed)
        if position is None:
            return self._start
        finished = self._made.get(self.consumed, False) is None
        notes: dict[str, Any] = {
            "rank": sampler.rank,
            "count": position.indices,
            "crc": position.crc,
        }
        own = self._positions.get(self.consumed - 1, position).state if finished else position.state
        more = {"sampler": own, "repeat": self._start.note("repeat", int)}
        notes |= {name: value for name, value in more.items() if value is not None}
        notes |= sampler.between_epochs() if finished else self._generator_states
        return IteratorState(
            self.epoch, finished, (Stage(sampler.world_size, position.items),), notes
        )

    def _make(self, number: int) -> BatchIndices | Exception | None:
        if self._start.finished:
            return None
        # This stays if Ctrl-C strikes below. It ends a generator, which then looks exhausted.
        self._made[number] = RuntimeError("the sampler was interrupted, and indices were lost")
        if number > 0 and not self._positions:  # The sampler failed to start.
            return None
        try:
            if number > 0:
                return self._next_batch(number)
            with self._same_draws():
                self._positions[0] = self._find_position()
                return self._next_batch(0)
        except Exception as error:
            return error

    @contextlib.contextmanager
    def _same_draws(self) -> Iterator[None]:
        own, saved = self._sampler.own_generator, generator_states.saved_in(self._start)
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

    def _find_position(self) -> _Position:
        start, sampler = self._start, self._sampler
        saved = start.notes.get("sampler")
        self._iterator = StatefulIterator(sampler.sampler, saved)
        skip = start.delivered // sampler.world_size
        expected = _Position(skip, start.note("count", int, 0), start.note("crc", int, 0), saved)
        if saved is not None:
            return expected
        position = _Position()
        while position.items < skip:
            items, indices = self._pull(min(skip - position.items, 2**16))
            if not items:
                break
            position = position.after(items, indices)

        is_comparable = start.delivered and (
            (start.note("rank", int), start.stages[-1].world_size)
            == (sampler.rank, sampler.world_size)
        )
        if is_comparable and position[:3] != expected[:3]:
            raise ValueError(
                "the sampler gives other indices than before the state was saved, so the rest of "
                "the epoch would repeat or miss samples; seed it by epoch, or give it state_dict "
                f"and load_state_dict. {_START_AGAIN}"
            )
        return position._replace(state=self._iterator.state())

    def _pull(self, most: int) -> tuple[int, list[Any]]:
        """Takes up to `most` indices, or one list of a batch sampler, and counts the items too."""
        if self._sampler.batch_size is not None:
            indices = list(itertools.islice(self._iterator.items, most))
            return len(indices), indices
        batches = (x.tolist() if hasattr(x, "tolist") else list(x) for x in self._iterator.items)
        indices = next(filter(None, batches), [])
        return int(bool(indices)), indices

    def _next_batch(self, number: int) -> BatchIndices | None:
        sampler = self._sampler
        before = self._positions[number + 1] = self._positions[max(self._positions)]
        items, indices = self._pull(sampler.batch_size or 1)
        if not items or (sampler.drop_last and items != sampler.batch_size):
            return None
        after = before.after(items, indices)._replace(state=self._iterator.state())
        self._positions[number + 1] = after
        checked = indices if self._size is None else checks.indices(indices, self._size)
        return BatchIndices(checked, np.arange(before.indices, after.indices, dtype=np.int64))
