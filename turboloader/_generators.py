"""Seeds the global generators of torch, NumPy and Python for other people's code."""

import contextlib
import ctypes
import dataclasses
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch.utils.data

T = TypeVar("T")

_TRIAL_SAMPLES = 32


@dataclasses.dataclass(eq=False)
class _Generator:
    seed: Callable[[int], Any]
    state: Callable[[], Any]
    restore: Callable[[Any], Any]
    same: Callable[[Any, Any], bool]


class _NumpyStates:
    """NumPy takes 90 us to give its state, so it is asked only when the twister has moved."""

    _TWISTER_BYTES = 625 * 4
    _last: tuple[bytes, dict[str, Any]] = (b"", {})

    def get(self) -> tuple[bytes, dict[str, Any]]:
        bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        is_twister = type(bits) is np.random.MT19937
        raw = (
            ctypes.string_at(bits.ctypes.state_address, self._TWISTER_BYTES) if is_twister else b""
        )
        # A normal draw makes two values, and handing out the second does not move the twister.
        if not raw or raw != self._last[0] or self._last[1]["has_gauss"]:
            self._last = (raw, np.random.get_state(legacy=False))
        return self._last

    @staticmethod
    def same(a: tuple[bytes, dict[str, Any]], b: tuple[bytes, dict[str, Any]]) -> bool:
        return a[0] == b[0] != b"" and a[1]["has_gauss"] == b[1]["has_gauss"]


_TORCH = torch.default_generator
_ALL = (
    # torch takes the low half of the key, and NumPy, whose twister is the same, the high half.
    _Generator(_TORCH.manual_seed, _TORCH.get_state, _TORCH.set_state, torch.equal),
    _Generator(
        lambda key: np.random.seed(key >> 32),
        _NumpyStates().get,
        lambda state: np.random.set_state(state[1]),
        _NumpyStates.same,
    ),
    _Generator(random.seed, random.getstate, random.setstate, lambda a, b: a == b),
)


@contextlib.contextmanager
def seeded(key: int) -> Iterator[None]:
    before = [generator.state() for generator in _ALL]
    try:
        for generator in _ALL:
            generator.seed(key)
        yield
    finally:
        for generator, state in zip(_ALL, before, strict=True):
            generator.restore(state)


class Seeder:
    """Gives the result of seeding all three for every sample, which costs more than a small sample.

    After a trial on the first samples, a generator that none of them used is only watched. If a
    batch then turns out to have drawn from it, it is seeded from there on, and the batch is redone.
    """

    def __init__(self) -> None:
        self._trial = _TRIAL_SAMPLES
        self._used: list[_Generator] = []
        self._watched: dict[_Generator, Any] = {}  # And the state in which each was left.

    def __reduce__(self) -> tuple[Any, ...]:
        return Seeder, ()

    @property
    def is_needed(self) -> bool:
        return bool(self._trial or self._used)

    def quickest_seed(self) -> Callable[[int], Any]:
        """Stands for `seed` until the end of a batch."""
        return self._used[0].seed if len(self._used) == 1 and not self._trial else self.seed

    def seed(self, key: int) -> None:
        """Within `run`, before each sample."""
        if self._trial:
            self._trial -= 1
            self._find_used()
            for generator in self._watched:
                generator.seed(key)
                self._watched[generator] = generator.state()
        for generator in self._used:
            generator.seed(key)

    def run(self, work: Callable[[], T]) -> T:
        """Leaves the generators as they were; but in a worker, where nothing else draws."""
        before = {}
        if self._trial or torch.utils.data.get_worker_info() is None:
            before = {generator: generator.state() for generator in _ALL}
            self._watched = {each: before[each] for each in _ALL if each not in self._used}
        was_on_trial = self._trial > 0
        try:
            while True:
                try:
                    result = work()
                except Exception:
                    if not self._drew_unseeded():
                        raise
                else:
                    if not self._drew_unseeded():
                        return result
        finally:
            for generator, state in before.items():
                if was_on_trial or generator in self._used:
                    generator.restore(state)
            if was_on_trial:
                self._watched = {each: before[each] for each in self._watched}

    def _drew_unseeded(self) -> bool:
        return self._find_used() and not self._trial

    def _find_used(self) -> bool:
        found = [each for each, left in self._watched.items() if not each.same(each.state(), left)]
        for generator in found:
            del self._watched[generator]
        self._used += found
        return bool(found)
