"""Steps that mix each sample of a batch with the one before it."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step


@dataclass(frozen=True, repr=False)
class Mix(Step):
    """The arguments that `MixUp` and `CutMix` share."""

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


@dataclass(frozen=True, repr=False)
class MixUp(Mix):
    """Blends each image and label of a batch with the one before it.

    Give it to `Loader` as `batch_transform`. The first field holds the images, as floats. The
    labels are class numbers or rows of probabilities.

    Args:
        alpha: The share of each sample is drawn once for the batch, from Beta(alpha, alpha).
        num_classes: The number of classes, which is needed if the labels are class numbers.
        labels_getter: A function that picks the labels from a batch. By default they are the second
            field.

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        images, labels = np.zeros((4, 3, 32, 32), "float32"), np.arange(4)
        images, soft_labels = T.MixUp(num_classes=10)((images, labels))
        ```
    """


@dataclass(frozen=True, repr=False)
class CutMix(Mix):
    """Pastes a rectangle of the previous image into each image, and mixes labels by its area.

    Give it to `Loader` as `batch_transform`. The first field holds the images. The labels are class
    numbers or rows of probabilities.

    Args:
        alpha: The share of each sample is drawn once for the batch, from Beta(alpha, alpha).
        num_classes: The number of classes, which is needed if the labels are class numbers.
        labels_getter: A function that picks the labels from a batch. By default they are the second
            field.

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        images, labels = np.zeros((4, 3, 32, 32), "float32"), np.arange(4)
        images, soft_labels = T.CutMix(num_classes=10)((images, labels))
        ```
    """
