"""What `state_dict()` holds. Users store it, so every later release must read each version.

Version 1:
    seed, epoch
    order      "sequential", "shuffle", "chunks", "sampler" or "stream"
    dataset    Its `size`, a `digest` of where some samples live, and one of its `chunks`
    finished   Whether the epoch's last batch was delivered
    stages     A [world size, positions delivered to each rank] for each world size of the epoch
    notes      What a sampler or an iterable dataset needs besides; and, only where they apply:
        order_seed  The seed of the order, if it is not `seed`
        in_blocks   True if each rank takes a block of neighbouring positions for its batch
        repeat      A number that gives fresh draws to an epoch that the sampler has had before
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from turboloader._sampling.rank_shard import Stage

VERSION = 1
_ORDERS = {
    "sequential": "shuffle=False",
    "shuffle": "shuffle=True",
    "chunks": "shuffle='chunks'",
    "sampler": "a sampler",
    "stream": "an iterable data set",
}


@dataclasses.dataclass(frozen=True)
class IteratorState:
    """Where a pass stands."""

    epoch: int
    finished: bool = False
    stages: tuple[Stage, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def delivered(self) -> int:
        """By all ranks."""
        return sum(stage.world_size * stage.each for stage in self.stages)

    def continued_on(self, world_size: int) -> "IteratorState":
        """With a last stage that has this world size."""
        stages = tuple(stage for stage in self.stages if stage.each)
        if not stages or stages[-1].world_size != world_size:
            stages += (Stage(world_size, 0),)
        return dataclasses.replace(self, stages=stages)

    def with_notes(self, **notes: Any) -> "IteratorState":
        return dataclasses.replace(self, notes={**self.notes, **notes})

    def note(self, name: str, kind: Any, default: Any = None) -> Any:
        return _item(self.notes, name, kind) if name in self.notes else default


class DatasetFingerprint(NamedTuple):
    """What a bookmark is in."""

    order: str
    size: int | None
    digest: str | None
    chunks: str | None


def write(subject: DatasetFingerprint, seed: int, bookmark: IteratorState) -> dict[str, Any]:
    return {
        "version": VERSION,
        "seed": seed,
        "epoch": bookmark.epoch,
        "order": subject.order,
        "dataset": {"size": subject.size, "digest": subject.digest, "chunks": subject.chunks},
        "finished": bookmark.finished,
        "stages": [list(stage) for stage in bookmark.stages if stage.each],
        "notes": copy.deepcopy(dict(bookmark.notes)),
    }


def damaged(cause: str) -> ValueError:
    return ValueError(f"this state is damaged, or is not from Loader.state_dict(): {cause}")


def _item(mapping: Mapping[str, Any], name: str, kind: Any, within: range | None = None) -> Any:
    if name not in mapping:
        raise damaged(f"it lacks {name!r}")
    value = mapping[name]
    if not (type(value) is int if kind is int else isinstance(value, kind)) or (
        within is not None and value not in within
    ):
        raise damaged(f"its {name!r} is {value!r:.80}")
    return value


def _stage(pair: Any) -> Stage:
    is_pair = isinstance(pair, list | tuple) and [type(each) for each in pair] == [int, int]
    if not (is_pair and 0 < pair[0] <= 2**20 and 0 <= pair[1] < 2**63):
        raise damaged(f"one of its stages is {pair!r:.80}")
    return Stage(*pair)


def _check_subject(state: Mapping[str, Any], own: DatasetFingerprint) -> None:
    dataset = _item(state, "dataset", Mapping)
    size, digest = _item(dataset, "size", int | None), _item(dataset, "digest", str | None)
    if (order := _item(state, "order", str)) not in _ORDERS:
        raise damaged(f"its 'order' is {order!r:.80}")
    if size != own.size:
        raise ValueError(
            f"this state is from another data set: that had {size} samples, and this has {own.size}"
        )
    if digest not in (None, own.digest):
        raise ValueError(
            "this state is from another data set of the same size, with other files, another split "
            "or another class; if it was only renamed, set state['dataset']['digest'] to None"
        )
    if order != own.order:
        raise ValueError(
            f"this state is from a loader with {_ORDERS[order]}, and this one has "
            f"{_ORDERS[own.order]}, so the rest of the epoch cannot be told"
        )
    if _item(dataset, "chunks", str | None) != own.chunks:
        raise ValueError("this state is from data in other chunks, as other fields may have")


def read(state: Any, subject: DatasetFingerprint) -> tuple[int, IteratorState]:
    """Gives the seed too."""
    if not isinstance(state, Mapping):
        raise TypeError(f"expected the dict that state_dict() gave, not {type(state).__name__}")
    if (version := _item(state, "version", int, range(1, 2**63))) > VERSION:
        raise ValueError(
            f"this state has version {version}, and this turboloader reads up to {VERSION}; upgrade"
        )
    _check_subject(state, subject)
    bookmark = IteratorState(
        _item(state, "epoch", int, range(-(2**63), 2**63)),
        _item(state, "finished", bool),
        tuple(map(_stage, _item(state, "stages", list | tuple))),
        copy.deepcopy(dict(_item(state, "notes", Mapping))),
    )
    if subject.order not in ("sampler", "stream") and subject.size is not None:
        padding = bookmark.stages[-1].world_size - 1 if bookmark.stages else 0
        if bookmark.epoch < 0:
            raise damaged(f"its 'epoch' is {bookmark.epoch}")
        if bookmark.delivered > subject.size + padding:
            raise damaged(f"it is at sample {bookmark.delivered} of {subject.size}")
    return _item(state, "seed", int, range(-(2**63), 2**64)), bookmark
