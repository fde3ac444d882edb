"""The CF conventions for packed and missing values, as xarray reads them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


class Unpacking(NamedTuple):
    dtype: str
    scale: float | None
    offset: float | None
    missing: list[float]


def _numbers(value: Any) -> list[Any]:
    array = np.asarray(value).ravel()
    return list(array) if array.dtype.kind in "iuf" else []


def stored_type(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> np.dtype[Any]:
    """NetCDF-3 had no unsigned types, and marks them with an attribute."""
    if dtype.kind == "i" and np.ravel(attributes.get("_Unsigned", "")).tolist() in (
        ["true"],
        [b"true"],
    ):
        return np.dtype(dtype.str.replace("i", "u"))
    return dtype


def unpacking(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> Unpacking | None:
    if dtype.kind not in "iuf":
        return None
    scale, offset = (next(iter(_numbers(attributes.get(name))), None) for name in ATTRIBUTES[:2])
    marks = [x for name in ATTRIBUTES[2:4] for x in _numbers(attributes.get(name)) if x == x]
    with np.errstate(all="ignore"):
        missing = [float(x.astype(dtype) if _must_cast(x, dtype) else x) for x in marks]
    if scale is None and offset is None:
        return Unpacking(dtype.name, None, None, missing) if missing and dtype.kind == "f" else None

    is_single = isinstance(scale, np.float32)
    if offset is not None:  # float32 would lose the digits of a wide integer to the offset.
        is_wide = dtype.kind != "f" and dtype.itemsize == 4
        is_single = is_single and isinstance(offset, np.float32) and not is_wide
    return Unpacking(
        "float32" if is_single else "float64",
        None if scale is None else float(scale),
        None if offset is None else float(offset),
        missing,
    )


def _must_cast(mark: Any, dtype: np.dtype[Any]) -> bool:
    """A mark may be given with more digits than the values have, or with their former sign."""
    return dtype.kind == "f" or (dtype.kind == "u" and mark.dtype.kind == "i")
