"""What the core is to make of each sample, and how its results become the user's batch."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core, _tensors
from turboloader._collate import Ragged, collate
from turboloader._errors import DataError
from turboloader._fields import CHANNELS, MODES_WITH_ALPHA, Field, Image, name_of
from turboloader._seeds import derive
from turboloader._sources.source import Source
from turboloader.transforms._base import Compose, Lambda
from turboloader.transforms._program import SHARED_STREAM, Program

Function: TypeAlias = Callable[..., Any]
TransformArgument: TypeAlias = Function | Mapping[str, Function | None] | None


@dataclass(frozen=True)
class Recipe:
    """The loader's arguments that shape a batch."""

    source: Source
    transform: TransformArgument
    sample_transform: Function | None
    collate_fn: Function | None
    batch_transform: Function | None
    output: str
    batched: bool
    pin_memory: bool
    max_sample_bytes: int


@dataclass
class _Part:
    """One field of the batch. An image has a program for the core; the rest is held in memory."""

    field: Field
    stream: int = SHARED_STREAM
    program: Program | None = None
    functions: Sequence[Function] = ()


def _match_transforms(recipe: Recipe) -> list[tuple[Function | None, int]]:
    """Each field's transform, and the stream of its random draws."""
    fields, transform = recipe.source._fields, recipe.transform
    if not isinstance(transform, Mapping):
        if transform is not None and not any(isinstance(f, Image) for f in fields.items):
            raise ValueError(
                "transform applies to image fields, and fields names none; add 'image' to fields, "
                "or pass transform={field: callable}"
            )
        return [(transform if isinstance(f, Image) else None, SHARED_STREAM) for f in fields.items]

    # A field answers to its key in the batch first, and to its name in the source second.
    keys: Sequence[str | None] = fields.keys or [None] * len(fields.items)
    aliases = [(key, name_of(field)) for key, field in zip(keys, fields.items, strict=True)]
    chosen = [next((n for n in names if n and n in transform), None) for names in aliases]
    if unused := [name for name in transform if name not in chosen]:
        known = ", ".join(repr(key or name) for key, name in aliases if key or name)
        raise ValueError(f"transform names {unused[0]!r}, but the fields are {known}")
    return [(transform[n], derive(0, "field", n)) if n else (None, SHARED_STREAM) for n in chosen]


def _plan_part(recipe: Recipe, field: Field, transform: Function | None, stream: int) -> _Part:
    steps = Compose([] if transform is None else [transform]).transforms
    if not isinstance(field, Image):
        functions = [step.lambd for step in steps if isinstance(step, Lambda)]
        if len(functions) < len(steps):
            raise ValueError(f"{field!r} is no image, so its transform must be a plain callable")
        return _Part(field, functions=functions)

    mode = field.mode or "RGB"
    program = Program(steps, recipe.output, CHANNELS[mode], mode in MODES_WITH_ALPHA)
    if program.makes_bfloat16 and recipe.sample_transform is not None:
        raise ValueError(
            "sample_transform gets NumPy arrays, and NumPy has no bfloat16; "
            "convert in batch_transform instead"
        )
    return _Part(field, stream, program)


class Assembly:
    """Checks a recipe, describes it to the core, and finishes the core's batches."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._source = recipe.source
        matched = zip(self._source._fields.items, _match_transforms(recipe), strict=True)
        self._parts = [_plan_part(recipe, field, *transform) for field, transform in matched]
        self._images = [
            (part.field, part.program, part.stream)
            for part in self._parts
            if isinstance(part.field, Image) and part.program is not None
        ]
        self._by_sample = not (
            recipe.batched and recipe.sample_transform is None and recipe.collate_fn is None
        )

    def columns(self, pool: Callable[[int], _core.BufferPool]) -> list[_core.Column]:
        """The engine's columns. `pool(n)` gives the n-th one's memory."""
        return [
            _core.Column(
                self._source._image_field(field, program.head, self._recipe.max_sample_bytes),
                stream,
                # Samples that Python takes one by one may differ in shape, and need no batch.
                None if self._by_sample else pool(number),
                # The collector cannot see the core's references, so they must not close a cycle.
                weakref.proxy(program) if program.needs_python else None,
            )
            for number, (field, program, stream) in enumerate(self._images)
        ]

    def error(self, fault: _core.Fault) -> DataError:
        return self._source._error(fault.index, self._images[fault.column][0].name, fault.cause)

    def finish(self, columns: list[Any], result: _core.BatchResult) -> Any:
        recipe, indices = self._recipe, result.indices
        from_core = iter(columns)
        values = [
            part.program.arrange(next(from_core)) if part.program else self._gather(part, indices)
            for part in self._parts
        ]
        if self._by_sample:
            batch = self._finish_by_sample(values, indices, result.keys)
        else:
            stacked = [
                self._stack(value, indices, [part])
                for part, value in zip(self._parts, values, strict=True)
            ]
            batch = _tensors.to_output(self._source._fields.pack(stacked), recipe.output)
        if recipe.pin_memory:
            batch = _tensors.pin(batch)
        return batch if recipe.batch_transform is None else recipe.batch_transform(batch)

    def _gather(self, part: _Part, indices: NDArray[np.int64]) -> Any:
        values = self._source._gather(part.field, indices)
        for function in part.functions:
            values = [function(value) for value in values]
        return values

    def _finish_by_sample(
        self, values: list[Any], indices: NDArray[np.int64], keys: list[int]
    ) -> Any:
        recipe = self._recipe
        samples = [self._source._fields.pack(row) for row in zip(*values, strict=True)]
        if recipe.sample_transform is not None:
            for row, key in enumerate(keys):
                rng = np.random.default_rng(derive(key, "sample_transform"))
                samples[row] = recipe.sample_transform(samples[row], rng)
        if recipe.batched and recipe.collate_fn is None:
            return _tensors.to_output(self._stack(samples, indices, self._parts), recipe.output)
        converted = _tensors.to_output(samples if recipe.batched else samples[0], recipe.output)
        return converted if recipe.collate_fn is None else recipe.collate_fn(converted)

    def _stack(self, values: Any, indices: NDArray[np.int64], parts: list[_Part]) -> Any:
        """`values` has an item for each sample, which holds the given parts."""
        if isinstance(values, np.ndarray):
            return values
        try:
            return collate(values, any(p.program and p.program.channels_last for p in parts))
        except Ragged as ragged:
            first = int(indices[0])
            raise self._source._error(
                int(indices[ragged.row]),
                name_of(parts[0].field) if len(parts) == 1 else None,
                f"it has {ragged.found}, but {self._source.locate(first)} (sample {first}) in the "
                f"same batch has {ragged.expected}; make them alike with a transform such as "
                "Resize((h, w)) or CenterCrop, or pass a collate_fn",
            ) from None
