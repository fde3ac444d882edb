"""Runs a transform that is called directly, on one image or on one batch."""

import sys
from typing import Any, TypeAlias

import PIL.Image

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader._fields.output import SHARED_RNG_ID
from turboloader._util import tensors
from turboloader._util.seeds import choose_seed, derive
from turboloader.transforms._base import Compose, Transform
from turboloader.transforms._containers import split_views
from turboloader.transforms._run import batch_transforms, callables, objects
from turboloader.transforms._run.compiled_pipeline import (
    CompiledPipeline,
    ImagePipeline,
    MaskPipeline,
)
from turboloader.transforms._run.sound import SoundPipeline

_CompiledViews: TypeAlias = tuple[list[CompiledPipeline], bool]


def run(transform: Transform, given: Any, seed: Any) -> Any:
    """Implements `Transform.__call__`."""
    is_array = bool(getattr(seed, "ndim", 0))
    if any(step._takes_batches for step in transform._leaves()):
        if is_array:  # This is torchvision's spelling, mix(images, labels).
            given, seed = (given, seed), None
        return _run_on_batch(transform, given, seed)
    if any(step._takes_sounds for step in transform._leaves()):
        return _run_on_sound(transform, given, seed)
    if is_array:
        raise TypeError(
            "a transform takes one image, and a seed; for a tv_tensors.Mask, call it again "
            "with the same seed"
        )
    return run_on_image(transform, given, seed)


def is_tv_mask(value: Any) -> bool:
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(value, tv_tensors.Mask)


def run_on_image(
    transform: Transform, given: Any, seed: int | None, output: str | None = None
) -> Any:
    """Transforms an image or a `tv_tensors.Mask`. By default only a tensor gives a tensor."""
    call = callables.current_call.get()
    output = output or ("torch" if tensors.is_tensor(given) else "numpy")
    image = given if call and call.is_chw(given) else callables.to_chw(given)
    is_flat_mask = is_tv_mask(given) and image.ndim == 2
    image = image[None] if is_flat_mask else image
    if not callables.is_image(image):
        found = f"shape {tuple(given.shape)}" if hasattr(given, "shape") else type(given).__name__
        raise TypeError(f"expected a PIL image, an H,W,C array or a C,H,W tensor, found {found}")
    mode = given.mode if isinstance(given, PIL.Image.Image) else None
    spec = MaskSpec(image.dtype.name) if is_tv_mask(given) else ImageSpec(len(image), mode=mode)
    pipelines, has_views = _compiled(transform, spec, output)
    if seed is None and call:
        seed = call.next_seed()
    needs_key = any(each.is_random or each.needs_python for each in pipelines)
    key = derive(choose_seed(seed), SHARED_RNG_ID) if needs_key else 0
    try:
        results = [tensors.to_output(each.run(image, key), output) for each in pipelines]
    except _core.BadSample as error:
        raise ValueError(str(error)) from None
    results = [each[0] for each in results] if is_flat_mask else results
    if call:
        call.results += results
    return tuple(results) if has_views else results[0]


def _compiled(transform: Transform, spec: ImageSpec | MaskSpec, output: str) -> _CompiledViews:
    """Returns a pipeline for each view, and whether the transform has `Views`.

    They are cached on the transform, since a policy takes longer to compile than to run.
    """
    cache: dict[object, _CompiledViews] = vars(transform).setdefault("_compiled", {})
    if (found := cache.get((spec, output))) is None:
        pipeline = Compose([transform])
        objects.check_stands_alone(pipeline)
        views = split_views(pipeline)
        compiled: list[CompiledPipeline] = [
            MaskPipeline(x, spec) if isinstance(spec, MaskSpec) else ImagePipeline(x, spec, output)
            for x in views or [pipeline]
        ]
        found = cache[spec, output] = compiled, views is not None
    return found


def _run_on_batch(transform: Transform, batch: Any, seed: int | None) -> Any:
    if seed is None and (call := callables.current_call.get()):
        seed = call.next_seed()
        call.results.append(None)
    return batch_transforms.run(
        Compose([transform]), batch, choose_seed(seed), in_place=False, on_host={}
    )


def _run_on_sound(transform: Transform, given: Any, seed: int | None) -> Any:
    output = "torch" if tensors.is_tensor(given) else "numpy"
    cache = vars(transform).setdefault("_compiled", {})
    if output not in cache:
        cache[output] = SoundPipeline(transform, output)
    if seed is None and (call := callables.current_call.get()):
        seed = call.next_seed()
    try:
        result = cache[output].run(given, derive(choose_seed(seed), SHARED_RNG_ID))
    except _core.BadSample as error:
        raise ValueError(str(error)) from None
    return tensors.to_output(result, output)
