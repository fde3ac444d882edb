"""Runs a pipeline: stretches of native steps in the core, and Python callables between them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.declarations import MODES_WITH_ALPHA
from turboloader._fields.image_spec import PIXEL_TYPES, ImageSpec
from turboloader._util import tensors
from turboloader._util.seeds import derive
from turboloader.transforms._base import Compose, Lambda, Step, has_callables, natives
from turboloader.transforms._containers import BeginView, Branching
from turboloader.transforms._run import callables

SHARED_RNG_ID = 0


_InPython: TypeAlias = Callable[[Any, int], Any]  # Of a C,H,W image and the view's key.


class _Stretch(NamedTuple):
    """Native steps in a row, perhaps none, and what Python does after them."""

    pipeline: _core.Pipeline
    empty: bool
    interleaved: bool
    has_alpha_at: int | None  # The number of channels at which its input's last is alpha.
    view: _core.BeginView | None  # If one has begun by its end.
    then: _InPython | None
    steps: int  # How many of the pipeline's it stands for.

    def as_chw(self, output: NDArray[Any]) -> NDArray[Any]:
        """Of one output of the pipeline, or a batch of them."""
        return np.moveaxis(output, -1, -3) if self.interleaved else output

    def run(self, image: Any, key: int) -> NDArray[Any]:
        return self.pipeline.apply(*self.take(image), key)

    def take(self, image: Any) -> tuple[NDArray[Any], bool]:
        """A C,H,W image as the core takes it, and whether it has alpha."""
        if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
            found = f"shape {image.shape}" if hasattr(image, "shape") else type(image).__name__
            raise TypeError(f"a native step needs an image, but the callable before gave {found}")
        pixels = image.transpose(1, 2, 0) if image.ndim == 3 else image[..., None]
        native_order = pixels.dtype.newbyteorder("=")
        if native_order not in PIXEL_TYPES:
            pixels, native_order = tensors.to_float32(pixels), np.dtype(np.float32)
        return np.require(pixels, native_order, ["C", "A"]), pixels.shape[2] == self.has_alpha_at


class CompiledPipeline:
    """A pipeline without `Views`, prepared for images or masks of a form and for one output type.

    Masks skip callables. So with `keeps_size`, a callable must not resize what they go with.
    """

    def __init__(
        self, pipeline: Compose, output: str, form: ImageSpec, keeps_size: bool = False
    ) -> None:
        self.result = pipeline._follow(form)
        self._output = output
        self._keeps_size = keeps_size
        self._stretches = self._split(pipeline, form)
        self.head = self._stretches[0].pipeline
        self.tail = self._stretches[-1].pipeline
        self.needs_python = len(self._stretches) > 1
        cut = len(pipeline.transforms) - self._stretches[-1].steps if self.needs_python else 0
        self.steps_before_tail, self.tail_steps = (
            pipeline.transforms[:cut],
            pipeline.transforms[cut:],
        )
        self.has_tail = not (self.needs_python and self._stretches[-1].empty)
        self.channels_last = self._stretches[-1].interleaved
        self.is_random = any(isinstance(step, Branching) for step in pipeline.transforms) or any(
            stretch.pipeline.random_steps for stretch in self._stretches
        )
        self.makes_bfloat16 = not form.is_mask and any(
            getattr(step, "dtype", None) == "bfloat16" for step in pipeline._leaves()
        )
        if self.makes_bfloat16 and output != "torch":
            raise ValueError("NumPy has no bfloat16; use torch tensors, or float16")

    def __call__(self, head_output: NDArray[Any], key: int) -> Any:
        """All that follows the head, for one sample. The core calls this on its workers."""
        image, tail = self._between(head_output, key), self._stretches[-1]
        return tail.as_chw(tail.run(image, key)) if self.needs_python and self.has_tail else image

    def up_to_tail(self, head_output: NDArray[Any], key: int) -> tuple[NDArray[Any], bool]:
        """In place of a call, where the GPU is to do the last native steps."""
        return self._stretches[-1].take(self._between(head_output, key))

    def _between(self, head_output: NDArray[Any], key: int) -> Any:
        image = self._stretches[0].as_chw(head_output)
        for number, stretch in enumerate(self._stretches[:-1]):
            if number and not stretch.empty:
                image = stretch.as_chw(stretch.run(image, key))
            assert stretch.then is not None
            image = stretch.then(image, key if stretch.view is None else stretch.view.own(key))
        return image

    def arrange(self, column: Any) -> Any:
        """A column of the core's batch as N,C,H,W or N,H,W, or as a list of samples."""
        if self.needs_python:
            return column
        view = self._as_mask if self.result.is_mask else self._stretches[0].as_chw
        return list(map(view, column)) if isinstance(column, list) else view(column)

    def run(self, image: NDArray[Any], key: int) -> Any:
        """The whole pipeline, on one C,H,W image."""
        if not self.result.is_mask:
            return self(self._stretches[0].run(image, key), key)
        planes = (np.ascontiguousarray(plane[..., None]) for plane in image)
        return self._as_mask(np.stack([self.head.apply(x, False, key) for x in planes]))

    def _as_mask(self, values: NDArray[Any]) -> NDArray[Any]:
        cast = self.result.mask_cast
        return values if cast is None else values.astype(cast, copy=False)

    def _split(self, pipeline: Compose, form: ImageSpec) -> list[_Stretch]:
        stretches: list[_Stretch] = []
        alpha = form.channels if form.mode in MODES_WITH_ALPHA else None
        start, steps = form, list[Step]()
        view: _core.BeginView | None = None  # That had begun before this stretch.
        random_steps = 0
        for step in (*pipeline.transforms, None):
            if isinstance(step, Step) and (form.is_mask or not has_callables(step)):
                steps.append(step)
            elif step is None or not form.is_mask:
                conversion = form.conversion
                interleaved = conversion.channels_last if conversion else step is not None
                native = _core.Pipeline(
                    [*([view] if view else []), *natives(steps)],
                    _core.FloatType[conversion.dtype if conversion else "float32"],
                    _core.Layout.interleaved if interleaved else _core.Layout.planar,
                    random_steps,
                    _core.MaskHandling[
                        "widened" if form.is_widened else "as_stored" if form.is_mask else "none"
                    ],
                )
                random_steps += native.random_steps
                view = next((x._native() for x in steps if isinstance(x, BeginView)), view)
                then = None
                if isinstance(step, Lambda):
                    then = self._calling(step, len(stretches), form)
                elif isinstance(step, Branching):
                    then = self._branching(step, random_steps, form)
                    random_steps += 1
                is_empty = all(isinstance(each, BeginView) for each in steps)
                alpha = None if start.conversion else alpha
                stretches.append(
                    _Stretch(native, is_empty, interleaved, alpha, view, then, len(steps))
                )
                start, steps = form, []
            form = form if step is None else step._follow(form)
        return stretches

    def _calling(self, step: Lambda, number: int, form: ImageSpec) -> _InPython:
        output, keeps_size = self._output if form.conversion else None, self._keeps_size
        if output != "torch":
            callables.check_takes_numpy(step.lambd)
        if keeps_size and (part := callables.torchvision_part(step.lambd)) is not None:
            raise ValueError(
                f"masks cannot follow torchvision's {type(part).__name__} inside a pipe; use "
                "turboloader.transforms, or give the whole transform as torchvision's"
            )

        def call(image: Any, key: int) -> Any:
            result = callables.call(step.lambd, image, derive(key, "callable", number), output)
            if keeps_size and callables.is_image(result) and result.shape[1:] != image.shape[1:]:
                raise ValueError(
                    f"{step!r} changed an image's size, and its mask cannot follow a callable; "
                    "use sample_transform, which gets both"
                )
            return result

        return call

    def _branching(self, step: Branching, number: int, form: ImageSpec) -> _InPython:
        """It takes the branch, and the draws, that the core would."""
        choice = step._native()
        branches = [
            CompiledPipeline(x, self._output, form, self._keeps_size) for x in step._branches()
        ]

        def call(image: Any, key: int) -> Any:
            picked, own_key = choice.pick(derive(key, number))
            return branches[picked].run(image, own_key)

        return call
