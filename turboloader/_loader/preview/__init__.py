"""Draws a grid of a loader's samples, for `Loader.preview`."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import PIL.Image

from turboloader._fields.image_spec import ImageSpec
from turboloader._fields.output import flat
from turboloader._loader.plan import LoaderPlan
from turboloader._loader.preview import grid
from turboloader._loader.preview.objects import take_objects
from turboloader._loader.preview.reading import Scale, Shown, read_sample
from turboloader._loader.preview.series import pictures_of
from turboloader._native.executor import NativeExecutor
from turboloader._native.outputs import ImageOutput
from turboloader._sources.combine.patches import Patches
from turboloader._util import checks, nesting, tensors


def preview(
    make_loader: Callable[..., Any],
    plan: LoaderPlan,
    path: str | os.PathLike[str] | None,
    count: int,
) -> PIL.Image.Image:
    count = checks.integer("count", count, 1, 1024)
    if path is not None and not os.path.splitext(path)[1]:
        raise ValueError(f"{os.fspath(path)!r} needs a suffix that names the format, such as .png")
    with _similar_loader(make_loader, plan, count) as loader:
        loader._plan.jax_output = None
        samples = list(itertools.islice(_samples(loader, plan.batch_transform), count))
        scales, executor = _scales(loader._plan), loader._plan.executor()
    if not samples:
        raise ValueError("the dataset is empty, so there is nothing to show")
    if plan.gives_hwc:
        samples = nesting.map_leaves(_as_chw, samples)
    classes = _classes(plan.dataset)
    picture = grid.draw([_shown(sample, executor, scales, classes) for sample in samples])
    if path is not None:
        picture.save(path)
    return picture


def _as_chw(value: Any) -> Any:
    is_converted = getattr(value, "ndim", 0) >= 3 and "float" in str(value.dtype)
    return tensors.channels_first(value) if is_converted else value


def _shown(sample: Any, executor: Any, scales: list[Scale], classes: list[str]) -> Shown:
    """Objects are known by their fields, which `sample_transform` must have left in place."""
    fields = executor.batch_options.source._fields if isinstance(executor, NativeExecutor) else None
    if fields is None:
        return read_sample(_leaves(sample), scales, classes)
    if not fields.has_objects:
        return _shown_by_field(sample, executor, scales, classes)
    by_field, values = executor.batch_plan.by_field, fields.unpack(sample)
    if len(values) != len(by_field):
        raise ValueError(
            "preview cannot find the boxes once sample_transform has changed the fields"
        )
    views = []
    for view in range(max(len(flat([each])) for each in by_field)):
        pairs = [
            (value[view], each[view]) if isinstance(each, tuple) else (value, each)
            for value, each in zip(values, by_field, strict=True)
        ]
        own_values, outputs = zip(*pairs, strict=True)
        others, objects = take_objects(own_values, outputs, classes)
        shown = read_sample(_leaves(others), scales[view:], classes=[])
        views.append(shown._replace(panels=[x._replace(objects=objects) for x in shown.panels]))
    return Shown([panel for view in views for panel in view.panels], views[0].caption)


def _shown_by_field(
    sample: Any, executor: NativeExecutor, scales: list[Scale], classes: list[str]
) -> Shown:
    """Spreads series and stacks over several panels, and takes a slice of each volume."""
    source, values = executor.batch_options.source, _leaves(sample)
    outputs = executor.batch_plan.by_field
    if not len(values) == len(outputs) == len(flat(outputs)):
        return read_sample(values, scales, classes)
    is_volume = isinstance(source, Patches) and len(source._shape) >= 3
    pictures, scales = [], []
    for value, field, output in zip(values, source._fields.declared, outputs, strict=True):
        pictures += (own := pictures_of(value, field, is_volume))
        steps = getattr(getattr(output, "spec", None), "normalizations", ())
        scales += [steps] * sum(np.ndim(each) == 3 for each in own)
    return read_sample(pictures, scales, classes)


def _similar_loader(make_loader: Callable[..., Any], plan: LoaderPlan, count: int) -> Any:
    """Builds a loader of the same samples in random order, which stacks them only if it must."""
    given, mixing = plan.options, plan.batch_transform
    is_whole = mixing is not None or not given.is_batched
    return make_loader(
        plan.dataset,
        (given.batch_size if is_whole and given.batch_size else count)
        if given.is_batched
        else None,
        shuffle=not plan.is_iterable,
        num_workers=0,
        collate_fn=given.collate_fn if is_whole else list,
        fields=given.fields,
        transform=given.transform,
        sample_transform=given.sample_transform,
        batch_transform=mixing,
        distributed=False,
        output=given.output,
        on_error=given.on_error,
        max_sample_bytes=given.max_sample_bytes,
    )


def _samples(loader: Any, mixing: Any) -> Iterator[Any]:
    for batch in loader:
        if loader.batch_size is None:
            yield batch
        elif mixing is None:
            yield from batch
        else:
            yield from zip(*(x for x in _leaves(batch) if np.ndim(x) > 0), strict=False)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [tensors.to_numpy(value) if tensors.is_tensor(value) else value]


def _scales(plan: LoaderPlan) -> list[Scale]:
    """Says how each image of a sample was normalised, or gives one answer for all of them."""
    executor = plan.executor()
    if isinstance(executor, NativeExecutor):
        outputs = [x for x in flat(executor.batch_plan.by_field) if isinstance(x, ImageOutput)]
        return [
            output.spec.normalizations for output in outputs if isinstance(output.spec, ImageSpec)
        ]
    return [(*_normalizations(plan.dataset), *_normalizations(plan.options.transform))]


def _normalizations(holder: Any) -> Iterator[Any]:
    """Finds the Normalize steps, ours or torchvision's, in a transform or a dataset."""
    if type(holder).__name__ == "Normalize":
        yield holder
    elif isinstance(holder, Mapping | tuple | list):
        for each in holder.values() if isinstance(holder, Mapping) else holder:
            yield from _normalizations(each)
    elif holder is not None:
        names = ("transform", "transforms", "lambd", "dataset")
        found = (getattr(holder, name, None) for name in names)
        inner = next((x for x in found if x is not None and not hasattr(x, "__self__")), None)
        yield from _normalizations(inner)


def _classes(dataset: Any) -> list[str]:
    while not hasattr(dataset, "classes") and hasattr(dataset, "dataset"):
        dataset = dataset.dataset
    return list(map(str, getattr(dataset, "classes", [])))
