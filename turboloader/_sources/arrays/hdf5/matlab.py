"""What MATLAB's version 7.3 files mean by their HDF5 datasets."""

from typing import Any

import numpy as np

from turboloader._sources.arrays.stored import InMemory, StoredArray, Unfit

_TYPES = {"double": "float64", "single": "float32", "logical": "uint8", "char": "uint16"}
_TYPES |= {name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")}


def empty_array(dataset: Any) -> StoredArray:
    """MATLAB stores an empty array as its shape. Ours has its axes reversed, as the others do."""
    kind = np.asarray(dataset.attrs.get("MATLAB_class", "double"), str).item()
    shape = tuple(np.ravel(dataset[()])[::-1].tolist()) if dataset.size <= 32 else ()
    if kind not in _TYPES or 0 not in shape:
        raise Unfit(f"is an empty MATLAB {kind}")
    values = np.empty(shape, _TYPES[kind])
    return StoredArray("<empty>", shape, values.dtype, InMemory(values), is_transposed=True)
