"""Describes the sparse matrices that AnnData keeps as groups, so that they read as dense rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from turboloader._sources.arrays.stored import AsSparseRows, StoredArray, Unfit, Unreadable

_PARTS = ("data", "indices", "indptr")


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def encoding_of(attributes: Mapping[str, Any]) -> str | None:
    """Returns "csr" or "csc" for such a group. Old files have other names for the attributes."""
    name = _text(attributes.get("encoding-type", attributes.get("h5sparse_format", "")))
    return name[:3] if name in ("csr_matrix", "csc_matrix", "csr", "csc") else None


def describe(
    attributes: Mapping[str, Any], part: Callable[[str], StoredArray | None]
) -> StoredArray:
    if encoding_of(attributes) == "csc":
        raise Unfit("is sparse by columns; write it again after X = X.tocsr()")
    shape = np.asarray(attributes.get("shape", attributes.get("h5sparse_shape", ())))
    values, columns, starts = map(part, _PARTS)
    if not (
        values
        and columns
        and starts
        and shape.shape == (2,)
        and shape.dtype.kind in "iu"
        and shape.min() >= 0
        and starts.shape == (shape[0] + 1,)
        and len(values.shape) == 1
        and columns.shape == values.shape
        and values.result_type.kind in "biuf"
        and {columns.result_type.kind, starts.result_type.kind} <= set("iu")
    ):
        raise Unreadable(f"is a sparse matrix whose shape, {', '.join(_PARTS)} do not fit together")
    return StoredArray(
        f"{values.identity} as rows",
        tuple(shape.tolist()),
        values.result_type,
        AsSparseRows(values, columns, starts),
        codec="+".join(filter(None, ["csr", values.codec])),
    )
