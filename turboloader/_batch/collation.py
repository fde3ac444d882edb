"""Joins samples that Python holds into a batch. The core writes its own straight into theirs."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from turboloader._util import nesting, tensors


class Ragged(Exception):
    """The sample in `row` cannot be stacked with the first."""

    def __init__(self, row: int, found: str, expected: str) -> None:
        self.row = row
        self.found = found
        self.expected = expected


def collate(
    samples: list[Any],
    is_batched: bool,
    collate_fn: Callable[[Any], Any] | None,
    default_collate: Callable[[list[Any]], Any],
    default_convert: Callable[[Any], Any],
) -> Any:
    """Makes a batch by torch's rule, in which `collate_fn` gets a lone sample if batching is off.

    The defaults differ by executor. Samples of a Python dataset go to torch's own functions, so
    that their batches are exactly those of `DataLoader`. Those of a source go to `stack`, which
    needs no torch.
    """
    if collate_fn is None:
        collate_fn = default_collate if is_batched else default_convert
    return collate_fn(samples if is_batched else samples[0])


def _is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray | np.number | np.bool_ | int | float | complex)


def _describe(value: Any) -> str:
    if _is_numeric(value):
        return f"shape {np.shape(value)}"
    if isinstance(value, Mapping):
        return f"keys {sorted(value, key=str)}"
    return f"{len(value)} items" if isinstance(value, tuple | list) else "a Python object"


def stack(samples: Sequence[Any], channels_last: bool) -> Any:
    """Stacks numbers and arrays, also inside containers, and puts other values into a list."""
    samples = [tensors.to_numpy(x) if tensors.is_tensor(x) else x for x in samples]
    first = samples[0]
    expected = _describe(first)
    for row, sample in enumerate(samples):
        if _describe(sample) != expected:
            raise Ragged(row, _describe(sample), expected)

    if isinstance(first, Mapping):
        return {key: stack([sample[key] for sample in samples], channels_last) for key in first}
    if isinstance(first, tuple | list):
        columns = zip(*samples, strict=True)
        return nesting.same_sequence(first, [stack(each, channels_last) for each in columns])
    if channels_last and isinstance(first, np.ndarray) and first.ndim == 3:
        return np.moveaxis(np.array([np.moveaxis(image, 0, 2) for image in samples]), 3, 1)
    return np.array(samples) if _is_numeric(first) else samples


def stack_some(samples: Sequence[Any], stays_a_list: Any, channels_last: bool) -> Any:
    """Stacks the parts of samples that are alike, and puts the others into lists.

    `stays_a_list` has the form of a sample, and marks the parts that are never stacked.
    """
    first = samples[0]
    if isinstance(first, Mapping) and isinstance(stays_a_list, Mapping):
        return {
            key: stack_some([x[key] for x in samples], stays_a_list.get(key), channels_last)
            for key in first
        }
    if isinstance(first, tuple | list) and isinstance(stays_a_list, tuple):
        marks = itertools.chain(stays_a_list, itertools.repeat(False))
        parts = zip(zip(*samples, strict=True), marks, strict=False)
        return nesting.same_sequence(first, [stack_some(*each, channels_last) for each in parts])
    with contextlib.suppress(Ragged):
        if stays_a_list in (False, None):
            return stack(samples, channels_last)
    return list(samples)


def by_sample(columns: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Turns a dict of batches into a dict for each sample. A tuple holds a batch for each view."""
    rows = {
        key: list(zip(*column, strict=True)) if isinstance(column, tuple) else list(column)
        for key, column in columns.items()
    }
    return [{key: values[n] for key, values in rows.items()} for n in range(count)]
