"""Gives a torchvision dataset's labels the form in which its own `__getitem__` returns them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from turboloader._util import tensors
from turboloader._util.seeds import derive


@dataclass(frozen=True)
class Targets:
    """Says what becomes of the labels that the core has read, before user code gets them."""

    kind: Literal["python", "numpy", "torch"] = "python"  # This library's type holds each label.
    transform: Callable[[Any], Any] | None = None  # This is the dataset's `target_transform`.

    def of(self, labels: Any, keys: Sequence[int]) -> list[Any]:
        """Returns the target of each sample, given the batch's labels and its samples' keys."""
        if self.kind == "python":
            labels = np.asarray(labels).tolist()
        elif self.kind == "torch":
            labels = map(tensors.to_torch, labels)
        if self.transform is None:
            return list(labels)
        from turboloader._util.generators import seeded  # This imports torch, which is optional.

        with seeded(derive(keys[0], "targets")):
            return list(map(self.transform, labels))
