"""Builds the column of a `Label` field, from the names that a source holds."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import chunking
from turboloader._fields.column import Column
from turboloader._fields.label import Label
from turboloader._sources.arrays.columns import column_in_memory
from turboloader._util.errors import listed


class Categories(NamedTuple):
    """The distinct values of a column, and the place of each sample's value among them."""

    values: Sequence[Any]
    codes: NDArray[np.int64]  # A sample that has no value has -1.
    classes: Sequence[Any] | None = None  # These are in order, if that is not the values' own.


def read_categories(name: str, column: Column, max_bytes: int) -> Categories:
    """Reads every sample's value."""
    if column.kind == "numbers" and column.shape not in (None, (), (1,)):
        raise ValueError(f"a label is one name or number, but {name!r} is {column.describe()}")
    options = _core.ReadOptions(max_bytes, chunking.cache_bytes(None, False, 1), read_ahead=0)
    field, places = _core.PlainField(column.values), dict[Any, int]()

    def code_of(index: int) -> int:
        try:
            value = field.load(index, options)
            value = value if column.make is None else column.make(int(value))
        except _core.BadSample:
            return -1
        value = value if column.finish is None else column.finish(value)
        if isinstance(value, np.ndarray | np.generic):
            value = value.item()
        value = value.decode(errors="replace") if isinstance(value, bytes) else value
        return places.setdefault(value.strip() if isinstance(value, str) else value, len(places))

    codes = np.fromiter(map(code_of, range(len(column.values))), np.int64)
    return Categories(list(places), codes)


def label_column(label: Label, categories: Categories) -> Column:
    """Names are compared as text, so that the class "7" is also the number 7 in a table."""
    classes = categories.classes if label.classes is None else label.classes
    if classes is None:
        names = (x for x in categories.values if x != "" and x == x)  # The last test drops NaN.
        classes = sorted({_as_text(name) if isinstance(name, str) else name for name in names})
        _refuse_alike(label.name, classes)
    numbers = {_as_text(name): number for number, name in enumerate(classes)}

    def number_of(name: str) -> int:
        return numbers.get(name, numbers.get(re.sub(r"^\+(?=\d)|(?<=\d)\.0$", "", name), -1))

    by_code = np.array([*(number_of(_as_text(x)) for x in categories.values), -1], np.int64)
    labels = by_code[categories.codes]
    bad = np.flatnonzero(labels < 0)
    codes, cause_of = np.unique(categories.codes[bad], return_inverse=True)
    known = listed(list(numbers), 5)
    causes = [
        f"its label {categories.values[code]!r} is not among the classes ({known})"
        if code >= 0 and label.classes is not None
        else "it has no label"
        for code in codes
    ]
    column = column_in_memory(labels).with_bad_samples(bad, causes, cause_of)
    return dataclasses.replace(column, classes=tuple(classes))


def _refuse_alike(field: str, classes: Sequence[Any]) -> None:
    """Raises ValueError if two names may be one class that was typed in two ways."""
    seen: dict[str, Any] = {}
    for name in classes:
        words = unicodedata.normalize("NFKC", str(name)).casefold().rstrip(".").split()
        if (other := seen.setdefault(" ".join(words), name)) != name:
            raise ValueError(
                f"{field!r} has the labels {other!r} and {name!r}, which look like one class; "
                f"spell them alike, or if they differ, list all with Label({field!r}, classes)"
            )


def _as_text(name: Any) -> str:
    text = str(int(name) if isinstance(name, float) and name.is_integer() else name)
    return unicodedata.normalize("NFC", text)  # macOS writes accents as characters of their own.
