"""Calls the transforms of other libraries, on the input that each expects and with our seed."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from turboloader._fields import levels
from turboloader._fields.image_spec import ImageSpec
from turboloader._util import tensors
from turboloader._util.errors import require
from turboloader._util.seeds import derive
from turboloader.transforms._adapters import Adapter, Albumentations, Torchvision
from turboloader.transforms._run.callables import current_call


def function_of(step: Adapter, spec: ImageSpec) -> Callable[[Any], Any]:
    """Returns a function of an H,W,C array, to be called as a user's callable is."""
    require("torch", repr(step))
    if isinstance(step, Albumentations):
        return lambda image: albument(step, image=image)["image"]
    return functools.partial(_call_with_pil, step, spec)


def albument(step: Albumentations, **targets: Any) -> Any:
    compose: Any = step.lambd
    with _seeded() as key:
        own_key = derive(key, "albumentations")
        compose.set_random_state(np.random.default_rng(own_key), random.Random(own_key))
        return compose(**targets)


def _call_with_pil(step: Adapter, spec: ImageSpec, image: Any) -> Any:
    if isinstance(image, np.ndarray):
        if isinstance(step, Torchvision) and (spec.dtype != "uint8" or image.shape[2] > 4):
            image = tensors.to_torch(np.moveaxis(image, 2, 0))
        else:
            image = levels.to_image(image, spec.mode)
    with _seeded():
        return step.lambd(image)


@contextlib.contextmanager
def _seeded() -> Iterator[int]:
    """Seeds the global generators with the key of the call that is under way, and yields it."""
    from turboloader._util.generators import seeded  # This imports torch, which is optional.

    context = current_call.get()
    assert context is not None
    with seeded(context.key):
        yield context.key
