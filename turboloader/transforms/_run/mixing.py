"""Runs `MixUp` and `CutMix` on a batch of NumPy arrays or tensors."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._util import nesting, tensors
from turboloader.transforms._mixing import Mix, MixUp

_BLOCK_BYTES = 2**17  # Two blocks and a product stay in the L2 cache.


def apply(
    step: Mix, batch: Any, key: int, in_place: bool, on_host: Mapping[int, Any], is_hwc: bool
) -> Any:
    """Returns the mixed batch. The last three arguments are those of `batch_transforms.run`."""
    values = list(batch.values() if isinstance(batch, Mapping) else batch)
    at = _find_labels(step, batch, values)
    first = int(at == 0)
    images, labels = values[first], _soft_labels(step, values[at], on_host)
    if getattr(images, "ndim", 0) < 4 or len(images) != len(labels):
        found = f"shape {tuple(images.shape)}" if hasattr(images, "shape") else "no array"
        raise ValueError(
            f"{type(step).__name__} takes the first field as {len(labels)} images, N,C,H,W, "
            f"but found {found}"
        )
    values[first], values[at] = images if in_place else _copy(images), labels
    mix_images = _mix_up if isinstance(step, MixUp) else _cut_mix
    images = tensors.channels_first(values[first]) if is_hwc else values[first]
    _blend(labels, mix_images(step, images, _core.Draws(key)))
    if isinstance(batch, Mapping):
        return dict(zip(batch, values, strict=True))
    return nesting.same_sequence(batch, values)


def _find_labels(step: Mix, batch: Any, values: list[Any]) -> int:
    """Returns the position of the labels among the batch's values."""
    if not isinstance(batch, tuple | list | Mapping) or len(values) < 2:
        raise ValueError(
            f"{type(step).__name__} needs a batch of images and labels, but found one field"
        )
    if step.labels_getter == "default":
        return 1
    labels = step.labels_getter(batch)
    for at, value in enumerate(values):
        if value is labels:
            return at
    raise ValueError("labels_getter must give one of the batch's fields, as it is")


def _soft_labels(step: Mix, labels: Any, on_host: Mapping[int, Any]) -> Any:
    """Returns the labels as a new array or tensor of floats, with a column for each class."""
    name, classes = type(step).__name__, step.num_classes
    if getattr(labels, "ndim", 0) not in (1, 2):
        found = f"shape {tuple(labels.shape)}" if hasattr(labels, "shape") else "no array"
        raise ValueError(f"{name} needs labels of shape (N,) or (N, classes), but found {found}")
    is_tensor = tensors.is_tensor(labels)
    if labels.ndim == 2:
        if classes not in (None, labels.shape[1]):
            raise ValueError(f"num_classes is {classes}, but labels have {labels.shape[1]}")
        if _is_float(labels):
            return _copy(labels)
        return labels.float() if is_tensor else labels.astype(np.float32)
    if classes is None:
        raise ValueError(f"{name} needs num_classes, since the labels are class numbers")
    numbers = tensors.to_numpy(on_host.get(id(labels), labels)) if is_tensor else labels
    if (wrong := ~np.isin(numbers, np.arange(classes))).any():
        raise ValueError(
            f"with num_classes={classes}, labels go from 0 to {classes - 1}, but one is "
            f"{numbers[wrong][0]}"
        )
    if is_tensor and not labels.is_cpu:
        import torch

        zeros = labels.new_zeros((len(labels), classes), dtype=torch.float32)
        return zeros.scatter_(1, labels.long()[:, None], 1)
    soft = np.zeros((len(numbers), classes), np.float32)
    soft[np.arange(len(numbers)), numbers.astype(np.intp)] = 1
    return tensors.to_torch(soft) if is_tensor else soft


def _mix_up(step: Mix, images: Any, draws: _core.Draws) -> float:
    """Blends the images in place, and returns the share of each that is still its own."""
    if not _is_float(images):
        raise ValueError(f"MixUp needs floats, not {images.dtype}; add ToTensor() to transform")
    share = draws.beta(step.alpha)
    _blend(images, share)
    return share


def _cut_mix(step: Mix, images: Any, draws: _core.Draws) -> float:
    """Pastes rectangles in place, and returns the share of each image that is still its own."""
    reach = math.sqrt(1 - draws.beta(step.alpha)) / 2

    def span(length: int) -> slice:
        middle, half = draws.below(length), int(reach * length)
        return slice(max(middle - half, 0), min(middle + half, length))

    def paste(own: Any, previous: Any) -> None:
        own[...] = previous if isinstance(own, np.ndarray) else previous.clone()

    height, width = images.shape[-2:]
    patch = images[..., span(height), span(width)]
    _with_previous(patch, paste)
    return float(1 - patch.shape[-2] * patch.shape[-1] / (height * width))


def _copy(values: Any) -> Any:
    return values.clone() if tensors.is_tensor(values) else values.copy("K")


def _is_float(values: Any) -> bool:
    return "float" in str(values.dtype)


def _with_previous(rows: Any, change: Callable[[Any, Any], None]) -> None:
    """Calls `change(some rows, the rows before them)`, going backwards so that those are intact.

    NumPy does the work where it can, since torch's threads would crowd out the loader's.
    """
    step = len(rows)
    if tensors.is_tensor(rows) and rows.is_cpu and not rows.requires_grad:
        rows = rows if "bfloat16" in str(rows.dtype) else rows.numpy()
    if isinstance(rows, np.ndarray):
        step = max(_BLOCK_BYTES // max(rows[0].nbytes, 1), 1)
    last = _copy(rows[-1:])
    for end in range(len(rows), 1, -step):
        start = max(end - step, 1)
        change(rows[start:end], rows[start - 1 : end - 1])
    change(rows[:1], last)


def _blend(rows: Any, share: float) -> None:
    def change(own: Any, previous: Any) -> None:
        other = previous * (1 - share)
        own *= share
        own += other

    _with_previous(rows, change)
