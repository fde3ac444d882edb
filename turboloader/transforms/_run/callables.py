"""Hands an image to a user's callable, and makes sense of what comes back.

On our side of a callable an image is a C,H,W NumPy array, perhaps a view of H,W,C memory.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import PIL.Image

from turboloader._fields import levels
from turboloader._util import nesting, tensors
from turboloader._util.seeds import derive
from turboloader.transforms._torchvision_classes import torchvision_part


def is_image(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 3


def to_chw(value: Any) -> Any:
    """Returns a tensor, PIL image, H,W,C array or H,W array as C,H,W, and all else as it is."""
    if tensors.is_tensor(value):
        return tensors.to_numpy(value)
    if isinstance(value, PIL.Image.Image):
        looked_up = {"P": "RGB", "1": "L"}.get(value.mode)
        value = levels.to_array(value.convert(looked_up) if looked_up else value)
    if isinstance(value, np.ndarray) and value.ndim in (2, 3):
        return np.moveaxis(np.atleast_3d(value), 2, 0)
    return value


def to_hwc(value: Any) -> Any:
    return np.require(np.moveaxis(value, 0, 2), None, ["C", "W"]) if is_image(value) else value


@dataclass
class CallContext:
    """The state of a callable at work on one sample. It may call pipelines, as in `(p(x), p(x))`.

    Those pipelines draw from the sample's key, so that the batch still depends only on the seed.
    They return C,H,W where the callable is expected to return H,W,C, so their results are kept in
    order to recognise them.
    """

    key: int
    results: list[Any] = field(default_factory=list)

    def next_seed(self) -> int:
        return derive(self.key, len(self.results))

    def is_chw(self, value: Any) -> bool:
        # Shapes count too, so that arithmetic on a result keeps its layout. A cube is ambiguous.
        return is_image(value) and any(
            value is result or (value.shape == result.shape and len(set(value.shape)) > 1)
            for result in filter(is_image, self.results)
        )


current_call: ContextVar[CallContext | None] = ContextVar("current_call", default=None)


@contextlib.contextmanager
def calling(key: int) -> Iterator[CallContext]:
    token = current_call.set(context := CallContext(key))
    try:
        yield context
    finally:
        current_call.reset(token)


def call(function: Callable[[Any], Any], image: Any, key: int, output: str | None) -> Any:
    """Calls the function on an image. `output` is its type after `ToTensor`, and None before."""
    given = tensors.to_output(image, output) if output else nesting.map_leaves(to_hwc, image)
    with calling(key) as context:
        result = function(given)
    if result is None:
        raise TypeError(f"{function!r} returned None; it must return the image")

    def take(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            # A matrix beside an image in a tuple is no image, though a matrix alone is.
            beside = value is not result and value.ndim == 2
            if output or beside or context.is_chw(value):
                return value
        return to_chw(value)

    return nesting.map_leaves(take, result)


def check_takes_numpy(function: Any) -> None:
    """Refuses torchvision's steps, since those of v2 silently return a NumPy array unchanged."""
    if (part := torchvision_part(function)) is not None:
        raise TypeError(
            f"torchvision's {type(part).__name__} cannot take the NumPy array that it would "
            "get here; use turboloader.transforms, or put it after ToTensor() with torch output"
        )
