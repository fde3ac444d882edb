"""Loads the samples of a map-style Python dataset, and makes a batch as torch would."""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch.utils.data

from turboloader import _core
from turboloader._batch.executor import BatchStats, BatchTask
from turboloader._batch.options import LoaderOptions
from turboloader._util import generators, resource_errors
from turboloader._util.errors import DataError, FileChangedError, printable
from turboloader._util.seeds import derive
from turboloader._workers.draws import Proof
from turboloader._workers.finisher import Finisher

# These blame the dataset's code and not one sample's data, so `on_error` does not apply to them.
_PROGRAMMING_ERRORS = (
    AttributeError,
    ImportError,
    NameError,
    NotImplementedError,
    RecursionError,
    TypeError,
)


def _takes_batches(dataset: Any) -> bool:
    while type(dataset) is torch.utils.data.Subset:  # It has the method whatever it wraps.
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


def _sample_keys(key: int, positions: Sequence[int], indices: Sequence[Any]) -> list[int]:
    """Returns the keys that the core would give. An index that is not an integer counts as 0."""
    try:
        return _core.sample_keys(key, positions, indices)
    except TypeError:
        return _core.sample_keys(key, positions, [0] * len(indices))


class DatasetFetcher:
    def __init__(self, dataset: Any, options: LoaderOptions) -> None:
        self._dataset = dataset
        self._on_error = options.on_error
        self._finisher = Finisher(options)
        # A batch that fails as a whole does not tell which of its samples is bad.
        self._by_batch = (
            _takes_batches(dataset) and options.is_batched and options.on_error == "raise"
        )
        self._collate_fn = options.collate_fn
        # Forked workers seek no proof, since looking at a dataset's items would copy their pages.
        is_simple = options.on_error == "raise" and not (
            self._finisher.transforms or self._by_batch
        )
        self._seeks_proof = is_simple and not options.num_workers
        self._proof: tuple[int, Proof] | None = None  # It is made for the epoch with this key.

    def __call__(self, task: BatchTask, stats: BatchStats) -> Any:
        start = time.perf_counter()
        if self._seeks_proof and self._never_draws(task.key):
            batch = self._make_unseeded(task, stats)
        elif torch.utils.data.get_worker_info() is not None:  # A worker has no other draws.
            batch = self._make(task, stats)
        else:
            with generators.preserved():
                batch = self._make(task, stats)
        stats.seconds["python"] = time.perf_counter() - start
        return batch

    def _never_draws(self, epoch_key: int) -> bool:
        if self._proof is None or self._proof[0] != epoch_key:
            self._proof = epoch_key, Proof(self._dataset)
        return self._proof[1].holds()

    def _make_unseeded(self, task: BatchTask, stats: BatchStats) -> Any:
        dataset = self._dataset
        samples = [dataset[index] for index in task.indices]
        if self._collate_fn is None:
            batch = self._finisher.collate(samples)
        else:
            with generators.seeded(derive(task.key, task.positions[0], "collate")):
                batch = self._finisher.collate(samples)
        stats.samples = len(samples)
        return batch

    def _make(self, task: BatchTask, stats: BatchStats) -> Any:
        finisher = self._finisher
        key, positions, indices = task
        if self._on_error != "raise":
            found = (self._load(key, *each, stats) for each in zip(positions, indices, strict=True))
            samples = [sample for each in found for sample in each]
            if not samples:
                return None
        elif self._by_batch:
            generators.seed(derive(key, positions[0], "batch"))
            samples = self._dataset.__getitems__(indices)
            if finisher.transforms:
                samples = list(map(finisher.transform, samples, _sample_keys(*task)))
        else:
            samples = self._load_all(task)
        if self._collate_fn is not None:
            generators.seed(derive(key, positions[0], "collate"))
        batch = finisher.collate(samples)
        stats.samples = len(indices if self._by_batch else samples)
        return batch

    def _load_all(self, task: BatchTask) -> list[Any]:
        dataset, transforms, samples = self._dataset, self._finisher.transforms, []
        for index, key in zip(task.indices, _sample_keys(*task), strict=True):
            generators.seed(key)
            sample = dataset[index]
            samples.append(self._finisher.transform(sample, key) if transforms else sample)
        return samples

    def _load(self, epoch_key: int, position: int, index: Any, stats: BatchStats) -> list[Any]:
        """Returns a list of the sample or its replacement, or an empty one if it is skipped."""
        first_error = None
        for candidate in self._candidates(epoch_key, position, index):
            [key] = _sample_keys(epoch_key, [position], [candidate])
            generators.seed(key)
            try:
                sample = self._dataset[candidate]
            except Exception as error:  # A bad replacement is reported when its own turn comes.
                is_misuse = isinstance(error, IndexError) and self._is_out_of_range(index)
                if (
                    is_misuse
                    or isinstance(error, (*_PROGRAMMING_ERRORS, FileChangedError))
                    or resource_errors.is_resource_error(error)
                ):
                    raise
                cause = f"sample {index!r} of {type(self._dataset).__name__}: {error!r}"
                first_error = first_error or DataError(printable(cause), index=index)
            else:
                stats.tolerated += [first_error] if first_error else []
                return [self._finisher.transform(sample, key)]
        assert first_error is not None
        if self._on_error == "replace":
            stats.fatal = DataError(
                f"{first_error}; and no good replacement was found", index=index
            )
            raise copy.copy(stats.fatal)
        stats.tolerated.append(first_error)
        return []

    def _is_out_of_range(self, index: Any) -> bool:
        is_sized = isinstance(index, int | np.integer) and hasattr(self._dataset, "__len__")
        return is_sized and not -len(self._dataset) <= index < len(self._dataset)

    def _candidates(self, epoch_key: int, position: int, index: Any) -> Iterator[Any]:
        yield index
        if self._on_error == "replace":
            [key], size = _sample_keys(epoch_key, [position], [index]), len(self._dataset)
            yield from (other for other in _core.replacements(size, key) if other != index)
