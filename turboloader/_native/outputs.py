"""The fields of a batch: how the column of each is made and finished."""

import abc
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._batch import collation
from turboloader._batch.options import Function
from turboloader._batch.pending_images import PendingImages
from turboloader._fields.column import Column, Shape
from turboloader._fields.declarations import Array, name_of
from turboloader._fields.pixel_columns import DecodeOptions
from turboloader.transforms._containers import BeginView
from turboloader.transforms._run.compiled_pipeline import SHARED_RNG_ID, CompiledPipeline


class Output(abc.ABC):
    name: str | None = None
    shape: Shape | None = None  # Of a sample, where that is sure.
    sample_bytes: float = 0
    unknown_step: str | None = None  # Of torchvision's, which makes its whole transform Python's.
    channels_last = False
    makes_bfloat16 = False
    stays_a_list = False  # Its samples are not to be stacked.
    advice = "Array(name, pad=...)"  # For samples that differ in shape.

    def column(self, pool: _core.BufferPool | None, terms: DecodeOptions) -> _core.Output | None:
        """None if the core has no share in it. Without a pool, samples are left apart."""
        return None

    @abc.abstractmethod
    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        """An array or a list, with an item for each sample."""


class ImageOutput(Output):
    """An image or a mask, or one view of it."""

    advice = "a transform such as Resize((h, w)) or CenterCrop"
    sample_bytes = math.inf

    def __init__(
        self,
        name: str,
        program: CompiledPipeline,
        field: Callable[[DecodeOptions], _core.Field],
        stream: int,
        is_aligned: bool,
        has_gpu: bool,
    ) -> None:
        self.name = name
        self.form = form = program.result
        self.channels_last = program.channels_last
        self.makes_bfloat16 = program.makes_bfloat16
        # NumPy casts masks, and finds one type for those of files that differ.
        is_numpys = form.is_mask and (form.dtype is None or form.is_widened or form.mask_cast)
        self.is_on_gpu = has_gpu and program.has_tail and not is_numpys
        self.is_all_on_gpu = self.is_on_gpu and not program.needs_python
        self.decoder: str | None = None  # "cpu" or "gpu", if the images are encoded.
        self._program = program
        self._field = field
        self._stream = stream
        self._is_aligned = is_aligned

    def column(self, pool: _core.BufferPool | None, terms: DecodeOptions) -> _core.Output:
        field = self._field(terms._replace(gpu_decodes=self.decoder == "gpu"))
        # The collector cannot see the core's references, so they must not close a cycle.
        program = weakref.proxy(self._program)
        callback = program if program.needs_python and not self.is_on_gpu else None
        if program.needs_python and self.is_on_gpu:
            field = _core.TailField(field, lambda *given: program.up_to_tail(*given), program.tail)
        return _core.Output(
            field, self._stream, pool, callback, None, self._is_aligned, self.is_on_gpu
        )

    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        if self.is_on_gpu:
            return PendingImages(column, self.channels_last)
        return self._program.arrange(column)

    def split(self) -> dict[str, list[str]]:
        """What the CPU does, and what the GPU does."""
        split: dict[str, list[str]] = {"cpu": ["read"], "gpu": []}
        if self.decoder is not None:
            split[self.decoder].append("decode")
        before, tail = (
            [repr(step) for step in steps if not isinstance(step, BeginView)]
            for steps in (self._program.steps_before_tail, self._program.tail_steps)
        )
        split["cpu"] += before
        split["gpu" if self.is_on_gpu else "cpu"] += tail
        return split


class IndexOutput(Output):
    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        return indices.copy()


class PlainOutput(Output):
    def __init__(self, feed: Column, field: str | Array, functions: Sequence[Function]) -> None:
        self.name = name_of(field)
        self.shape = None if functions or feed.is_guess else feed.shape
        self.sample_bytes = feed.sample_bytes
        self._column = feed
        self._functions = functions
        self._pad: Any = field.pad if isinstance(field, Array) else None
        self._core_pad = None
        if isinstance(field, Array) and field.pad is not None and not functions:
            if feed.kind in ("bytes", "text"):
                raise ValueError(
                    f"pad needs numbers, and {field.name!r} is {feed.kind}; give a dtype"
                )
            self._core_pad = feed.pad_value(field) if feed.kind == "numbers" else None
        self.stays_a_list = feed.kind != "numbers" and not functions and self._pad is None

    def column(self, pool: _core.BufferPool | None, terms: DecodeOptions) -> _core.Output:
        make = self._column.make
        callback = None if make is None else lambda index, key: make(int(index))
        if pool is None and self._core_pad is not None:
            pool = _core.BufferPool(max_idle=0)
        field = _core.PlainField(self._column.values, terms.cache if make is None else None)
        return _core.Output(field, SHARED_RNG_ID, pool, callback, self._core_pad)

    def finish(self, column: Any, indices: NDArray[np.int64]) -> Any:
        if (finish := self._column.finish) is not None:
            column = finish(column) if isinstance(column, np.ndarray) else list(map(finish, column))
        if isinstance(column, list) and self._column.kind == "numbers":
            column = [value[()] for value in column]
        for function in self._functions:
            column = [function(value) for value in column]
        if self._pad is not None and isinstance(column, list):
            return collation.padded(column, self._pad)
        return column


def flat(parts: Sequence[Output | tuple[Output, ...]]) -> list[Output]:
    return [part for each in parts for part in (each if isinstance(each, tuple) else [each])]
