"""Applies the loader's transforms to the samples of a Python dataset, and collates them."""

from collections.abc import Mapping
from typing import Any

import torch.utils.data

from turboloader import _nesting, _tensors
from turboloader._arguments import Arguments
from turboloader._seeds import derive, sample_rng
from turboloader.transforms._alone import is_mask, run_on_image
from turboloader.transforms._base import Compose, Step, Transform


class Finisher:
    """`transform`, `sample_transform` and `collate_fn`."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self.transforms = not (arguments.transform is None and arguments.sample_transform is None)

    def transform(self, sample: Any, key: int) -> Any:
        transform, sample_transform = self._arguments.transform, self._arguments.sample_transform
        if isinstance(transform, Mapping):
            if not (isinstance(sample, Mapping) and all(name in sample for name in transform)):
                found = list(sample) if isinstance(sample, Mapping) else type(sample).__name__
                raise ValueError(f"transform names {list(transform)}, but a sample is {found}")
            sample = dict(sample)
            for name, function in transform.items():
                sample[name] = _apply(function, sample[name], derive(key, "field", str(name)))
        elif transform is not None and isinstance(sample, tuple | list):
            sample = _nesting.same_sequence(sample, _apply_to_first(transform, list(sample), key))
        elif transform is not None and isinstance(sample, Mapping):
            raise ValueError(
                f"transform needs to know which of {list(sample)} holds the images; "
                "pass transform={name: ...}"
            )
        else:
            sample = _apply(transform, sample, key)
        if sample_transform is None:
            return sample
        rng = sample_rng(key)
        return _tensors.to_output(sample_transform(_tensors.from_torch(sample), rng), "torch")

    def collate(self, samples: list[Any]) -> Any:
        data: Any = torch.utils.data
        function = self._arguments.collate_fn
        if self._arguments.is_batched:
            return (data.default_collate if function is None else function)(samples)
        return (data.default_convert if function is None else function)(samples[0])


def _apply(function: Any, value: Any, key: int) -> Any:
    if isinstance(function, Transform):
        steps = (function if isinstance(function, Compose) else Compose([function])).transforms
        if any(isinstance(step, Step) for step in steps):
            return run_on_image(function, value, key, "torch")
        for step in steps:
            value = step.lambd(value)  # type: ignore[union-attr]
        return value
    return value if function is None else function(value)


def _apply_to_first(function: Any, items: list[Any], key: int) -> list[Any]:
    """Items that are torchvision's masks follow it."""
    chosen = [0, *(at for at in range(1, len(items)) if is_mask(items[at]))]
    if len(chosen) > 1 and type(function).__module__.startswith("torchvision.transforms.v2"):
        results = function([items[at] for at in chosen])
    elif isinstance(function, Transform):
        results = [
            _apply(function, items[0], key),
            *(run_on_image(function, items[at], key, "torch") for at in chosen[1:]),
        ]
    else:
        results = [function(items[0])]
    for at, result in zip(chosen, results, strict=False):
        items[at] = result
    return items
