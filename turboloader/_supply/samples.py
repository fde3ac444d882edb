"""From the samples of a Python data set to its batches, as torch would make them."""

import copy
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch.utils.data

from turboloader import _core, _tensors
from turboloader._arguments import Arguments
from turboloader._errors import DataError, printable
from turboloader._generators import Seeder
from turboloader._order.schedule import Request
from turboloader._seeds import derive
from turboloader._supply.base import Account
from turboloader.transforms._base import Compose, Step, Transform
from turboloader.transforms._program import run_alone

_MAX_REPLACEMENTS = 1000


class Finisher:
    """`transform`, `sample_transform` and `collate_fn`."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self.transforms = not (arguments.transform is None and arguments.sample_transform is None)

    def transform(self, sample: Any, key: int) -> Any:
        transform, sample_transform = self._arguments.transform, self._arguments.sample_transform
        if isinstance(transform, Mapping):
            if not (isinstance(sample, Mapping) and all(name in sample for name in transform)):
                found = list(sample) if isinstance(sample, Mapping) else type(sample).__name__
                raise ValueError(f"transform names {list(transform)}, but a sample is {found}")
            sample = dict(sample)
            for name, function in transform.items():
                sample[name] = _apply(function, sample[name], derive(key, "field", str(name)))
        elif transform is not None and isinstance(sample, tuple | list):
            sample = _tensors.same_sequence(
                sample, [_apply(transform, sample[0], key), *sample[1:]]
            )
        elif transform is not None and isinstance(sample, Mapping):
            raise ValueError(
                f"transform needs to know which of {list(sample)} holds the images; "
                "pass transform={name: ...}"
            )
        else:
            sample = _apply(transform, sample, key)
        if sample_transform is None:
            return sample
        rng = np.random.default_rng(derive(key, "sample_transform"))
        return _tensors.to_output(sample_transform(_tensors.from_torch(sample), rng), "torch")

    def collate(self, samples: list[Any]) -> Any:
        data: Any = torch.utils.data
        function = self._arguments.collate_fn
        if self._arguments.is_batched:
            return (data.default_collate if function is None else function)(samples)
        return (data.default_convert if function is None else function)(samples[0])


def _apply(function: Any, value: Any, key: int) -> Any:
    if isinstance(function, Transform):
        steps = Compose([function]).transforms
        if any(isinstance(step, Step) for step in steps):
            return run_alone(steps, value, key, "torch")
        for step in steps:
            value = step.lambd(value)  # type: ignore[union-attr]
        return value
    return value if function is None else function(value)


def _takes_batches(dataset: Any) -> bool:
    while type(dataset) is torch.utils.data.Subset:  # It claims to, whatever it is of.
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


def _sample_key(position_key: int, index: Any) -> int:
    return _core.derive(position_key, int(index) % 2**64 if _is_integer(index) else 0)


def _is_integer(index: Any) -> bool:
    return isinstance(index, int | np.integer)


class MapJob:
    def __init__(self, dataset: Any, arguments: Arguments) -> None:
        self._dataset = dataset
        self._on_error = arguments.on_error
        self._finisher = Finisher(arguments)
        self._seeder = Seeder()
        # A batch that fails as a whole does not tell which of its samples is bad.
        self._by_batch = (
            _takes_batches(dataset) and arguments.is_batched and arguments.on_error == "raise"
        )

    def __call__(self, request: Request, key: int, account: Account) -> Any:
        start = time.perf_counter()
        indices = request.indices
        indices = indices.tolist() if isinstance(indices, np.ndarray) else indices
        positions = request.positions.tolist()
        batch = self._seeder.run(lambda: self._make(indices, positions, key, account))
        account.seconds["python"] = time.perf_counter() - start
        return batch

    def _make(self, indices: list[Any], positions: list[int], key: int, account: Account) -> Any:
        dataset, finisher, seeder = self._dataset, self._finisher, self._seeder
        account.tolerated.clear()
        keys = (_core.derive(key, position) for position in positions)
        if self._by_batch:
            seeder.seed(derive(key, positions[0], "batch"))
            samples = dataset.__getitems__(indices)
            if finisher.transforms:
                samples = list(map(finisher.transform, samples, map(_sample_key, keys, indices)))
        elif seeder.is_needed or finisher.transforms or self._on_error != "raise":
            samples = []
            for index, position_key in zip(indices, keys, strict=True):
                samples += self._load(index, position_key, account)
        else:
            samples = [dataset[index] for index in indices]
        count = len(indices) if self._by_batch else len(samples)
        if not count:
            return None
        if seeder.is_needed:
            seeder.seed(derive(key, positions[0], "collate"))
        batch = finisher.collate(samples)
        account.samples = count
        return batch

    def _load(self, index: Any, position_key: int, account: Account) -> list[Any]:
        """One sample, or none."""
        self._seeder.seed(key := _sample_key(position_key, index))
        try:
            sample = self._dataset[index]
        except Exception as error:
            if self._on_error == "raise" or isinstance(error, MemoryError):
                raise
            cause = f"sample {index!r} of {type(self._dataset).__name__}: {error!r}"
            fault = DataError(printable(cause), index=index if _is_integer(index) else None)
            found = self._replace(fault, key, position_key) if self._on_error == "replace" else []
            if self._on_error == "replace" and not found:
                account.fatal = fault
                fault.args = (f"{fault}; and no good replacement was found",)
                raise copy.copy(fault) from error
            account.tolerated.append(fault)
            return found
        return [self._finisher.transform(sample, key) if self._finisher.transforms else sample]

    def _replace(self, fault: DataError, key: int, position_key: int) -> list[Any]:
        """The candidates are those that the core would try."""
        size = len(self._dataset)
        candidates = _core.Permutation(size, derive(key, "replace"))
        for index in candidates.take(np.arange(min(size, _MAX_REPLACEMENTS))).tolist():
            if index == fault.index:
                continue
            self._seeder.seed(own := _sample_key(position_key, index))
            try:
                sample = self._dataset[index]
            except Exception:  # It is reported when its own turn comes.
                continue
            return [self._finisher.transform(sample, own)]
        return []
