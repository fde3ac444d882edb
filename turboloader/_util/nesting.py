"""Goes through the containers that samples and batches are made of."""

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` throughout nested tuples, lists and mappings."""
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return same_sequence(value, [map_leaves(function, item) for item in value])
    return function(value)


def same_sequence(like: tuple[Any, ...] | list[Any], items: list[Any]) -> Any:
    kind: Any = type(like)
    return kind(*items) if hasattr(like, "_fields") else kind(items)


def moves_itself(value: Any) -> bool:
    return callable(getattr(value, "to", None)) and not isinstance(value, type)


def map_within(function: Callable[[Any], Any], value: Any) -> Any:
    """As `map_leaves`, but containers keep their types, and data classes count among them.

    One that has a `to` method is a leaf, unless it is a mere dict: it may know better, as a
    PackedSequence does.
    """
    if moves_itself(value) and not isinstance(value, dict | UserDict):
        return function(value)
    if isinstance(value, Mapping):
        return _refilled(value, {key: map_within(function, item) for key, item in value.items()})
    if isinstance(value, tuple | list):
        if set(map(type, value)) <= {str, bytes}:
            return value
        return _refilled(value, {n: map_within(function, item) for n, item in enumerate(value)})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for name in (field.name for field in dataclasses.fields(value)):
            if hasattr(value, name):
                object.__setattr__(twin, name, map_within(function, getattr(value, name)))
        return twin
    return function(value)


def _refilled(container: Any, items: dict[Any, Any]) -> Any:
    """A plain dict or tuple, if the container can neither be changed nor built from its items."""
    if isinstance(container, MutableMapping | list):
        twin = copy.copy(container)
        for key, item in items.items():
            twin[key] = item
        return twin
    is_mapping = isinstance(container, Mapping)
    try:
        return type(container)(items) if is_mapping else same_sequence(container, [*items.values()])
    except TypeError:
        return items if is_mapping else tuple(items.values())
