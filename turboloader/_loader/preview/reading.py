"""Turns the values of one sample into pictures and a caption, going by their shapes and types."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from turboloader._loader.preview.objects import Objects
from turboloader._util import tensors
from turboloader._util.errors import printable
from turboloader.transforms._run.callables import to_chw

Scale: TypeAlias = Sequence[Any]  # The Normalize steps that an image has been through.


class Panel(NamedTuple):
    pixels: NDArray[np.uint8]  # H,W,3
    mask: NDArray[Any] | None
    objects: Objects = Objects()


class Shown(NamedTuple):
    panels: list[Panel]
    caption: str


def read_sample(values: list[Any], scales: list[Scale], classes: list[str]) -> Shown:
    images, masks, words = [], [], []
    for value in values:
        if isinstance(value, PIL.Image.Image):
            value = np.asarray(value) if value.mode == "P" else to_chw(value)
        rank = value.ndim if isinstance(value, np.ndarray) else 0
        if rank == 3:
            is_hwc = value.shape[2] <= 4 < value.shape[0]
            images.append(np.moveaxis(value, 2, 0) if is_hwc else value)
        elif rank == 2:
            masks.append(value)
        else:
            words.append(_describe(value, classes))
    if not images and masks:
        images.append(masks.pop(0)[None])
    if not images:
        raise ValueError("preview shows images, and these samples hold none")

    panels = []
    for number, image in enumerate(images):
        mask = masks[number % len(masks)] if masks else None
        fits = mask is not None and mask.shape == image.shape[1:]
        scale = scales[number % len(scales)] if scales else ()
        panels.append(Panel(_levels(image, scale), mask if fits else None))
    if masks:
        words.append(f"mask: {' '.join(map(str, np.unique(masks[0])[:40]))}")
    return Shown(panels, ", ".join(filter(None, words)) or "x".join(map(str, images[0].shape)))


def _levels(image: NDArray[Any], scale: Scale) -> NDArray[np.uint8]:
    if image.dtype != np.uint8:
        values = tensors.to_float32(image)
        for step in reversed(scale):
            mean, std = (np.reshape(np.array(x), (-1, 1, 1)) for x in (step.mean, step.std))
            if {len(mean), len(std)} <= {1, len(values)}:
                values = values * std + mean
        values = np.nan_to_num(values, posinf=0, neginf=0)
        # Noise may stray out of range. If much does, the scale is the data's own.
        if np.mean((values < -0.01) | (values > 1.01)) > 0.4:
            values = (values - values.min()) / (np.ptp(values) or 1)
        image = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
    return np.moveaxis(image[[0, 1, 2] if len(image) >= 3 else [0, 0, 0]], 0, 2)


def _describe(value: Any, classes: list[str]) -> str:
    def name(number: int) -> str:
        return classes[number] if 0 <= number < len(classes) else str(number)

    if isinstance(value, str):
        return printable(os.path.basename(value) if os.path.exists(value) else value[:200])
    array = np.asarray(value)
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        return ""
    if array.ndim == 0:
        return name(int(array)) if array.dtype.kind in "iu" else f"{array:.3g}"
    if array.dtype.kind == "f" and array.min(initial=0) >= 0 and abs(array.sum() - 1) < 1e-3:
        likeliest = np.argsort(-array)[:2]
        return " + ".join(f"{array[n]:.0%} {name(n)}" for n in likeliest if array[n] >= 0.005)
    return np.array2string(array, precision=2, threshold=6)
