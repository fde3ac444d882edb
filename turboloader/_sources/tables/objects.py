"""Takes the tables of other libraries: pyarrow, pandas, polars and Hugging Face's `datasets`."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turboloader._sources.tables import kinds
from turboloader._sources.tables.stored import InMemory


def in_memory(data: Any) -> tuple[InMemory, NDArray[np.int64] | None]:
    """Returns the stored table, and the rows of it that the object has selected."""
    if kinds.is_instance(data, "datasets", "DatasetDict"):
        raise TypeError(
            f"this dataset has the splits {', '.join(data)}; pass one, as data['train']"
        )
    if kinds.is_hugging_face(data):
        return _of_hugging_face(data)
    if kinds.is_instance(data, "pandas", "DataFrame"):
        columns = [_of_pandas(name, column) for name, column in data.items()]
        return InMemory(pa.table(columns, names=list(map(str, data.columns)))), None
    return InMemory(pa.table(data)), None


def _of_pandas(name: Any, column: Any) -> Any:
    if column.dtype == object:
        column = column.map(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x)
    try:
        return pa.array(column)
    except pa.ArrowException as error:
        raise TypeError(
            f"the column {name!r} has no single type; drop or convert it: {error}"
        ) from None


def _of_hugging_face(dataset: Any) -> tuple[InMemory, NDArray[np.int64] | None]:
    if not kinds.is_unformatted(dataset):
        raise ValueError(
            "this dataset has a transform or a format set, which only Python can apply; give it to "
            "Loader as it is, or remove that with dataset.with_format(None)"
        )
    # `select`, `filter`, `shuffle` and splits only list rows, and nothing public gives that list.
    rows = None if dataset._indices is None else np.asarray(dataset._indices.column(0), np.int64)
    return InMemory(dataset.data, dataset.features.arrow_schema), rows
