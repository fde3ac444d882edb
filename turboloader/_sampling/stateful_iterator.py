"""Goes through a user's iterable, which may keep a state of its own."""

import collections
import copy
from collections.abc import Iterable, Iterator
from typing import Any

from turboloader._sampling.state import IteratorState


def keeps_state(thing: object) -> bool:
    return hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict")


def check_own_rank(bookmark: IteratorState, rank: int, keeper: str) -> None:
    """Refuses the state that a sampler or a dataset had on another rank."""
    if (saver := bookmark.note("rank", int, rank)) != rank:
        raise ValueError(
            f"this is rank {rank}, and the state holds that of {keeper} on rank {saver}; save and "
            "load a state on each rank, or if it is the same on all, first "
            "`del state['notes']['rank']`"
        )


class StatefulIterator:
    """The state is the iterable's or, as with torchdata's samplers, its iterator's.

    A state taken after the last item may mean either the end of this pass or the start of the next.
    So the end is recorded as a state from a little before it, which is loaded and then drained.
    """

    def __init__(self, iterable: Iterable[Any], saved: Any = None) -> None:
        self._keeper: Any = iterable if keeps_state(iterable) else None
        if self._keeper is not None:
            self._load(saved)
        self.items: Iterator[Any] = iter(iterable)
        if self._keeper is None and keeps_state(self.items):
            self._keeper = self.items
            self._load(saved)
        self.keeps_state = self._keeper is not None
        if saved is not None and not self.keeps_state:
            raise ValueError(
                f"this state holds that of a sampler or data set, but {type(iterable).__name__} "
                "has no load_state_dict"
            )

    def _load(self, saved: Any) -> None:
        if saved is not None:
            self._keeper.load_state_dict(copy.deepcopy(saved))

    def state(self) -> Any:
        return copy.deepcopy(self._keeper.state_dict()) if self.keeps_state else None

    def drain(self) -> None:
        collections.deque(self.items, maxlen=0)
