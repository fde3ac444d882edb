"""Applies the CF conventions for packed values, missing values and types, as xarray does."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_PACKING, _MARKS = ("scale_factor", "add_offset"), ("_FillValue", "missing_value")
ATTRIBUTES = (*_PACKING, *_MARKS, "_Unsigned", "dtype", "_Encoding", "units", "calendar")

_SYNONYMS = {
    **dict.fromkeys(["kelvin", "degk"], "K"),
    **dict.fromkeys(["celsius", "degree_celsius", "degrees_celsius", "deg_c"], "degC"),
    **dict.fromkeys(["gregorian", "proleptic_gregorian"], "standard"),  # They agree since 1582.
    "365_day": "noleap",
    "366_day": "all_leap",
}


class Unpacking(NamedTuple):
    """Says how stored values become results: `missing` turns to NaN, and the rest are scaled."""

    dtype: str
    scale: float | None
    offset: float | None
    missing: list[float]


def _numbers(value: Any) -> list[Any]:
    array = np.asarray(value).ravel()
    return list(array) if array.dtype.kind in "iuf" else []


def text(attributes: Mapping[str, Any], name: str) -> str | None:
    """Returns the value of an attribute if it holds exactly one string, and otherwise None."""
    [value, *others] = np.ravel(attributes.get(name, ())).tolist() or [None]
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value.strip() if isinstance(value, str) and not others else None


def units(attributes: Mapping[str, Any]) -> str:
    """Returns the units in one spelling, so that "m s**-1" equals "m s-1"."""
    plain = re.sub(r"\*\*|\^|[ T]0?0:00(:00(\.0+)?)?$", "", text(attributes, "units") or "")
    return _SYNONYMS.get(plain.lower(), plain)


def calendar(attributes: Mapping[str, Any]) -> str:
    name = (text(attributes, "calendar") or "").lower()
    return _SYNONYMS.get(name, name)


def stored_type(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> np.dtype[Any]:
    """Returns the type that the attributes mark, for booleans and unsigned integers.

    NetCDF has no booleans, and its version 3 had no unsigned types.
    """
    if dtype == np.int8 and text(attributes, "dtype") == "bool":
        return np.dtype(bool)
    if dtype.kind == "i" and text(attributes, "_Unsigned") == "true":
        return np.dtype(dtype.str.replace("i", "u"))
    return dtype


def unpacking(
    dtype: np.dtype[Any], attributes: Mapping[str, Any], wanted: np.dtype[Any] | None
) -> Unpacking | None:
    """Returns how to unpack the values, or None if they need no unpacking.

    `wanted` is the type that the values are going to be cast to.
    """
    if dtype.kind not in "iuf":
        return None
    scale, offset = (next(iter(_numbers(attributes.get(name))), None) for name in _PACKING)
    marks = [x for name in _MARKS for x in _numbers(attributes.get(name)) if x == x]
    with np.errstate(all="ignore"):
        missing = [float(x.astype(dtype) if _must_cast(x, dtype) else x) for x in marks]
    if scale is None and offset is None:
        result = dtype if dtype.kind == "f" or wanted is None else wanted
        has_nan = missing and result.kind == "f"
        return Unpacking(result.name, None, None, missing) if has_nan else None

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
    """Returns whether a missing-value mark may have more digits or another sign than the values."""
    return dtype.kind == "f" or (dtype.kind == "u" and mark.dtype.kind == "i")
