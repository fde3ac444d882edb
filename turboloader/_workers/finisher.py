"""Applies the loader's transforms to the samples of a Python dataset, and collates them."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch.utils.data

from turboloader._batch import collation
from turboloader._batch.options import LoaderOptions
from turboloader._batch.routing import Route, Router
from turboloader._util import nesting, tensors
from turboloader._util.seeds import sample_rng
from turboloader._workers.annotations import (
    annotations_in,
    are_alike_images,
    is_tv_tensor,
    is_typed,
    size_of,
)
from turboloader.transforms import _alignment
from turboloader.transforms._base import Transform
from turboloader.transforms._run.single import is_tv_mask, run_on_image
from turboloader.transforms._torchvision_classes import is_v2, is_v2_subclass, skips_arrays

_ADVICE = (
    "give transform= one transform of torchvision.transforms.v2, which moves PIL images and "
    "tv_tensors together, or use sample_transform, which gets the whole sample"
)


class Finisher:
    """Applies `transform`, `sample_transform` and `collate_fn`."""

    def __init__(self, options: LoaderOptions) -> None:
        self._options = options
        self.transforms = not (options.transform is None and options.sample_transform is None)
        self._router = router = Router(options.transform)
        self._shared = None if router.shared is None else _ImageTransform(router.shared)
        self._by_name = {name: _ImageTransform(x) for name, x in (router.by_name or {}).items()}

    def transform(self, sample: Any, key: int) -> Any:
        if self._router.by_name is not None:
            self._check_names(sample)
            sample = _transform_by_name(self._by_name, sample, key)
        elif self._shared is not None:
            sample = _transform_sample(self._shared, sample, key)
        if (sample_transform := self._options.sample_transform) is None:
            return sample
        rng = sample_rng(key)
        return tensors.to_output(sample_transform(tensors.from_torch(sample), rng), "torch")

    def collate(self, samples: list[Any]) -> Any:
        options, data = self._options, torch.utils.data
        return collation.collate(
            samples,
            options.is_batched,
            options.collate_fn,
            data.default_collate,
            data.default_convert,
        )

    def _check_names(self, sample: Any) -> None:
        if not isinstance(sample, Mapping):
            raise ValueError(
                f"transform names {list(self._by_name)}, but a sample is {type(sample).__name__}"
            )
        self._router.check_names(sample, lambda: f"a sample has {list(sample)}")


class _ImageTransform:
    """A transform of one item of a sample, which leaves none of the item's annotations behind."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.function: Any = route.transform
        self.moves = route.moves
        function = route.transform
        self.is_v2 = is_v2(function)
        self.has_steps = _alignment.has_steps(function)
        self._opaque = _alignment.opaque_step(function)
        self._moves_masks = self.has_steps and all(
            isinstance(move.step, Transform) for move in self.moves
        )
        steps = [step for step, _ in _alignment.steps_in(function)]
        self.has_v2_subclass = any(map(is_v2_subclass, steps))
        self._skips_arrays = any(map(skips_arrays, steps[:1]))
        self._functions = route.plain_functions() or []

    def __call__(self, value: Any, key: int) -> Any:
        if self.has_steps:
            return run_on_image(self.function, value, key, "torch")
        self.check_takes(value)
        for function in self._functions:
            value = function(value)
        return value

    def check_takes(self, image: Any) -> None:
        if self._skips_arrays and isinstance(image, np.ndarray):
            raise TypeError(
                "torchvision's v2 steps pass a NumPy image through unchanged; begin the transform "
                "with v2.ToImage(), or use turboloader.transforms"
            )

    def check_v2_moves(self, image: Any, rest: Any) -> None:
        """Refuses annotations that v2 would not move rightly.

        It passes plain tensors through, and takes every PIL image for a picture.
        """
        self.check_takes(image)
        for each in annotations_in(rest, image) if self.moves else []:
            if not (is_tv_tensor(each) or (is_typed(each) and are_alike_images(image, each))):
                raise ValueError(
                    f"{self.moves[0].name} cannot tell how to move the sample's "
                    f"{type(each).__name__}; wrap it in one of torchvision's tv_tensors, such as "
                    "Mask, BoundingBoxes or Image"
                )

    def with_rest(self, image: Any, rest: Any, key: int) -> tuple[Any, Any]:
        """Transforms an image, and the masks in the rest of its sample."""
        size = size_of(image)
        found = [] if size is None else annotations_in(rest, image)
        for annotation in found:
            self._check_follows(annotation, size)
        result = self(image, key)
        followed = {id(x): self(x, key) for x in found if self.has_steps and is_tv_mask(x)}
        # The known steps resize the image as they resize a mask. Without any, its size must stay.
        masks = [followed[id(x)] for x in found if id(x) in followed and size_of(x) == size]
        expected = size_of(masks[0]) if masks else None if self.moves else size
        if any(map(is_typed, found)) and expected and size_of(result) not in (None, expected):
            raise ValueError(
                f"a callable in {self.function!r} changed an image's size, and left the rest of "
                f"its sample behind; {_ADVICE}"
            )
        if followed:
            rest = nesting.map_within(lambda value: followed.get(id(value), value), rest)
        return result, rest

    def _check_follows(self, annotation: Any, size: tuple[int, ...] | None) -> None:
        what = type(annotation).__name__
        if is_tv_mask(annotation) and self._moves_masks:
            if size_of(annotation) != size and not _alignment.only_resizes(self.moves):
                raise ValueError(
                    f"a mask of size {size_of(annotation)} cannot follow an image of size {size}"
                )
        elif self.moves:
            raise ValueError(
                f"{self.moves[0].name} would move the image and leave the sample's {what} "
                f"behind; {_ADVICE}"
            )
        elif self._opaque is not None and is_typed(annotation):
            raise ValueError(
                f"{self._opaque!r} may move the image and leave the sample's {what} behind; "
                f"{_ADVICE}. If it moves no pixels, pass it as turboloader.transforms.Lambda(...)"
            )


def _transform_sample(transform: _ImageTransform, sample: Any, key: int) -> Any:
    if isinstance(sample, Mapping):
        if transform.is_v2:
            items = {name: x for name, x in sample.items() if size_of(x) is not None}
            name = next((name for name, x in items.items() if is_typed(x)), next(iter(items), None))
            if name is not None:
                transform.check_v2_moves(items[name], {**sample, name: None})
            return transform.function(sample if isinstance(sample, dict) else dict(sample))
        raise ValueError(
            f"transform needs to know which of {list(sample)} holds the images; "
            "pass transform={name: ...}"
        )
    if not isinstance(sample, tuple | list):
        return transform(sample, key)
    first, *rest = sample
    # Unless something must follow, the image goes alone: a v2.Compose may hold v1 steps and plain
    # functions, and v2.ToImage would take an array of labels or a plain mask for an image.
    found = annotations_in(rest, first) if transform.is_v2 else []
    must_follow = any(map(is_tv_tensor, found)) or (found and transform.moves)
    if transform.is_v2 and (transform.has_v2_subclass or must_follow):
        transform.check_v2_moves(first, rest)
        results = transform.function(*sample) if rest else [transform.function(first)]
        is_alike = isinstance(results, tuple | list) and len(results) == len(sample)
        return nesting.same_sequence(sample, list(results)) if is_alike else results
    first, rest = transform.with_rest(first, rest, key)
    return nesting.same_sequence(sample, [first, *rest])


def _transform_by_name(transforms: dict[str, _ImageTransform], sample: Any, key: int) -> Any:
    results = {}
    rest = {name: value for name, value in sample.items() if name not in transforms}
    moving = [name for name, transform in transforms.items() if transform.moves]
    _check_aligned(transforms, sample, moving, rest)
    for name, transform in transforms.items():
        own_key = transform.route.key(key)
        if moving and name != moving[0]:  # The rest of the sample can follow only one.
            results[name] = transform(sample[name], own_key)
        else:
            results[name], rest = transform.with_rest(sample[name], rest, own_key)
    return {**sample, **rest, **results}


def _check_aligned(
    transforms: dict[str, _ImageTransform], sample: Any, moving: list[str], rest: dict[str, Any]
) -> None:
    """Refuses transforms, each with its own draws, that would part an image from an annotation."""
    for name, other in itertools.product(moving, transforms):
        if name == other or transforms[name].route.stays_aligned_with(transforms[other].route):
            continue
        # Two images with moves of their own may be meant as two views.
        are_views = other in moving and are_alike_images(sample[name], sample[other])
        if annotations_in(rest if are_views else sample[other], sample[name]):
            raise ValueError(
                f"transform[{name!r}] and transform[{other!r}] move pixels differently, so the "
                f"parts of a sample would no longer line up; {_ADVICE}"
            )
