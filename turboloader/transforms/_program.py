"""Runs a pipeline: stretches of native steps in the core, and Python callables between them.

Between stretches an image is a C,H,W NumPy array, perhaps a view of H,W,C memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turboloader import _core, _pillow, _tensors
from turboloader._fields import MODES_WITH_ALPHA
from turboloader._seeds import choose_seed, derive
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


def _check_callable(step: Lambda) -> None:
    if type(step.lambd).__module__.startswith("torchvision.transforms"):
        # Given a NumPy array, torchvision's v2 steps return it untouched and say nothing.
        raise TypeError(
            f"torchvision's {type(step.lambd).__name__} cannot take the NumPy array that it would "
            "get here; use turboloader.transforms, or put it after ToTensor() with torch output"
        )


def _from_user(value: Any, arrays_are_chw: bool) -> Any:
    """An image as C,H,W; anything else as it is."""
    if _tensors.is_tensor(value):
        return _tensors.to_numpy(value)
    if isinstance(value, PIL.Image.Image):
        looked_up = {"P": "RGB", "1": "L"}.get(value.mode)
        return np.moveaxis(_pillow.to_array(value.convert(looked_up) if looked_up else value), 2, 0)
    if isinstance(value, np.ndarray) and value.ndim in (2, 3) and not arrays_are_chw:
        return np.moveaxis(np.atleast_3d(value), 2, 0)
    return value


def _is_image(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 3


class Program:
    """A pipeline, prepared for images of `channels` channels and for one output type."""

    def __init__(
        self, steps: Sequence[Step | Lambda], output: str, channels: int, has_alpha: bool
    ) -> None:
        _check_channels(steps, channels)
        self._stretches = _split(steps)
        self._output = output
        self._channels_with_alpha = channels if has_alpha else None
        self.head = self._stretches[0].pipeline
        self.needs_python = len(self._stretches) > 1
        self.is_random = any(stretch.pipeline.random_steps for stretch in self._stretches)
        self.makes_bfloat16 = any(isinstance(s, ToTensor) and s.dtype == "bfloat16" for s in steps)
        if self.makes_bfloat16 and output != "torch":
            raise ValueError("NumPy has no bfloat16; use torch tensors, or float16")
        for stretch in self._stretches:
            if stretch.then is not None and not (stretch.is_tensor and output == "torch"):
                _check_callable(stretch.then)

    def __call__(self, head_output: NDArray[Any], key: int) -> Any:
        """All that follows the head, for one sample. The core calls this on its workers."""
        stretch = self._stretches[0]
        image = stretch.as_chw(head_output)
        for following in self._stretches[1:]:
            image = self._call_user(stretch, image)
            if not following.empty:
                output = self._run_native(following, image, key, stretch.is_tensor)
                image = following.as_chw(output)
            stretch = following
        return image

    def arrange(self, column: Any) -> Any:
        """A column of the core's batch as N,C,H,W, or as a list of samples."""
        last = self._stretches[-1]
        if not self.needs_python:
            return (
                list(map(last.as_chw, column)) if isinstance(column, list) else last.as_chw(column)
            )
        if last.interleaved and all(_is_image(x) and x.shape == column[0].shape for x in column):
            return last.as_chw(np.array([np.moveaxis(image, 0, 2) for image in column]))
        return column

    def run(self, image: NDArray[Any], key: int) -> Any:
        """The whole pipeline, on one C,H,W image."""
        return self(self._run_native(self._stretches[0], image, key, False), key)

    def _call_user(self, stretch: _Stretch, image: Any) -> Any:
        assert stretch.then is not None
        if stretch.is_tensor:
            image = _tensors.to_output(image, self._output)
        elif _is_image(image):
            image = np.require(np.moveaxis(image, 0, 2), requirements=["C", "W"])
        result = stretch.then.lambd(image)
        if result is None:
            raise TypeError(f"{stretch.then!r} returned None; it must return the image")
        return _from_user(result, arrays_are_chw=stretch.is_tensor)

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


def run_alone(steps: Sequence[Step | Lambda], given: Any, seed: int | None) -> Any:
    """What calling a transform does."""
    output = "torch" if _tensors.is_tensor(given) else "numpy"
    image = _from_user(given, arrays_are_chw=False)
    if not _is_image(image):
        found = f"shape {tuple(given.shape)}" if hasattr(given, "shape") else type(given).__name__
        raise TypeError(f"expected a PIL image, an H,W,C array or a C,H,W tensor, found {found}")
    has_alpha = isinstance(given, PIL.Image.Image) and given.mode in MODES_WITH_ALPHA
    program = Program(steps, output, len(image), has_alpha)
    key = derive(choose_seed(seed), SHARED_STREAM) if program.is_random else 0
    try:
        return _tensors.to_output(program.run(image, key), output)
    except _core.BadSample as error:
        raise ValueError(str(error)) from None
