"""Runs a pipeline: stretches of native steps in the core, and Python callables between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turboloader import _core, _tensors
from turboloader._fields import MODES_WITH_ALPHA
from turboloader._seeds import choose_seed, derive
from turboloader.transforms import _callables
from turboloader.transforms._base import Lambda, Step
from turboloader.transforms._values import Normalize, ToTensor

SHARED_STREAM = 0

_NATIVE_TYPES = [np.dtype(name) for name in ("uint8", "uint16", "int16", "float32")]


class _Stretch(NamedTuple):
    """Native steps in a row, perhaps none, and the callable that follows them."""

    pipeline: _core.Pipeline
    empty: bool
    interleaved: bool
    is_tensor: bool  # ToTensor has been passed by its end.
    then: Lambda | None

    def as_chw(self, output: NDArray[Any]) -> NDArray[Any]:
        """Of one output of the pipeline, or a batch of them."""
        return np.moveaxis(output, -1, -3) if self.interleaved else output


def _split(steps: Sequence[Step | Lambda]) -> list[_Stretch]:
    stretches = []
    native: list[Any] = []
    conversion: ToTensor | None = None
    random_steps = 0
    for step in (*steps, None):
        if isinstance(step, Step):
            native.append(step._native())
            if isinstance(step, ToTensor):
                conversion = step
            elif isinstance(step, Normalize):
                conversion = conversion or ToTensor()
            continue
        interleaved = conversion.channels_last if conversion else step is not None
        pipeline = _core.Pipeline(
            native,
            _core.FloatType[conversion.dtype if conversion else "float32"],
            _core.Layout.interleaved if interleaved else _core.Layout.planar,
            random_steps,
        )
        stretches.append(_Stretch(pipeline, not native, interleaved, bool(conversion), step))
        random_steps += pipeline.random_steps
        native = []
    return stretches


def _check_channels(steps: Sequence[Step | Lambda], channels: int) -> None:
    for step in steps:
        if isinstance(step, Lambda):  # It may change their number.
            return
        for name, values in step._per_channel().items():
            if isinstance(values, tuple) and len(values) not in (1, channels):
                raise ValueError(
                    f"{name} has {len(values)} values in {step!r}, but the image has {channels} "
                    "channel(s); give one value, or one for each channel"
                )


class Program:
    """A pipeline, prepared for images of `channels` channels and for one output type."""

    def __init__(
        self, steps: Sequence[Step | Lambda], output: str, channels: int | None, has_alpha: bool
    ) -> None:
        if channels is not None:
            _check_channels(steps, channels)
        self._stretches = _split(steps)
        self._output = output
        self._channels_with_alpha = channels if has_alpha else None
        self.head = self._stretches[0].pipeline
        self.needs_python = len(self._stretches) > 1
        self.channels_last = self._stretches[-1].interleaved
        self.is_random = any(stretch.pipeline.random_steps for stretch in self._stretches)
        self.makes_bfloat16 = any(isinstance(s, ToTensor) and s.dtype == "bfloat16" for s in steps)
        if self.makes_bfloat16 and output != "torch":
            raise ValueError("NumPy has no bfloat16; use torch tensors, or float16")
        for stretch in self._stretches:
            if stretch.then is not None and not (stretch.is_tensor and output == "torch"):
                _callables.check_takes_numpy(stretch.then.lambd)

    def __call__(self, head_output: NDArray[Any], key: int) -> Any:
        """All that follows the head, for one sample. The core calls this on its workers."""
        stretch = self._stretches[0]
        image = stretch.as_chw(head_output)
        for number, following in enumerate(self._stretches[1:]):
            assert stretch.then is not None
            output_type = self._output if stretch.is_tensor else None
            own_key = derive(key, "callable", number)
            image = _callables.call(stretch.then.lambd, image, own_key, output_type)
            if not following.empty:
                output = self._run_native(following, image, key, stretch.is_tensor)
                image = following.as_chw(output)
            stretch = following
        return image

    def arrange(self, column: Any) -> Any:
        """A column of the core's batch as N,C,H,W, or as a list of samples."""
        if self.needs_python:
            return column
        as_chw = self._stretches[0].as_chw
        return list(map(as_chw, column)) if isinstance(column, list) else as_chw(column)

    def run(self, image: NDArray[Any], key: int) -> Any:
        """The whole pipeline, on one C,H,W image."""
        return self(self._run_native(self._stretches[0], image, key, False), key)

    def _run_native(self, stretch: _Stretch, image: Any, key: int, is_tensor: bool) -> NDArray[Any]:
        if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
            found = f"shape {image.shape}" if hasattr(image, "shape") else type(image).__name__
            raise TypeError(f"a native step needs an image, but the callable before gave {found}")
        pixels = np.moveaxis(image, 0, 2) if image.ndim == 3 else image[..., None]
        native_order = pixels.dtype.newbyteorder("=")
        if native_order not in _NATIVE_TYPES:
            pixels, native_order = _tensors.to_float32(pixels), np.dtype(np.float32)
        has_alpha = pixels.shape[2] == self._channels_with_alpha and not is_tensor
        return stretch.pipeline.apply(np.require(pixels, native_order, ["C", "A"]), has_alpha, key)


def run_alone(
    steps: Sequence[Step | Lambda], given: Any, seed: int | None, output: str | None = None
) -> Any:
    """What calling a transform does."""
    call = _callables.current_call.get()
    output = output or ("torch" if _tensors.is_tensor(given) else "numpy")
    image = given if call and call.is_chw(given) else _callables.to_chw(given)
    if not _callables.is_image(image):
        found = f"shape {tuple(given.shape)}" if hasattr(given, "shape") else type(given).__name__
        raise TypeError(f"expected a PIL image, an H,W,C array or a C,H,W tensor, found {found}")
    has_alpha = isinstance(given, PIL.Image.Image) and given.mode in MODES_WITH_ALPHA
    program = Program(steps, output, len(image), has_alpha)
    if seed is None and call:
        seed = call.next_seed()
    needs_key = program.is_random or program.needs_python
    key = derive(choose_seed(seed), SHARED_STREAM) if needs_key else 0
    try:
        result = _tensors.to_output(program.run(image, key), output)
    except _core.BadSample as error:
        raise ValueError(str(error)) from None
    if call:
        call.results.append(result)
    return result
