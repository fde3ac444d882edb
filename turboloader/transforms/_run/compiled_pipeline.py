"""Prepares a pipeline to run, as segments of native steps with Python callables between them.

The first segment is the head, which the core runs while it decodes. The last is the tail, which the
GPU may run. A pipeline without callables has one segment, which is both.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.image_spec import MODES_WITH_ALPHA, PIXEL_TYPES, ImageSpec, MaskSpec
from turboloader._util import tensors
from turboloader._util.seeds import derive
from turboloader.transforms._adapters import Adapter
from turboloader.transforms._base import Compose, Lambda, Step, Transform, has_callables, natives
from turboloader.transforms._boxes import RandomIoUCrop
from turboloader.transforms._containers import BeginView, Branching
from turboloader.transforms._run import adapters, callables
from turboloader.transforms._run.objects import holds
from turboloader.transforms._torchvision_classes import torchvision_part

_PythonStep: TypeAlias = Callable[[Any, int], Any]  # It takes a C,H,W image and the view's key.
# A pipeline that begins with `Pillow` has an empty head, and may be given what Pillow has opened.
_HeadOutput: TypeAlias = NDArray[Any] | PIL.Image.Image


class CompiledPipeline(abc.ABC):
    """A pipeline without `Views`, prepared for one kind of input."""

    head: _core.Pipeline
    result: ImageSpec | MaskSpec
    is_random: bool
    can_end_on_gpu: bool
    tail_steps: Sequence[Transform]
    steps_before_tail: Sequence[Transform] = ()
    needs_python = False  # If so, the object is also the callback that runs all after the head.
    channels_last = False
    makes_bfloat16 = False

    @abc.abstractmethod
    def arrange(self, values: Any) -> Any:
        """Gives the core's batch, which is an array or a list of samples, the user's axes."""

    @abc.abstractmethod
    def run(self, image: NDArray[Any], key: int) -> Any:
        """Runs the whole pipeline on one C,H,W array."""


class MaskPipeline(CompiledPipeline):
    """Runs on masks, for which the core skips every step that moves no pixels.

    Masks skip callables too, so there is only one segment. Its draws are those of the image's.
    """

    result: MaskSpec

    def __init__(self, pipeline: Compose, spec: MaskSpec) -> None:
        for step in pipeline._leaves():
            spec = step._mask_spec(spec)
        self.result = spec
        self.head = _core.Pipeline(
            natives(pipeline.transforms),
            _core.FloatType.float32,
            _core.Layout.planar,
            0,
            _core.MaskHandling.widened if spec.is_widened else _core.MaskHandling.as_stored,
        )
        self.is_random = self.head.random_steps > 0
        # NumPy is needed to cast masks, and to find one type for those of files that differ.
        self.can_end_on_gpu = not (spec.dtype is None or spec.is_widened or spec.cast)
        self.tail_steps = pipeline.transforms

    def arrange(self, values: Any) -> Any:
        return list(map(self._cast, values)) if isinstance(values, list) else self._cast(values)

    def run(self, image: NDArray[Any], key: int) -> Any:
        planes = (np.ascontiguousarray(plane[..., None]) for plane in image)
        return self._cast(np.stack([self.head.apply(plane, False, key) for plane in planes]))

    def _cast(self, values: NDArray[Any]) -> NDArray[Any]:
        cast = self.result.cast
        return values if cast is None else values.astype(cast, copy=False)


class _Segment(NamedTuple):
    """A run of native steps, which may be empty, and the Python step that comes after it."""

    pipeline: _core.Pipeline
    is_empty: bool
    moves_channels: bool  # The core puts them last, and the next user expects them first.
    has_alpha_at: int | None  # An input with this many channels has alpha as its last.
    view: _core.BeginView | None  # The view that has begun by the end of the segment, if any.
    then: _PythonStep | None
    step_count: int

    def as_chw(self, output: NDArray[Any]) -> NDArray[Any]:
        """Views one output of the segment as C,H,W, or a batch of them as N,C,H,W."""
        return np.moveaxis(output, -1, -3) if self.moves_channels else output

    def run(self, image: Any, key: int) -> NDArray[Any]:
        return self.pipeline.apply(*self.core_input(image), key)

    def core_input(self, image: Any) -> tuple[NDArray[Any], bool]:
        """Returns a C,H,W image as the core takes it, and whether it has alpha."""
        if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
            found = f"shape {image.shape}" if hasattr(image, "shape") else type(image).__name__
            raise TypeError(f"a native step needs an image, but the callable before gave {found}")
        pixels = image.transpose(1, 2, 0) if image.ndim == 3 else image[..., None]
        native_order = pixels.dtype.newbyteorder("=")
        if native_order not in PIXEL_TYPES:
            pixels, native_order = tensors.to_float32(pixels), np.dtype(np.float32)
        return np.require(pixels, native_order, ["C", "A"]), pixels.shape[2] == self.has_alpha_at


class ImagePipeline(CompiledPipeline):
    """Runs on images.

    `output` is the array library whose type callables get after `ToTensor`. With `keeps_size`, a
    callable must not resize the image, since a mask goes with it and skips callables.
    """

    result: ImageSpec

    def __init__(
        self, pipeline: Compose, spec: ImageSpec, output: str, keeps_size: bool = False
    ) -> None:
        self.result = pipeline._image_spec(spec)
        pipeline = pipeline._resolved(spec)
        self._output = output
        self._keeps_size = keeps_size
        self._segments = segments = self._split(pipeline, spec)
        steps, tail = pipeline.transforms, segments[-1]
        self.head, self.tail = segments[0].pipeline, tail.pipeline
        self.needs_python = len(segments) > 1
        tail_start = len(steps) - tail.step_count
        self.steps_before_tail, self.tail_steps = steps[:tail_start], steps[tail_start:]
        if any(holds(step, RandomIoUCrop) for step in steps[segments[0].step_count :]):
            raise ValueError("RandomIoUCrop must come before any callable")
        self.can_end_on_gpu = not (self.needs_python and tail.is_empty)
        self.channels_last = tail.moves_channels
        self.is_random = any(isinstance(step, Branching) for step in steps) or any(
            segment.pipeline.random_steps for segment in segments
        )
        self.makes_bfloat16 = any(
            getattr(step, "dtype", None) == "bfloat16" for step in pipeline._leaves()
        )
        if self.makes_bfloat16 and output == "numpy":
            raise ValueError("NumPy has no bfloat16; use torch or JAX, or float16")

    def __call__(self, head_output: _HeadOutput, key: int) -> Any:
        """Runs all that follows the head on one sample. The core calls this on its threads."""
        image, tail = self._between(head_output, key), self._segments[-1]
        is_done = tail.is_empty or not self.needs_python
        return image if is_done else tail.as_chw(tail.run(image, key))

    def up_to_tail(self, head_output: NDArray[Any], key: int) -> tuple[NDArray[Any], bool]:
        """Runs what lies between the head and the tail, when the GPU is to run the tail."""
        return self._segments[-1].core_input(self._between(head_output, key))

    def arrange(self, values: Any) -> Any:
        if self.needs_python:
            return values
        as_chw = self._segments[0].as_chw
        return list(map(as_chw, values)) if isinstance(values, list) else as_chw(values)

    def run(self, image: NDArray[Any], key: int) -> Any:
        return self(self._segments[0].run(image, key), key)

    def _between(self, image: Any, key: int) -> Any:
        if isinstance(image, np.ndarray):
            image = self._segments[0].as_chw(image)
        for number, segment in enumerate(self._segments[:-1]):
            if number and not segment.is_empty:
                image = segment.as_chw(segment.run(image, key))
            assert segment.then is not None
            image = segment.then(image, key if segment.view is None else segment.view.own(key))
        return image

    def _split(self, pipeline: Compose, spec: ImageSpec) -> list[_Segment]:
        segments: list[_Segment] = []
        alpha = spec.channels if spec.mode in MODES_WITH_ALPHA else None
        start, steps = spec, list[Step]()
        view: _core.BeginView | None = None  # The view that began before this segment, if any.
        random_steps = 0
        for step in (*pipeline.transforms, None):
            if isinstance(step, Step) and not has_callables(step):
                steps.append(step)
            else:
                conversion = spec.conversion
                is_interleaved = conversion.channels_last if conversion else step is not None
                native = _core.Pipeline(
                    [*([view] if view else []), *natives(steps)],
                    _core.FloatType[conversion.dtype if conversion else "float32"],
                    _core.Layout.interleaved if is_interleaved else _core.Layout.planar,
                    random_steps,
                    _core.MaskHandling.none,
                )
                random_steps += native.random_steps
                view = next((x._native() for x in steps if isinstance(x, BeginView)), view)
                then = None
                if isinstance(step, Lambda):
                    then = self._calling(step, len(segments), spec)
                elif isinstance(step, Branching):
                    then = self._branching(step, random_steps, spec)
                    random_steps += 1
                is_empty = all(isinstance(each, BeginView) for each in steps)
                alpha = None if start.conversion else alpha
                moves_channels = is_interleaved and not (conversion and conversion.is_hwc)
                segments.append(
                    _Segment(native, is_empty, moves_channels, alpha, view, then, len(steps))
                )
                start, steps = spec, []
            spec = spec if step is None else step._image_spec(spec)
            if step is not None and not steps and spec.conversion and spec.conversion.is_hwc:
                raise ValueError(f"{step!r} must come before ToTensor(layout='HWC')")
        return segments

    def _calling(self, step: Lambda, number: int, spec: ImageSpec) -> _PythonStep:
        output, keeps_size = self._output if spec.conversion else None, self._keeps_size
        function = adapters.function_of(step, spec) if isinstance(step, Adapter) else step.lambd
        if output != "torch":
            callables.check_takes_numpy(function)
        if keeps_size and (part := torchvision_part(function)) is not None:
            raise ValueError(
                f"masks cannot follow torchvision's {type(part).__name__} inside a pipe; use "
                "turboloader.transforms, or give the whole transform as torchvision's"
            )

        def call(image: Any, key: int) -> Any:
            result = callables.call(function, image, derive(key, "callable", number), output)
            if keeps_size and callables.is_image(result) and result.shape[1:] != image.shape[1:]:
                raise ValueError(
                    f"{step!r} changed an image's size, and masks and boxes cannot follow a "
                    "callable; use sample_transform, which gets the whole sample"
                )
            return result

        return call

    def _branching(self, step: Branching, number: int, spec: ImageSpec) -> _PythonStep:
        """Returns a Python step that takes the same branch and draws as the core would."""
        choice = step._native()
        branches = [
            ImagePipeline(x, spec, self._output, self._keeps_size) for x in step._branches()
        ]

        def call(image: Any, key: int) -> Any:
            picked, own_key = choice.pick(derive(key, number))
            return branches[picked].run(image, own_key)

        return call
