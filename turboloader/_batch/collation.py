"""Stacks samples that passed through Python. Native ones are written straight into their batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from turboloader._util import nesting, tensors


class Ragged(Exception):
    """The sample in `row` cannot be stacked with the first."""

    def __init__(self, row: int, found: str, expected: str) -> None:
        self.row = row
        self.found = found
        self.expected = expected


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.number | np.bool_ | int | float | complex)


def _form(value: Any) -> str:
    if _is_numeric(value):
        return f"shape {np.shape(value)}"
    if isinstance(value, Mapping):
        return f"keys {sorted(value, key=str)}"
    return f"{len(value)} items" if isinstance(value, tuple | list) else "a Python object"


def collate(samples: Sequence[Any], channels_last: bool) -> Any:
    """Numbers and arrays become one array, containers are followed, and the rest becomes a list."""
    samples = [tensors.to_numpy(x) if tensors.is_tensor(x) else x for x in samples]
    first = samples[0]
    expected = _form(first)
    for row, sample in enumerate(samples):
        if _form(sample) != expected:
            raise Ragged(row, _form(sample), expected)

    if isinstance(first, Mapping):
        return {key: collate([sample[key] for sample in samples], channels_last) for key in first}
    if isinstance(first, tuple | list):
        columns = zip(*samples, strict=True)
        return nesting.same_sequence(first, [collate(each, channels_last) for each in columns])
    if channels_last and isinstance(first, np.ndarray) and first.ndim == 3:
        return np.moveaxis(np.array([np.moveaxis(image, 0, 2) for image in samples]), 3, 1)
    return np.array(samples) if _is_numeric(first) else samples


def padded(samples: Sequence[Any], pad: Any) -> Any:
    """One array, with each sample filled up to the longest. As they are, if they differ in rank."""
    arrays = [_as_array(sample, pad) for sample in samples]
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


def _as_array(sample: Any, pad: Any) -> Any:
    if isinstance(sample, list | tuple) and sample and np.ndim(sample[0]) > 0:
        return np.asarray(padded(sample, pad))
    array = tensors.to_numpy(sample) if tensors.is_tensor(sample) else np.asarray(sample)
    if not tensors.is_numeric(array.dtype):
        raise TypeError(f"pad needs numbers, but a sample is {array.dtype}")
    return array
