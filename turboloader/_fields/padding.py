"""Fills samples of different shapes up to one shape, for the fields that take `pad`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader._util import tensors


def check_pad(pad: object, may_be_edge: bool = False) -> None:
    if (
        pad is not None
        and not (may_be_edge and isinstance(pad, str))
        and not isinstance(pad, int | float | complex | np.number)
    ):
        raise TypeError(f"pad is the number to fill with, such as 0, not {pad!r}")


def pad_as(given: Any, dtype: np.dtype[Any] | None, name: str) -> NDArray[Any]:
    """Returns a field's pad in the type of its values, if that is known."""
    pad = np.asarray(given)
    if dtype is None:
        return pad
    with np.errstate(all="ignore"):
        cast = (pad if dtype.kind == "c" else pad.real).astype(dtype)
    if dtype.kind in "biu" and cast != pad:
        raise ValueError(f"pad={given} does not fit {name!r}, which is {dtype}")
    return cast


def padded(samples: Sequence[Any], pad: Any) -> Any:
    """Returns one array in which each sample is filled up to the longest on every axis.

    Samples that differ in rank stay a list, which collation then refuses by name.
    """
    arrays = [_to_array(sample, pad) for sample in samples]
    filled = [array for array in arrays if array.size] or arrays
    if not arrays or len({array.ndim for array in filled}) > 1:
        return arrays
    rank = filled[0].ndim
    longest = np.max([array.shape for array in arrays if array.ndim == rank], axis=0).astype(int)
    batch: Any = np.full((len(arrays), *longest), pad, np.result_type(*{x.dtype for x in filled}))
    for row, array in enumerate(arrays):
        if array.size:
            batch[(row, *map(slice, array.shape))] = array
    return batch


def _to_array(sample: Any, pad: Any) -> Any:
    if isinstance(sample, list | tuple) and sample and np.ndim(sample[0]) > 0:
        return np.asarray(padded(sample, pad))
    array = tensors.to_numpy(sample) if tensors.is_tensor(sample) else np.asarray(sample)
    if not tensors.is_numeric(array.dtype):
        raise TypeError(f"pad needs numbers, but a sample is {array.dtype}")
    return array
