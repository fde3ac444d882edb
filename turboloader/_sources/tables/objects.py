"""Takes the tables of other libraries: pyarrow, pandas, polars and Hugging Face's `datasets`."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turboloader._sources.tables import kinds
from turboloader._sources.tables.stored import InMemory, StoredTable


def in_memory(
    data: Any, wanted: Sequence[str] | None
) -> tuple[StoredTable, NDArray[np.int64] | None]:
    """Returns the stored table, and the rows of it that the object has selected."""
    if kinds.is_instance(data, "polars", "LazyFrame"):
        raise TypeError("a LazyFrame has no rows yet; pass frame.collect(), or its files")
    if kinds.is_instance(data, "datasets", "DatasetDict"):
        raise TypeError(
            f"this dataset has the splits {', '.join(data)}; pass one, as data['train']"
        )
    if kinds.is_hugging_face(data):
        return _of_hugging_face(data)
    if kinds.is_instance(data, "pandas", "DataFrame"):
        return InMemory(_of_pandas(data, wanted)), None
    return InMemory(pa.table(data)), None


def _of_pandas(frame: Any, wanted: Sequence[str] | None) -> Any:
    """A column that Arrow cannot hold is left out, unless it is wanted."""
    names, arrays = [], []
    for name, column in frame.items():
        if column.dtype == object:
            column = column.map(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x)
        try:
            arrays.append(pa.array(column))
            names.append(str(name))
        except pa.ArrowException as error:
            if wanted is None or str(name) in wanted:
                cause = f"the column {name!r} fits no type of Arrow's; drop or convert it: {error}"
                raise TypeError(cause) from None
    return pa.table(arrays, names=names)


def _of_hugging_face(dataset: Any) -> tuple[InMemory, NDArray[np.int64] | None]:
    if not kinds.is_unformatted(dataset):
        raise ValueError(
            "this dataset has a transform or a format set, which only Python can apply; give it to "
            "Loader as it is, or remove that with dataset.with_format(None)"
        )
    # `select`, `filter`, `shuffle` and splits only list rows, and nothing public gives that list.
    rows = None if dataset._indices is None else np.asarray(dataset._indices.column(0), np.int64)
    return InMemory(dataset.data, dataset.features.arrow_schema), rows
