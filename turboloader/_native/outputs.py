"""The output of fields that go through the core's image pipelines."""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._batch.pending_images import PendingImages
from turboloader._fields import padding
from turboloader._fields.base import PixelReader
from turboloader._fields.image_spec import MaskSpec
from turboloader._fields.output import DecodeOptions, Output
from turboloader.transforms._base import Transform
from turboloader.transforms._containers import BeginView
from turboloader.transforms._run.compiled_pipeline import CompiledPipeline, ImagePipeline


class ImageOutput(Output):
    """Makes the batches of an image or a mask, or of one view of it."""

    advice = "a transform such as Resize((h, w)) or CenterCrop"
    sample_bytes = math.inf
    is_decoded = True

    def __init__(
        self,
        pixels: PixelReader,
        rng_id: int,
        has_gpu: bool,
        pipeline: CompiledPipeline,
        core_field: Callable[[DecodeOptions], _core.Field],
        is_aligned: bool,
    ) -> None:
        self.name = pixels.name
        self.may_differ = pixels.pad is not None
        self.steps_on_tiles: Sequence[Transform] = ()  # These are a mosaic and what precedes it.
        self.spec = pipeline.result
        self.channels_last = pipeline.channels_last
        self.makes_bfloat16 = pipeline.makes_bfloat16
        self._calls_by_frame = pixels.has_frames and pipeline.needs_python
        self.is_on_gpu = has_gpu and pipeline.can_end_on_gpu and not self._calls_by_frame
        self.is_all_on_gpu = self.is_on_gpu and not pipeline.needs_python
        self.decoder: str | None = None  # This is "cpu" or "gpu" if the images are encoded.
        self._pipeline = pipeline
        self._core_field = core_field
        self._rng_id = rng_id
        self._is_aligned = is_aligned
        self._pad = _pad_of(pixels, pipeline)

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        field = self._core_field(options._replace(gpu_decodes=self.decoder == "gpu"))
        callback: Any = None
        if self._pipeline.needs_python:
            # The garbage collector cannot see the core's references, so they must close no cycle.
            pipeline = weakref.proxy(self._pipeline)
            if self.is_on_gpu:
                field = _core.TailField(
                    field, lambda *given: pipeline.up_to_tail(*given), pipeline.tail
                )
            elif self._calls_by_frame:
                callback = functools.partial(_for_each_frame, pipeline)
            else:
                callback = pipeline
        if pool is None and self._pad is not None:
            pool = _core.BufferPool(max_idle=0)
        return _core.Output(
            field,
            self._rng_id,
            pool,
            callback,
            self._pad,
            self._is_aligned,
            self.is_on_gpu,
            options.sample_pool,
        )

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        if self.is_on_gpu:
            return PendingImages(values, self.channels_last, self._pad)
        return _padded(self._pipeline.arrange(values), self._pad)

    def split(self) -> dict[str, list[str]]:
        """Returns the names of the steps that run on the CPU, and of those that run on the GPU."""
        split: dict[str, list[str]] = {"cpu": ["read"], "gpu": []}
        if self.decoder is not None:
            split[self.decoder].append("decode")
        before, tail = (
            [repr(step) for step in steps if not isinstance(step, BeginView)]
            for steps in (
                [*self.steps_on_tiles, *self._pipeline.steps_before_tail],
                self._pipeline.tail_steps,
            )
        )
        split["cpu"] += before
        split["gpu" if self.is_on_gpu else "cpu"] += tail
        return split


class PillowOutput(Output):
    """Makes the batches of encoded images whose first step is `Pillow`. The core only reads."""

    advice = ImageOutput.advice
    sample_bytes = math.inf

    def __init__(self, pixels: PixelReader, rng_id: int, pipeline: ImagePipeline) -> None:
        self.name = pixels.name
        self.channels_last = pipeline.channels_last
        self.makes_bfloat16 = pipeline.makes_bfloat16
        self._pad = _pad_of(pixels, pipeline)
        self._pixels = pixels
        self._rng_id = rng_id
        self._pipeline = pipeline

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        field, open_image = self._pixels.for_pillow(options)
        pipeline = weakref.proxy(self._pipeline)
        return _core.Output(
            field, self._rng_id, None, lambda data, key: pipeline(open_image(data), key), None
        )

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        return _padded(values, self._pad)


def _for_each_frame(pipeline: Any, frames: NDArray[Any], key: int) -> Any:
    """The frames have one key, so that the steps between the callables draw alike."""
    return np.stack([pipeline(frame, key) for frame in frames])


def _pad_of(pixels: PixelReader, pipeline: CompiledPipeline) -> NDArray[Any] | None:
    if pixels.pad is None:
        return None
    result = pipeline.result
    name = result.dtype
    if isinstance(result, MaskSpec):
        name = "int64" if result.is_widened else name or "uint8"
    dtype = None if name in (None, "bfloat16") else np.dtype(name)
    return padding.pad_as(pixels.pad, dtype, pixels.name)


def _padded(values: Any, pad: NDArray[Any] | None) -> Any:
    """The core pads the samples that it makes itself, but not those that callables return."""
    return padding.padded(values, pad) if pad is not None and isinstance(values, list) else values
