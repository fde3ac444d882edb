"""Follows a user's sampler, and finds its place again."""

import base64
import contextlib
import itertools
import sys
import zlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from turboloader import _checks
from turboloader._errors import warn
from turboloader._order import ranks
from turboloader._order.cursor import Cursor
from turboloader._order.schedule import Request, Schedule
from turboloader._order.share import Stage
from turboloader._order.state import Bookmark, damaged
from turboloader._tensors import is_exactly


def _packed(state: Any) -> str:
    return base64.b64encode(zlib.compress(state.numpy().tobytes())).decode()


def _set_state(generator: Any, packed: str) -> None:
    torch = sys.modules["torch"]
    try:
        raw = bytearray(zlib.decompress(base64.b64decode(packed)))
        generator.set_state(torch.frombuffer(raw, dtype=torch.uint8))
    except (ValueError, RuntimeError, zlib.error):
        raise damaged("its 'generator' is not the state of the sampler's") from None


class Followed:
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

    def restore(self, bookmark: Bookmark) -> None:
        """Gets ready for the pass that follows the bookmark. Its place is found when it starts."""
        for name, kind in (("rank", int), ("count", int), ("crc", int), ("generator", str)):
            bookmark.note(name, kind)
        self._go_to(bookmark.epoch)
        if bookmark.finished and "sampler" in bookmark.notes:
            Cursor(self.sampler, bookmark.notes["sampler"]).drain()
        packed, own = self.saved_generator(bookmark), self.own_generator
        if packed is None and "generator" in bookmark.notes:
            warn(
                "this state is another rank's, whose sampler drew from another generator; to "
                "resume exactly, save a state for each rank, or seed the sampler by epoch"
            )
        if packed is not None and own is not None:
            _set_state(own, packed)
            is_torchs = type(self.sampler).__module__.startswith("torch.utils.data")
            if is_torchs and bookmark.delivered and not bookmark.finished:
                next(iter(self.sampler), None)  # Its draws are spent, even if the pass is dropped.
        if bookmark.finished and self.epoch in (None, bookmark.epoch):
            self._go_to(bookmark.epoch + 1)

    def between_passes(self) -> dict[str, Any]:
        """The notes that tell where the next pass will draw from."""
        own = self.own_generator
        return {} if own is None else {"rank": self.rank, "generator": _packed(own.get_state())}

    def saved_generator(self, bookmark: Bookmark) -> str | None:
        """Another rank's would make all ranks draw alike, which is right only if they did."""
        packed: str | None = bookmark.note("generator", str)
        if packed is None or bookmark.note("rank", int) == self.rank:
            return packed
        if (own := self.own_generator) is None:
            return None
        _set_state(theirs := type(own)(own.device), packed)
        return packed if theirs.initial_seed() == own.initial_seed() else None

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


class FollowedSchedule(Schedule):
    """It runs ahead of the batches delivered, so it marks the sampler's place before each.

    torch's random samplers keep no state. They draw from a generator as they start, so that
    generator's state at the start of the pass is what it takes to have the same indices again.
    """

    def __init__(self, start: Bookmark, key: int, followed: Followed, size: int | None) -> None:
        """`size` is None where indices are the data set's own business."""
        super().__init__(start.epoch, key)
        self._start = start
        self._followed = followed
        self._size = size
        self._generator_state: str | None = None
        self._marks: dict[int, _Mark] = {}
        self._cursor: Cursor

    def forget_spent(self) -> None:
        super().forget_spent()
        self._marks.pop(self.spent - 2, None)

    def bookmark(self) -> Bookmark:
        followed, mark = self._followed, self._marks.get(self.spent)
        if mark is None:
            return self._start
        finished = self._made.get(self.spent, False) is None
        notes = {"rank": followed.rank, "count": mark.indices, "crc": mark.crc}
        state = self._marks.get(self.spent - 1, mark).state if finished else mark.state
        more = {"sampler": state, "generator": None if finished else self._generator_state}
        notes |= {name: value for name, value in more.items() if value is not None}
        notes |= followed.between_passes() if finished else {}
        return Bookmark(self.epoch, finished, (Stage(followed.world_size, mark.items),), notes)

    def _make(self, number: int) -> Request | Exception | None:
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
        if (torch := sys.modules.get("torch")) is None:
            yield
            return
        own = self._followed.own_generator
        generator = torch.default_generator if own is None else own
        before = generator.get_state()
        if saved := self._followed.saved_generator(self._start):
            _set_state(generator, saved)
        try:
            yield
        finally:
            if saved or not torch.equal(before, generator.get_state()):
                self._generator_state = saved or _packed(before)
            if saved and own is None:
                generator.set_state(before)

    def _find_place(self) -> _Mark:
        start, followed = self._start, self._followed
        saved = start.notes.get("sampler")
        self._cursor = Cursor(followed.sampler, saved)
        skip, rest = divmod(start.delivered, followed.world_size)
        expected = _Mark(skip, start.note("count", int, 0), start.note("crc", int, 0), saved)
        if saved is not None:
            return expected
        mark = _Mark()
        while mark.items < skip:
            items, indices = self._pull(min(skip - mark.items, 2**16))
            if not items:
                break
            mark = mark.after(items, indices)

        if start.delivered:
            self._warn_if_inexact(is_same=mark[:3] == expected[:3], divides=not rest)
        return mark._replace(state=self._cursor.state())

    def _warn_if_inexact(self, is_same: bool, divides: bool) -> None:
        start, followed = self._start, self._followed
        if start.stages[-1].world_size != followed.world_size:
            if not (divides and is_exactly(followed.sampler, "DistributedSampler")):
                warn(
                    "the world size has changed, so this sampler may repeat or miss samples in the "
                    "rest of the epoch; distributed=True in its place resumes exactly"
                )
        elif start.note("rank", int) == followed.rank and not is_same:
            warn(
                "the sampler gave other indices than before the state was saved, so the rest of "
                "the epoch may repeat or miss samples; seed it by epoch, or give it state_dict "
                "and load_state_dict"
            )

    def _pull(self, most: int) -> tuple[int, list[Any]]:
        """Up to `most` indices, or else one batch; and how many items of the sampler that was."""
        if self._followed.batch_size is not None:
            indices = list(itertools.islice(self._cursor.items, most))
            return len(indices), indices
        batches = (x.tolist() if hasattr(x, "tolist") else list(x) for x in self._cursor.items)
        indices = next(filter(None, batches), [])
        return int(bool(indices)), indices

    def _next_request(self, number: int) -> Request | None:
        followed = self._followed
        before = self._marks[number + 1] = self._marks[max(self._marks)]
        items, indices = self._pull(followed.batch_size or 1)
        if not items or (followed.drop_last and items != followed.batch_size):
            return None
        after = before.after(items, indices)._replace(state=self._cursor.state())
        self._marks[number + 1] = after
        checked = indices if self._size is None else _checks.indices(indices, self._size)
        return Request(checked, np.arange(before.indices, after.indices, dtype=np.int64))
