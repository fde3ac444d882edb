"""What the core is to make of each sample, and how its results become the user's batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._batch.collation import Ragged, collate
from turboloader._batch.options import Function, TransformArgument
from turboloader._batch.pending_images import PendingImages
from turboloader._fields.pixel_columns import DecodeOptions
from turboloader._native.output_planning import plan_outputs
from turboloader._native.outputs import ImageOutput, Output, flat
from turboloader._sources.base import Source
from turboloader._util import tensors
from turboloader._util.errors import DataError
from turboloader._util.seeds import derive, sample_rng


@dataclass(frozen=True)
class BatchOptions:
    """The loader's arguments that shape a batch."""

    source: Source
    transform: TransformArgument
    sample_transform: Function | None
    collate_fn: Function | None
    output: str
    batched: bool
    max_sample_bytes: int
    stands_for: str | None  # One of torch's data sets, whose forms the batches must have.
    has_gpu: bool
    as_pillow: bool  # Images are converted exactly as Pillow converts them.


class BatchPlan:
    """Checks a recipe, describes it to the core, and finishes the core's batches."""

    def __init__(self, recipe: BatchOptions) -> None:
        self.recipe = recipe
        self._source = recipe.source
        self._by_sample = not (
            recipe.batched and recipe.sample_transform is None and recipe.collate_fn is None
        )
        has_gpu = recipe.has_gpu and not self._by_sample
        self.by_field = plan_outputs(recipe.source, recipe.transform, recipe.output, has_gpu)
        self._parts = flat(self.by_field)
        self.uses_gpu = any(
            isinstance(part, ImageOutput) and part.is_on_gpu for part in self._parts
        )
        self._has_views = any(isinstance(each, tuple) for each in self.by_field)
        self.sample_bytes = sum(part.sample_bytes for part in self._parts)
        self.unknown_step = next(filter(None, (part.unknown_step for part in self._parts)), None)
        self._in_core: list[Output] = []
        if recipe.sample_transform is not None and any(part.makes_bfloat16 for part in self._parts):
            raise ValueError(
                "sample_transform gets NumPy arrays, and NumPy has no bfloat16; "
                "convert in batch_transform instead"
            )

    def columns(
        self,
        pool: Callable[[int], _core.BufferPool],
        cache: Callable[[int], _core.SampleCache | None],
        notes: _core.DiskCache | None,
    ) -> list[_core.Output]:
        """The engine's columns. `pool(n)` and `cache(n)` give the n-th part's memory."""
        columns = {}
        for n, part in enumerate(self._parts):
            is_cached = isinstance(part, ImageOutput) or self._source._caches_values
            terms = DecodeOptions(
                self.recipe.max_sample_bytes,
                cache(n) if is_cached else None,
                notes,
                as_pillow=self.recipe.as_pillow,
            )
            # Samples that Python takes one by one may differ in shape, and need no batch.
            columns[part] = part.column(None if self._by_sample else pool(n), terms)
        self._in_core = [part for part, column in columns.items() if column is not None]
        return [column for column in columns.values() if column is not None]

    def split(self) -> dict[str, dict[str, list[str]]]:
        """By a field's key or else its name, and a view's number."""
        fields, split = self._source._fields, {}
        for n, each in enumerate(self.by_field):
            for view, part in enumerate(flat([each])):
                if isinstance(part, ImageOutput):
                    name = fields.keys[n] if fields.keys else part.name
                    split[f"{name}[{view}]" if isinstance(each, tuple) else str(name)] = (
                        part.split()
                    )
        return split

    def error(self, fault: _core.Fault) -> DataError:
        return self._source._error(fault.index, self._in_core[fault.column].name, fault.cause)

    def finish(
        self, columns: list[Any], indices: NDArray[np.int64], result: _core.BatchResult
    ) -> Any:
        recipe = self.recipe
        from_core = dict(zip(self._in_core, columns, strict=True))
        values = [part.finish(from_core.get(part), indices) for part in self._parts]
        if self._by_sample:
            batch = self._finish_by_sample(values, indices, result.keys)
        else:
            batch = self._pack(
                [
                    value
                    if part.stays_a_list
                    else tensors.batch_to_output(self._stack(value, indices, [part]), recipe.output)
                    for part, value in zip(self._parts, values, strict=True)
                ]
            )
        is_a_list = recipe.stands_for and recipe.collate_fn is None and type(batch) is tuple
        return list(batch) if is_a_list else batch

    def _pack(self, values: Sequence[Any]) -> Any:
        """From a value for each part to the form of `fields`."""
        if self._has_views:
            left = iter(values)
            values = [
                tuple(next(left) for _ in each) if isinstance(each, tuple) else next(left)
                for each in self.by_field
            ]
        return self._source._fields.pack(values)

    def _finish_by_sample(
        self, values: list[Any], indices: NDArray[np.int64], keys: list[int]
    ) -> Any:
        recipe = self.recipe
        if recipe.stands_for == "image folder":
            values = [
                *values[:-1],
                [int(x) if isinstance(x, np.integer) else x for x in values[-1]],
            ]
        samples = [self._pack(row) for row in zip(*values, strict=True)]
        if recipe.sample_transform is not None:
            for row, key in enumerate(keys):
                rng = sample_rng(key)
                samples[row] = recipe.sample_transform(samples[row], rng)
        if recipe.batched and recipe.collate_fn is None:
            return tensors.to_output(self._stack(samples, indices, self._parts), recipe.output)
        converted = tensors.to_output(samples if recipe.batched else samples[0], recipe.output)
        if recipe.collate_fn is None:
            return converted
        if recipe.output != "torch":
            return recipe.collate_fn(converted)
        from turboloader._util.generators import seeded

        with seeded(derive(keys[0], "collate")):  # As it would be in a worker process.
            return recipe.collate_fn(converted)

    def _stack(self, values: Any, indices: NDArray[np.int64], parts: list[Output]) -> Any:
        """`values` has an item for each sample, which holds the given parts."""
        if isinstance(values, np.ndarray):
            return values
        try:
            if isinstance(values, PendingImages):
                return values.checked()
            return collate(values, any(part.channels_last for part in parts))
        except Ragged as ragged:
            first = int(indices[0])
            raise self._source._error(
                int(indices[ragged.row]),
                parts[0].name if len(parts) == 1 else None,
                f"it has {ragged.found}, but {self._source.locate(first)} (sample {first}) in the "
                f"same batch has {ragged.expected}; make them alike with {parts[0].advice}, "
                "or pass a collate_fn",
            ) from None
