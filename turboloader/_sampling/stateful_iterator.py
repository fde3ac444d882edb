"""Iterates over a user's sampler or dataset, which may keep a state of its own."""

import collections
import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from turboloader._sampling.state import IteratorState


def keeps_state(thing: object) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def check_own_rank(state: IteratorState, rank: int, owner: str) -> None:
    """Refuses the state that a sampler or a dataset had on another rank."""
    if (saver := state.note("rank", int, rank)) != rank:
        raise ValueError(
            f"this is rank {rank}, and the state holds that of {owner} on rank {saver}; save and "
            "load a state on each rank, or if it is the same on all, first "
            "`del state['notes']['rank']`"
        )


class StatefulIterator:
    """Saves and loads the state of an iterable or, as torchdata's samplers need, of its iterator.

    A state taken after the last item may mean the end of this epoch or the start of the next. So
    the end is recorded as a state from a little before it, which is loaded and then drained.
    """

    def __init__(self, iterable: Iterable[Any], saved: Any = None, tracks: bool = True) -> None:
        self._owner: Any = iterable if tracks and keeps_state(iterable) else None
        if self._owner is not None:
            self._load(saved)
        iterator = iter(iterable)
        # `islice` would call the iterator's `__iter__` again, which may be missing or start over.
        self.items: Iterator[Any] = map(next, itertools.repeat(iterator))
        if self._owner is None and tracks and keeps_state(iterator):
            self._owner = iterator
            self._load(saved)
        self.keeps_state = self._owner is not None
        if saved is not None and not self.keeps_state:
            raise ValueError(
                f"this state holds that of a sampler or dataset, but {type(iterable).__name__} "
                "has no load_state_dict"
            )

    def _load(self, saved: Any) -> None:
        if saved is not None:
            self._owner.load_state_dict(copy.deepcopy(saved))

    def state(self) -> Any:
        return copy.deepcopy(self._owner.state_dict()) if self.keeps_state else None

    def drain(self) -> None:
        collections.deque(self.items, maxlen=0)
