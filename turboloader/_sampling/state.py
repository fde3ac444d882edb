"""Writes and reads `state_dict()`. Users store it, so every release must read all earlier versions.

Version 1 has these keys:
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
    "stream": "an iterable dataset",
}


@dataclasses.dataclass(frozen=True)
class IteratorState:
    """Says where an iterator stands in its epoch."""

    epoch: int
    finished: bool = False
    stages: tuple[Stage, ...] = ()
    notes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def delivered(self) -> int:
        """The number of positions that were delivered to all ranks together."""
        return sum(stage.world_size * stage.each for stage in self.stages)

    def continued_on(self, world_size: int) -> "IteratorState":
        """Returns this state with a last stage that has the given world size."""
        stages = tuple(stage for stage in self.stages if stage.each)
        if not stages or stages[-1].world_size != world_size:
            stages += (Stage(world_size, 0),)
        return dataclasses.replace(self, stages=stages)

    def with_notes(self, **notes: Any) -> "IteratorState":
        return dataclasses.replace(self, notes={**self.notes, **notes})

    def note(self, name: str, kind: Any, default: Any = None) -> Any:
        return _item(self.notes, name, kind) if name in self.notes else default


class DatasetFingerprint(NamedTuple):
    """Identifies the dataset and the kind of order that a state belongs to."""

    order: str
    size: int | None
    digest: str | None
    chunks: str | None


def write_state(fingerprint: DatasetFingerprint, seed: int, state: IteratorState) -> dict[str, Any]:
    return {
        "version": VERSION,
        "seed": seed,
        "epoch": state.epoch,
        "order": fingerprint.order,
        "dataset": {
            "size": fingerprint.size,
            "digest": fingerprint.digest,
            "chunks": fingerprint.chunks,
        },
        "finished": state.finished,
        "stages": [list(stage) for stage in state.stages if stage.each],
        "notes": copy.deepcopy(dict(state.notes)),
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


def _check_fingerprint(saved: Mapping[str, Any], own: DatasetFingerprint) -> None:
    dataset = _item(saved, "dataset", Mapping)
    size, digest = _item(dataset, "size", int | None), _item(dataset, "digest", str | None)
    if (order := _item(saved, "order", str)) not in _ORDERS:
        raise damaged(f"its 'order' is {order!r:.80}")
    if size != own.size:
        raise ValueError(
            f"this state is from another dataset: that had {size} samples, and this has {own.size}"
        )
    if digest not in (None, own.digest):
        raise ValueError(
            "this state is from another dataset of the same size, with other files, another split "
            "or another class; if it was only renamed, set state['dataset']['digest'] to None"
        )
    if order != own.order:
        raise ValueError(
            f"this state is from a loader with {_ORDERS[order]}, and this one has "
            f"{_ORDERS[own.order]}, so the rest of the epoch cannot be told"
        )
    if _item(dataset, "chunks", str | None) != own.chunks:
        raise ValueError("this state is from data in other chunks; use the fields that it had")


def read_state(saved: Any, fingerprint: DatasetFingerprint) -> tuple[int, IteratorState]:
    """Checks a saved state, and returns its seed and its position."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"expected the dict that state_dict() gave, not {type(saved).__name__}")
    if (version := _item(saved, "version", int, range(1, 2**63))) > VERSION:
        raise ValueError(
            f"this state has version {version}, and this turboloader reads up to {VERSION}; upgrade"
        )
    _check_fingerprint(saved, fingerprint)
    state = IteratorState(
        _item(saved, "epoch", int, range(-(2**63), 2**63)),
        _item(saved, "finished", bool),
        tuple(map(_stage, _item(saved, "stages", list | tuple))),
        copy.deepcopy(dict(_item(saved, "notes", Mapping))),
    )
    if fingerprint.order not in ("sampler", "stream") and fingerprint.size is not None:
        padding = state.stages[-1].world_size - 1 if state.stages else 0
        if state.epoch < 0:
            raise damaged(f"its 'epoch' is {state.epoch}")
        if state.delivered > fingerprint.size + padding:
            raise damaged(f"it is at sample {state.delivered} of {fingerprint.size}")
    return _item(saved, "seed", int, range(-(2**63), 2**64)), state
