"""Makes deferred images, finds their `Pixels`, and turns them into ordinary images."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
from PIL.Image import Image

from turboloader._workers.deferred.pixels import Pixels, Shape, Source
from turboloader._workers.deferred.session import Session, this_thread

MODES = ("L", "RGB")  # An image of any other mode is never deferred.
_MAX_PIXELS = 2**26  # Pillow warns of larger images or refuses them, so those are left to it.
_MAX_HELD_BYTES = 32 << 20
_ATTRIBUTE = "_turboloader_pixels"


def current_session() -> Session:
    assert this_thread.session is not None
    return this_thread.session


def can_be_deferred(size: tuple[int, int]) -> bool:
    limit = min(PIL.Image.MAX_IMAGE_PIXELS or _MAX_PIXELS, _MAX_PIXELS)
    return min(size) > 0 and size[0] * size[1] <= limit


def is_large(size: tuple[int, int]) -> bool:
    """Pillow and torch finish with a smaller image sooner than it can be handed to the core."""
    return size[0] * size[1] >= 64 * 64


def shape_of(image: Image) -> Shape:
    return image.height, image.width, len(image.mode)


def deferred_pixels(image: Any) -> Pixels | None:
    """Returns the pixels of an image that is deferred, and None for anything else."""
    return vars(image).get(_ATTRIBUTE) if isinstance(image, Image) else None


def pixels_of(image: Any, adopt: bool = False) -> Pixels | None:
    """Loads an image as Pillow's functions do first, and returns its pixels if they are deferred.

    With `adopt`, those of an ordinary image are copied. That pays before a costly operation.
    """
    if not isinstance(image, Image) or image.mode not in MODES or image.palette is not None:
        return None
    if (pixels := deferred_pixels(image)) is not None or not can_be_deferred(image.size):
        return pixels
    declared = image.mode, image.size
    image.load()
    pixels = deferred_pixels(image)
    if pixels is None and adopt and (image.mode, image.size) == declared:
        limit_memory()
        levels = np.frombuffer(image.tobytes(), np.uint8).reshape(shape_of(image))
        return Source(current_session(), levels, shape_of(image))
    return pixels


def defer(image: Image, pixels: Pixels) -> None:
    vars(image)[_ATTRIBUTE] = pixels
    current_session().track(image)


def derived(
    image: Image,
    pixels: Pixels,
    steps: Sequence[Any] = (),
    *,
    size: tuple[int, int] | None = None,
    mode: str | None = None,
) -> Image:
    """Returns the deferred image that the steps make of `image`, whose pixels these are."""
    result = Image()
    # Pillow's manual gives these two attributes to those who write an image without pixels.
    result._mode, result._size = mode or image.mode, size or image.size
    result.info = {key: copy.copy(x) if type(x) is list else x for key, x in image.info.items()}
    defer(result, Pixels(pixels, steps, shape_of(result)) if steps else pixels)
    return result


def forget_pixels(image: Image) -> None:
    vars(image).pop(_ATTRIBUTE, None)


def make_ordinary(image: Image) -> None:
    if (pixels := deferred_pixels(image)) is not None:
        height, width, channels = pixels.shape
        mode = "L" if channels == 1 else "RGB"  # `putpalette` may have changed the image's own.
        image.im = PIL.Image.frombytes(mode, (width, height), pixels.interleaved().data).im


def limit_memory() -> None:
    """Stops a batch of small images from holding on to all the large ones that they come from."""
    session = current_session()
    if session.new_bytes > _MAX_HELD_BYTES:
        session.new_bytes = 0
        for image in session.living_images():
            pixels = deferred_pixels(image)
            if pixels is not None and math.prod(pixels.shape) < pixels.source.held_bytes:
                make_ordinary(image)
