"""Recognises the tables of other libraries, without importing any of them."""

import sys
from typing import Any

_CLASSES = {
    "pyarrow": ["Table", "RecordBatch"],
    "pandas": ["DataFrame"],
    "polars": ["DataFrame", "LazyFrame"],
    "datasets": ["Dataset", "DatasetDict"],
}


def is_instance(value: object, package: str, name: str) -> bool:
    """A script's own module may have the package's name, as `datasets` often does."""
    kind = getattr(sys.modules.get(package), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def is_hugging_face(value: object) -> bool:
    return type(value).__module__ == "datasets.arrow_dataset" and type(value).__name__ == "Dataset"


def is_frame(value: object) -> bool:
    """Returns whether this is a table that torch's `DataLoader` could not take."""
    return any(
        is_instance(value, package, name)
        for package, names in _CLASSES.items()
        for name in names
        if name != "Dataset"
    )


def is_table(value: object) -> bool:
    return is_frame(value) or is_hugging_face(value)


def is_unformatted(dataset: Any) -> bool:
    """Returns whether a Hugging Face dataset gives all its columns, as they are stored."""
    form = dataset.format
    return form["type"] is None and set(form["columns"]) == set(dataset.column_names)
