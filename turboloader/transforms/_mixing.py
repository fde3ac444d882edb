"""Steps that mix each sample of a batch with the one before it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._util import checks, nesting, tensors
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step

_BLOCK_BYTES = 2**17  # Two blocks and a product stay in the L2 cache.


def _copy(values: Any) -> Any:
    return values.clone() if tensors.is_tensor(values) else values.copy("K")


def _is_float(values: Any) -> bool:
    return bool(
        values.is_floating_point() if tensors.is_tensor(values) else values.dtype.kind == "f"
    )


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


@dataclass(frozen=True, repr=False)
class Mix(Step):
    _: KW_ONLY
    alpha: float = 1.0
    num_classes: int | None = None
    labels_getter: Any = "default"

    _takes_batches = True

    def _native(self) -> None:
        if parse.number("alpha", self.alpha) < 1e-30:
            raise ValueError(f"alpha must be positive, not {self.alpha!r}")
        if self.num_classes is not None:
            checks.integer("num_classes", self.num_classes, 1)
        if not (callable(self.labels_getter) or self.labels_getter == "default"):
            raise ValueError(
                f"labels_getter must be 'default' or a callable, not {self.labels_getter!r}"
            )

    def _mix_images(self, images: Any, draws: _core.Draws) -> float:
        """In place. Gives the share of each that is still its own."""
        raise NotImplementedError

    def _apply(self, batch: Any, key: int, in_place: bool, on_host: Mapping[int, Any]) -> Any:
        values = list(batch.values() if isinstance(batch, Mapping) else batch)
        at = self._find_labels(batch, values)
        first = int(at == 0)
        images, labels = values[first], self._soft(values[at], on_host)
        if getattr(images, "ndim", 0) < 4 or len(images) != len(labels):
            found = f"shape {tuple(images.shape)}" if hasattr(images, "shape") else "no array"
            raise ValueError(
                f"{type(self).__name__} takes the first field as {len(labels)} images, N,C,H,W, "
                f"but found {found}"
            )
        values[first], values[at] = images if in_place else _copy(images), labels
        _blend(labels, self._mix_images(values[first], _core.Draws(key)))
        if isinstance(batch, Mapping):
            return dict(zip(batch, values, strict=True))
        return nesting.same_sequence(batch, values)

    def _find_labels(self, batch: Any, values: list[Any]) -> int:
        if not isinstance(batch, tuple | list | Mapping) or len(values) < 2:
            raise ValueError(
                f"{type(self).__name__} needs a batch of images and labels, but found one field"
            )
        if self.labels_getter == "default":
            return 1
        labels = self.labels_getter(batch)
        for at, value in enumerate(values):
            if value is labels:
                return at
        raise ValueError("labels_getter must give one of the batch's fields, as it is")

    def _soft(self, labels: Any, on_host: Mapping[int, Any]) -> Any:
        """A new array or tensor of floats, with a column for each class."""
        name, classes = type(self).__name__, self.num_classes
        if getattr(labels, "ndim", 0) not in (1, 2):
            found = f"shape {tuple(labels.shape)}" if hasattr(labels, "shape") else "no array"
            raise ValueError(
                f"{name} needs labels of shape (N,) or (N, classes), but found {found}"
            )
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


@dataclass(frozen=True, repr=False)
class MixUp(Mix):
    """Blends images and labels, by one share for the batch that is drawn from Beta(alpha, alpha).

    It is a `batch_transform`. The first field is the images, as floats; the second, or what
    `labels_getter(batch)` gives, is class numbers or rows of probabilities.
    """

    def _mix_images(self, images: Any, draws: _core.Draws) -> float:
        if not _is_float(images):
            raise ValueError(f"MixUp needs floats, not {images.dtype}; add ToTensor() to transform")
        share = draws.beta(self.alpha)
        _blend(images, share)
        return share


@dataclass(frozen=True, repr=False)
class CutMix(Mix):
    """As `MixUp`, but pastes in a rectangle of the other image, and mixes labels by its area."""

    def _mix_images(self, images: Any, draws: _core.Draws) -> float:
        reach = math.sqrt(1 - draws.beta(self.alpha)) / 2

        def span(length: int) -> slice:
            middle, half = draws.below(length), int(reach * length)
            return slice(max(middle - half, 0), min(middle + half, length))

        def paste(own: Any, previous: Any) -> None:
            own[...] = previous if isinstance(own, np.ndarray) else previous.clone()

        height, width = images.shape[-2:]
        patch = images[..., span(height), span(width)]
        _with_previous(patch, paste)
        return float(1 - patch.shape[-2] * patch.shape[-1] / (height * width))
