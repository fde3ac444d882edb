"""Seeds the global generators of torch, NumPy and Python for other people's code."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

T = TypeVar("T")

_TRIAL_SAMPLES = 32


class _Generator(NamedTuple):
    seed: Callable[[int], Any]
    state: Callable[[], Any]
    restore: Callable[[Any], Any]
    same: Callable[[Any, Any], bool]


def _same_in_numpy(a: dict[str, Any], b: dict[str, Any]) -> bool:
    if "key" not in a["state"] or "key" not in b["state"]:  # It is no Mersenne twister.
        return False
    ours, theirs = (
        (x["state"]["pos"], x["has_gauss"], x["state"]["key"].tobytes()) for x in (a, b)
    )
    return ours == theirs


_TORCH = torch.default_generator
_ALL = (
    # torch takes the low half of the key, and NumPy, whose twister is the same, the high half.
    _Generator(
        lambda key: _TORCH.manual_seed(key), _TORCH.get_state, _TORCH.set_state, torch.equal
    ),
    _Generator(
        lambda key: np.random.seed(key >> 32),
        lambda: np.random.get_state(legacy=False),
        np.random.set_state,
        _same_in_numpy,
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
        """Leaves the generators as they were."""
        before = {generator: generator.state() for generator in _ALL}
        self._watched = {each: state for each, state in before.items() if each not in self._used}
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
            for generator in _ALL if was_on_trial else self._used:
                generator.restore(before[generator])

    def _drew_unseeded(self) -> bool:
        return self._find_used() and not self._trial

    def _find_used(self) -> bool:
        found = [each for each, left in self._watched.items() if not each.same(each.state(), left)]
        for generator in found:
            del self._watched[generator]
        self._used += found
        return bool(found)
