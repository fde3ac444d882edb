"""Tells the core what to make of each sample, and turns its results into the user's batch."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._batch import collation
from turboloader._batch.options import Function, TransformArgument
from turboloader._batch.pending_images import PendingImages
from turboloader._fields.output import DecodeOptions, Output, flat
from turboloader._native.joint_transform import JointTransform
from turboloader._native.output_planning import plan_outputs
from turboloader._native.outputs import ImageOutput
from turboloader._native.targets import Targets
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
    stands_for: str | None  # The torch dataset that the source replaces, whose types batches keep.
    has_gpu: bool
    as_pillow: bool  # Images are converted exactly as Pillow converts them.
    targets: Targets | None  # If so, the last field holds the labels of a torchvision dataset.


class BatchPlan:
    """Checks the options, describes the work to the core, and finishes the core's batches."""

    def __init__(self, options: BatchOptions) -> None:
        self._options = options
        self._source = options.source
        joint = JointTransform.of(options.transform, options.source._fields, options.output)
        self._joint = joint
        self._by_sample = not options.batched or any(
            each is not None for each in (joint, options.sample_transform, options.collate_fn)
        )
        transform = options.transform if joint is None else joint.before
        has_gpu = options.has_gpu and not self._by_sample
        self.by_field = plan_outputs(options.source, transform, options.output, has_gpu)
        self._outputs = flat(self.by_field)
        if joint is not None:
            joint.describe_result(self._outputs)
        self.needs_process = any(output.needs_process for output in self._outputs)
        self.uses_gpu = any(output.is_on_gpu for output in self._outputs)
        self.has_mosaic = any(
            isinstance(x, ImageOutput) and x.steps_on_tiles for x in self._outputs
        )
        self._has_views = any(isinstance(each, tuple) for each in self.by_field)
        self._is_plain = (
            all(output.is_plain for output in self._outputs)
            and not self._by_sample
            and options.targets is None
            and not options.source._fields.target_keys
        )
        self.sample_bytes = sum(output.sample_bytes for output in self._outputs)
        self.unknown_step = next(
            filter(None, (output.unknown_step for output in self._outputs)), None
        )
        self._in_core: list[Output] = []
        if options.sample_transform is not None and any(
            output.makes_bfloat16 for output in self._outputs
        ):
            raise ValueError(
                "sample_transform gets NumPy arrays, and NumPy has no bfloat16; "
                "convert in batch_transform instead"
            )

    def core_outputs(
        self,
        pool: Callable[[int, bool], _core.BufferPool],
        cache: Callable[[int], _core.SampleCache | None],
        disk_cache: _core.DiskCache | None,
    ) -> list[_core.Output]:
        """Returns the core's outputs, in the order in which it is to load them.

        `pool(n, of_samples)` and `cache(n)` give the n-th output's memory.
        """
        core_outputs = {}
        for n, output in sorted(enumerate(self._outputs), key=lambda each: each[1].follows_image):
            is_cached = (
                output.is_decoded or self._source._caches_values
            ) and not self._source._is_random
            decode_options = DecodeOptions(
                self._options.max_sample_bytes,
                cache(n) if is_cached else None,
                disk_cache,
                as_pillow=self._options.as_pillow,
                sample_pool=pool(n, True) if output.may_differ else None,
            )
            # Samples that Python takes one by one may differ in shape, and need no batch.
            core_outputs[output] = output.core_output(
                None if self._by_sample else pool(n, False), decode_options
            )
        self._in_core = [output for output, each in core_outputs.items() if each is not None]
        return [each for each in core_outputs.values() if each is not None]

    def split(self) -> dict[str, dict[str, list[str]]]:
        """Returns the steps on the CPU and on the GPU, by each field's key or name and its view."""
        fields, split = self._source._fields, {}
        for n, each in enumerate(self.by_field):
            for view, output in enumerate(flat([each])):
                if isinstance(output, ImageOutput):
                    name = fields.all_keys[n] or output.name
                    split[f"{name}[{view}]" if isinstance(each, tuple) else str(name)] = (
                        output.split()
                    )
        return split

    def error(self, fault: _core.Fault) -> DataError:
        """Returns the error for a bad sample, which names its file and field."""
        return self._source._error(fault.index, self._in_core[fault.output].name, fault.cause)

    def finish(
        self, core_values: list[Any], indices: NDArray[np.int64], result: _core.BatchResult
    ) -> Any:
        """Returns the user's batch, given the values that the core made for each output."""
        options = self._options
        if self._is_plain and set(map(type, core_values)) == {np.ndarray}:
            batch = self._pack(tensors.arrays_to_output(core_values, options.output))
        else:
            batch = self._finish_outputs(core_values, indices, result)
        is_a_list = options.stands_for and options.collate_fn is None and type(batch) is tuple
        return list(batch) if is_a_list else batch

    def _finish_outputs(
        self, core_values: list[Any], indices: NDArray[np.int64], result: _core.BatchResult
    ) -> Any:
        options = self._options
        from_core = dict(zip(self._in_core, core_values, strict=True))
        values = [output.finish(from_core.get(output), indices) for output in self._outputs]
        if self._joint is not None:
            values = self._joint.apply(values, result.keys)
        if self._by_sample:
            return self._finish_by_sample(values, indices, result.keys)
        columns = [
            self._column(output, value, indices)
            for output, value in zip(self._outputs, values, strict=True)
        ]
        if (targets := options.targets) is not None and targets.transform is not None:
            columns[-1] = _collate_as_torch(targets.of(values[-1], result.keys), options.output)
        batch = self._pack(columns)
        if self._source._fields.target_keys:
            return (*batch[:-1], collation.by_sample(batch[-1], len(indices)))
        return batch

    def _column(self, output: Output, values: Any, indices: NDArray[np.int64]) -> Any:
        if not output.stays_a_list:
            values = self._stack(values, indices, [output])
        elif not output.follows_image:
            return values
        return tensors.batch_to_output(values, self._options.output)

    def _pack(self, values: Sequence[Any]) -> Any:
        """Packs a value for each output in the form of `fields`, with a tuple for views."""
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
        options = self._options
        to_output = functools.partial(tensors.to_output, output=options.output)
        is_converted = False
        if options.targets is not None:
            images, targets = values[:-1], options.targets.of(values[-1], keys)
            if options.sample_transform is not None or options.output != "torch":
                values = [*images, tensors.from_torch(targets)]
            else:  # A target that is NumPy's must reach `collate_fn` as that.
                values, is_converted = [*(to_output(list(x)) for x in images), targets], True
        samples = [self._pack(row) for row in zip(*values, strict=True)]
        if options.sample_transform is not None:
            for row, key in enumerate(keys):
                rng = sample_rng(key)
                samples[row] = options.sample_transform(samples[row], rng)

        def collate_fn(given: Any) -> Any:
            assert options.collate_fn is not None
            with _seeded_for_torch(options.output, derive(keys[0], "collate")):
                return options.collate_fn(given if is_converted else to_output(given))

        return collation.collate(
            samples,
            options.batched,
            None if options.collate_fn is None else collate_fn,
            lambda rows: to_output(self._stack_samples(rows, indices)),
            to_output,
        )

    def _stack_samples(self, samples: list[Any], indices: NDArray[np.int64]) -> Any:
        """Stacks whole samples, which `sample_transform` may have given another form."""
        fields = self._source._fields
        if not (fields.has_objects or fields.target_keys):
            return self._stack(samples, indices, self._outputs)
        stays_a_list = fields.pack([flat([each])[0].stays_a_list for each in self.by_field])
        if fields.target_keys:
            stays_a_list = (*stays_a_list[:-1], True)
        channels_last = any(output.channels_last for output in self._outputs)
        return collation.stack_some(samples, stays_a_list, channels_last)

    def _stack(self, values: Any, indices: NDArray[np.int64], outputs: list[Output]) -> Any:
        """Stacks an item for each sample, which holds the given outputs, or names the misfit."""
        if isinstance(values, np.ndarray):
            return values
        try:
            if isinstance(values, PendingImages):
                return values.checked()
            return collation.stack(values, any(output.channels_last for output in outputs))
        except collation.Ragged as ragged:
            if all(output.may_differ for output in outputs):
                return values
            first = int(indices[0])
            raise self._source._error(
                int(indices[ragged.row]),
                outputs[0].name if len(outputs) == 1 else None,
                f"it has {ragged.found}, but {self._source.locate(first)} (sample {first}) in the "
                f"same batch has {ragged.expected}; make them alike with {outputs[0].advice}, "
                "or pass a collate_fn",
            ) from None


def _collate_as_torch(samples: list[Any], output: str) -> Any:
    from torch.utils.data import default_collate

    batch = default_collate(samples)
    return batch if output == "torch" else tensors.from_torch(batch)


def _seeded_for_torch(output: str, key: int) -> contextlib.AbstractContextManager[Any]:
    """Seeds the global generators as a worker process would, if the output is torch's."""
    if output != "torch":
        return contextlib.nullcontext()
    from turboloader._util.generators import seeded  # This imports torch, which is optional.

    return seeded(key)
