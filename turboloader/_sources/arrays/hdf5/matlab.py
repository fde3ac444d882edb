"""Interprets the HDF5 datasets in MATLAB's version 7.3 files."""

from typing import Any

import numpy as np

from turboloader._sources.arrays.stored import InMemory, StoredArray, Unfit

_TYPES = {"double": "float64", "single": "float32", "logical": "uint8", "char": "uint16"}
_TYPES |= {name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}


def empty_array(dataset: Any) -> StoredArray:
    """Describes an empty array, which MATLAB stores as its shape. Its axes come reversed."""
    kind = np.asarray(dataset.attrs.get("MATLAB_class", "double"), str).item()
    shape = tuple(np.ravel(dataset[()])[::-1].tolist()) if dataset.size <= 32 else ()
    if kind not in _TYPES or 0 not in shape:
        raise Unfit(f"is an empty MATLAB {kind}")
    values = np.empty(shape, _TYPES[kind])
    return StoredArray("<empty>", shape, values.dtype, InMemory(values), is_transposed=True)
