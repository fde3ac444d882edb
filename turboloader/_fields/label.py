"""The kind of field that numbers the classes which a column names."""

import collections
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from turboloader._fields.array import Array
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader


@dataclass(frozen=True)
class Label(BaseField):
    """A field of class names, which come as int64 numbers.

    Args:
        name: The source's name for the field.
        classes: The names of the classes, in the order of their numbers. A sample with another name
            is bad. None takes all the names in the dataset, in sorted order.

    Example:
        ```python
        from turboloader import Arrays, Label, Loader

        data = Arrays(species=["dog", "cat", "dog"])
        assert next(iter(Loader(data, 3, fields=Label("species")))).tolist() == [1, 0, 1]
        ```
    """

    name: str
    classes: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        self._check_name()
        if self.classes is not None:
            object.__setattr__(self, "classes", checked_classes(self.classes))

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        column = columns(self)
        return Array(self.name)._reader(lambda _: column)

    def _batch_key(self) -> object:
        return Label


def checked_classes(given: Any) -> tuple[Any, ...]:
    """Returns the user's list of class names, which must have an order and no repeats."""
    if isinstance(given, str | bytes | set | frozenset | dict) or not isinstance(given, Iterable):
        raise TypeError(f"classes is a list of names in their order, not a {type(given).__name__}")
    classes = tuple(given.tolist() if hasattr(given, "tolist") else given)
    for name, count in collections.Counter(map(str, classes)).most_common(1):
        if count > 1:
            raise ValueError(f"classes names {name!r} more than once")
    return classes
