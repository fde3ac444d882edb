"""Refuses, at construction, a MixUp or CutMix that is sure to fail or to do harm."""

from typing import Any

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions
from turboloader._fields.base import Geometry
from turboloader._fields.image_spec import ImageSpec
from turboloader._native.executor import NativeExecutor
from turboloader._native.outputs import ImageOutput
from turboloader.transforms._base import Compose, has_callables
from turboloader.transforms._mixing import Mix, MixUp
from turboloader.transforms._torchvision import labels_by_name


def check(batch_transform: Compose | None, executor: Executor[Any], options: LoaderOptions) -> None:
    if batch_transform is None:
        return
    mixes = [step for step in batch_transform._leaves() if isinstance(step, Mix)]
    is_reshaped = options.sample_transform or options.collate_fn or has_callables(batch_transform)
    if isinstance(executor, NativeExecutor) and not is_reshaped:
        for mix in mixes:
            if (problem := _problem(mix, executor, options.is_batched)) is not None:
                raise ValueError(f"{type(mix).__name__} {problem}")


def _problem(mix: Mix, executor: NativeExecutor, is_batched: bool) -> str | None:
    fields = executor.batch_plan.by_field
    source = executor.batch_options.source
    if not is_batched:
        return "needs batches, and batch_size is None"
    if any(field._geometry is Geometry.FOLLOWS for field in source._fields.declared):
        return "would mix the images and not their masks"
    if source._fields.has_objects:
        return "would mix the images and not their boxes; use Mosaic in transform="
    if len(fields) < 2:
        return "needs images and labels, and there is only one field"
    is_by_place = mix.labels_getter is labels_by_name and source._fields.keys is None
    if not (is_by_place or mix.labels_getter == "default"):
        return None
    images, labels = fields[:2]
    if isinstance(images, tuple):
        return "takes one batch of images, and not Views"
    if isinstance(mix, MixUp) and isinstance(images, ImageOutput):
        spec = images.spec
        if isinstance(spec, ImageSpec) and spec.dtype is not None and not spec.is_float:
            return f"needs floats, not {spec.dtype}; add ToTensor() to transform"
    if mix.num_classes is None and not isinstance(labels, tuple) and labels.shape == ():
        return "needs num_classes, since the labels are class numbers"
    classes = len(getattr(source, "classes", ())) if source._fields.items[1] == "label" else 0
    if mix.num_classes is not None and mix.num_classes < classes:
        return f"has num_classes={mix.num_classes}, but the dataset has {classes} classes"
    return None
