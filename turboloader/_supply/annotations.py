"""Finds what lies on an image in the sample of a Python dataset: masks, boxes and the like."""

import sys
from typing import Any

import numpy as np
import PIL.Image

from turboloader import _nesting, _tensors


def size_of(value: Any) -> tuple[int, ...] | None:
    """Returns the height and width of what may be an image, or else None."""
    if isinstance(value, PIL.Image.Image):
        return value.height, value.width
    if isinstance(value, np.ndarray) and value.ndim in (2, 3):
        return tuple(value.shape[:2])
    return tuple(value.shape[-2:]) if _tensors.is_tensor(value) and value.ndim >= 2 else None


def is_typed(value: Any) -> bool:
    """Returns whether its type says that it has a place on an image, or is an image."""
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    is_tv_tensor = tv_tensors is not None and isinstance(value, tv_tensors.TVTensor)
    return is_tv_tensor or isinstance(value, PIL.Image.Image)


def _covers(value: Any, size: tuple[int, ...] | None) -> bool:
    """Returns whether it is an array with a value for each pixel of an image of that size."""
    if size is None or size_of(value) is None:
        return False
    return size in (size_of(value), tuple(value.shape[-2:]))


def annotations_in(rest: Any, image: Any) -> list[Any]:
    """Returns the items of `rest`, however deep, that belong with the pixels of `image`."""
    size, found = size_of(image), []

    def note(value: Any) -> Any:
        if is_typed(value) or _covers(value, size):
            found.append(value)
        return value

    _nesting.map_within(note, rest)
    return found


def are_alike_images(first: Any, second: Any) -> bool:
    """Returns whether two items are images of one kind, which an image and its mask are not."""
    if isinstance(first, PIL.Image.Image) and isinstance(second, PIL.Image.Image):
        return first.mode == second.mode
    if type(first) is not type(second) or size_of(first) is None:
        return False
    return bool(first.dtype == second.dtype and first.shape == second.shape)
