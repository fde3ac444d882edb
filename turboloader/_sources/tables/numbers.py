"""Reads the numbers in columns of text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_INTEGER = r"[-+]?[0-9]{1,18}"
_FLOAT = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)"
_DECIMAL_COMMA = r"[-+]?[0-9]+(,[0-9]+)?(e[-+]?[0-9]+)?"
_MISSING = r"|na|n/a|nan|null|none|#n/a|#div/0!|#value!|#num!|#ref!|#name\?"
# Each is what may separate thousands, and the decimal mark that goes with it.
_NOTATIONS = ((",", "."), (".", ","), (" \xa0\u202f'", "."), (" \xa0\u202f'", ","))
# These are names, such as "007" or a long serial number, which a number would not keep whole.
_IDENTIFIER = r"0[0-9]+|[0-9]{19,}"


def _matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, f"^({pattern})$", ignore_case=True)


def _all_match(text: Any, pattern: str) -> bool:
    # Most columns that do not match show it at once.
    return all(pc.all(_matches(part, pattern), min_count=0).as_py() for part in (text[:64], text))


def _any_match(text: Any, pattern: str) -> bool:
    return bool(pc.any(_matches(text, pattern)).as_py())


def _cast(text: Any, kind: Any) -> Any:
    return pc.utf8_ltrim(text, "+").cast(kind)


def typed(text: Any, may_have_decimal_commas: bool) -> Any:
    """Returns the column as numbers or booleans if all its cells are those, or else as it is."""
    filled = pc.if_else(_matches(text, _MISSING), None, text)
    if filled.null_count == len(text) or _any_match(filled, _IDENTIFIER):
        return text
    if _all_match(filled, _INTEGER):
        return _cast(filled, pa.int64())
    if _all_match(filled, _FLOAT):
        return _cast(filled, pa.float64())
    if _all_match(filled, "true|false"):
        return pc.equal(pc.utf8_lower(filled), "true")
    for separators, mark in _NOTATIONS:
        grouped, fraction = f"[-+]?[0-9]{{1,3}}([{separators}][0-9]{{3}})+", f"[{mark}][0-9]+"
        # It takes a cell with both marks to show which is which.
        if _all_match(filled, f"({grouped}|{_INTEGER})({fraction})?") and _any_match(
            filled, grouped + fraction
        ):
            digits = pc.replace_substring_regex(filled, f"[{separators}]", "")
            return _cast(pc.replace_substring(digits, mark, "."), pa.float64())
    # A comma that always has three digits after it may as well separate thousands.
    if (
        may_have_decimal_commas
        and _all_match(filled, _DECIMAL_COMMA)
        and not _all_match(filled, r"[-+]?([0-9]+|[1-9][0-9]{0,2},[0-9]{3})")
    ):
        return _cast(pc.replace_substring(filled, ",", "."), pa.float64())
    return text


def first_stray(text: Any) -> int | None:
    """Returns the first row without a number, in a column where four cells in five have one."""
    is_number = np.asarray(_matches(text, _FLOAT))
    is_stray = ~(is_number | np.asarray(_matches(text, _MISSING)))
    if 0 < 4 * is_stray.sum() <= is_number.sum() and not _any_match(text, _IDENTIFIER):
        return int(is_stray.argmax())
    return None


def parsed(text: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Returns the numbers in text, and the rows that hold none. A missing float is NaN."""
    is_float = dtype.kind in "fc"
    text = text.fill_null("")
    is_number = _matches(text, _FLOAT if is_float else _INTEGER)
    is_good = pc.or_(is_number, _matches(text, _MISSING)) if is_float else is_number
    cleaned = pc.if_else(is_number, text, "nan" if is_float else "0")
    numbers = _cast(cleaned, pa.float64() if is_float else pa.int64()).to_numpy()
    return numbers, np.flatnonzero(pc.invert(is_good))
