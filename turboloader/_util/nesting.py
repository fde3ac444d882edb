"""Walks the nested containers that samples and batches are made of."""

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
    """Returns the items in a sequence of the same type as `like`, which may be a named tuple."""
    kind: Any = type(like)
    return kind(*items) if hasattr(like, "_fields") else kind(items)


def moves_itself(value: Any) -> bool:
    """Returns whether the value has a `to` method, as a tensor does."""
    return callable(getattr(value, "to", None)) and not isinstance(value, type)


def map_within(function: Callable[[Any], Any], value: Any) -> Any:
    """Applies `function` as `map_leaves` does, but keeps container types and enters data classes.

    A container with a `to` method counts as a leaf, unless it is a dict. It may know better how to
    move its parts, as a PackedSequence does.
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
        duplicate = copy.copy(value)
        for name in (field.name for field in dataclasses.fields(value)):
            if hasattr(value, name):
                object.__setattr__(duplicate, name, map_within(function, getattr(value, name)))
        return duplicate
    return function(value)


def _refilled(container: Any, items: dict[Any, Any]) -> Any:
    """Returns a container of the same type with new items, or failing that a dict or a tuple."""
    if isinstance(container, MutableMapping | list):
        duplicate = copy.copy(container)
        for key, item in items.items():
            duplicate[key] = item
        return duplicate
    is_mapping = isinstance(container, Mapping)
    try:
        return type(container)(items) if is_mapping else same_sequence(container, [*items.values()])
    except TypeError:
        return items if is_mapping else tuple(items.values())
