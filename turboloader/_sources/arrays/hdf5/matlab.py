"""Interprets the HDF5 datasets in MATLAB's version 7.3 files."""

from collections.abc import Callable
from typing import Any

import numpy as np

from turboloader._fields.base import Geometry
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields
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


def check_upright_alike(fields: Fields, column_of: Callable[[Field], Column]) -> None:
    """MATLAB's images are turned upright, so a plain field of their size would not line up."""
    stored = [field for field in fields.declared if field.name is not None]
    images = (column_of(x) for x in stored if x._geometry is not Geometry.IGNORES)
    sizes = [column.shape[-2:] for column in images if column.is_transposed and column.shape]
    for field in (x for x in stored if sizes and x._geometry is Geometry.IGNORES):
        if (column := column_of(field)).is_transposed and (column.shape or ())[-2:] in sizes:
            raise ValueError(
                f"MATLAB's images come upright, and {field.name!r} would come transposed beside "
                f"them; make it a Mask or an Image, or pass Array({field.name!r}, unpack=False)"
            )
