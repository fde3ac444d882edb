"""Refuses, at construction, a MixUp or CutMix that is sure to fail or to do harm."""

from typing import Any

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions
from turboloader._native.executor import NativeExecutor
from turboloader._native.outputs import ImageOutput, flat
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
    if not is_batched:
        return "needs batches, and batch_size is None"
    if any(isinstance(part, ImageOutput) and part.form.is_mask for part in flat(fields)):
        return "would mix the images and not their masks"
    if len(fields) < 2:
        return "needs images and labels, and there is only one field"
    source = executor.batch_options.source
    is_by_place = mix.labels_getter is labels_by_name and source._fields.keys is None
    if not (is_by_place or mix.labels_getter == "default"):
        return None
    images, labels = fields[:2]
    if isinstance(images, tuple):
        return "takes one batch of images, and not Views"
    if isinstance(mix, MixUp) and isinstance(images, ImageOutput):
        form = images.form
        if form.dtype is not None and not form.is_float:
            return f"needs floats, not {form.dtype}; add ToTensor() to transform"
    if mix.num_classes is None and not isinstance(labels, tuple) and labels.shape == ():
        return "needs num_classes, since the labels are class numbers"
    classes = len(getattr(source, "classes", ())) if source._fields.items[1] == "label" else 0
    if mix.num_classes is not None and mix.num_classes < classes:
        return f"has num_classes={mix.num_classes}, but the dataset has {classes} classes"
    return None
