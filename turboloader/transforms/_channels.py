"""Steps that give every image three channels."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

from turboloader._fields import levels
from turboloader._fields.image_spec import COLOUR_SPACES, ImageSpec
from turboloader.transforms._base import Compose, Lambda, Step, Transform
from turboloader.transforms._color import Grayscale


@dataclass(frozen=True, repr=False)
class RGB(Step):
    """Converts the image to RGB. Grey is repeated in three channels, and alpha is dropped.

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        assert T.RGB()(np.zeros((28, 28), "uint8")).shape == (3, 28, 28)
        ```
    """

    def _native(self) -> None:
        """The core has no such step, so `_resolved` puts others in its place."""

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        if (spec.channels or 0) > 4:
            raise ValueError(f"RGB cannot tell what the colours of {spec.channels} channels are")
        if spec.mode in COLOUR_SPACES and spec.conversion is not None:
            raise ValueError(f"on {spec.mode} images, RGB must come before ToTensor and Normalize")
        return dataclasses.replace(spec, channels=3, mode=None)

    def _resolved(self, spec: ImageSpec) -> Transform:
        if spec.mode in COLOUR_SPACES:
            return Lambda(lambda image: levels.to_image(image, spec.mode).convert("RGB"))
        return _with_channels(spec, most=3)


@dataclass(frozen=True, repr=False)
class RepeatGrey(RGB):
    """Does what torchvision's `RGB` does to a tensor, of which it drops no channel."""

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        return spec if (spec.channels or 3) >= 3 else super()._image_spec(spec)

    def _resolved(self, spec: ImageSpec) -> Transform:
        return Compose([]) if (spec.channels or 0) >= 3 else _with_channels(spec, most=None)


def _with_channels(spec: ImageSpec, most: int | None) -> Transform:
    """Returns a step that repeats grey three times, and keeps at most so many other channels."""
    if spec.channels == 3:
        return Compose([])
    if spec.channels in (1, 2) and spec.dtype == "uint8":
        return Grayscale(3)
    return Lambda(functools.partial(_pick_channels, most=most, is_chw=spec.conversion is not None))


def _pick_channels(image: Any, most: int | None, is_chw: bool) -> Any:
    kept = [0, 0, 0] if image.shape[0 if is_chw else 2] < 3 else slice(most)
    return image[kept] if is_chw else image[..., kept]
