"""Finds what lies on an image in the sample of a Python dataset: masks, boxes and the like."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import PIL.Image

from turboloader._util import nesting, tensors

_KEYS = {"bbox", "bboxes", "boxes", "keypoints", "mask", "masks", "segmentation"}


def size_of(value: Any) -> tuple[int, ...] | None:
    """Returns the height and width of what may be an image, or else None."""
    if isinstance(value, PIL.Image.Image):
        return value.height, value.width
    if isinstance(value, np.ndarray) and value.ndim in (2, 3):
        return tuple(value.shape[:2])
    return tuple(value.shape[-2:]) if tensors.is_tensor(value) and value.ndim >= 2 else None


def is_tv_tensor(value: Any) -> bool:
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(value, tv_tensors.TVTensor)


def is_typed(value: Any) -> bool:
    """Returns whether its type says that it has a place on an image, or is an image."""
    return is_tv_tensor(value) or isinstance(value, PIL.Image.Image)


def _covers(value: Any, size: tuple[int, ...] | None) -> bool:
    """Returns whether it is an array for the pixels of such an image, or for blocks of them."""
    if size is None or size_of(value) is None:
        return False
    sizes = {size, *((size[0] // n, size[1] // n) for n in (2, 4, 8) if min(size) > 4 * n)}
    return not sizes.isdisjoint([size_of(value), tuple(value.shape[-2:])])


def _named(value: Any) -> Iterator[Any]:
    """Yields the items whose keys say that they lie on an image, as "boxes" does."""
    if isinstance(value, Mapping):
        yield from (item for key, item in value.items() if key in _KEYS and item is not None)
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _named(item)


def annotations_in(rest: Any, image: Any) -> list[Any]:
    """Returns the items of `rest`, however deep, that belong with the pixels of `image`."""
    size, found = size_of(image), []

    def note(value: Any) -> Any:
        if is_typed(value) or _covers(value, size):
            found.append(value)
        return value

    nesting.map_within(note, rest)
    return found + [each for each in _named(rest) if not annotations_in([each], image)]


def are_alike_images(first: Any, second: Any) -> bool:
    """Returns whether two items are images of one kind, which an image and its mask are not."""
    if isinstance(first, PIL.Image.Image) and isinstance(second, PIL.Image.Image):
        return first.mode == second.mode
    if type(first) is not type(second) or size_of(first) is None:
        return False
    return bool(first.dtype == second.dtype and first.shape == second.shape)
