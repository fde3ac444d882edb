"""What calling a transform does."""

import sys
from typing import Any

import PIL.Image

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader._util import tensors
from turboloader._util.seeds import choose_seed, derive
from turboloader.transforms._base import Compose, Transform
from turboloader.transforms._containers import split_views
from turboloader.transforms._run import batch_transforms, callables
from turboloader.transforms._run.compiled_pipeline import SHARED_RNG_ID, CompiledPipeline


def is_mask(value: Any) -> bool:
    tv_tensors = sys.modules.get("torchvision.tv_tensors")
    return tv_tensors is not None and isinstance(value, tv_tensors.Mask)


def _programs(
    transform: Transform, output: str, form: ImageSpec
) -> CompiledPipeline | list[CompiledPipeline]:
    """They are kept on the transform: a policy takes longer to build than to run."""
    kept: dict[Any, CompiledPipeline | list[CompiledPipeline]] = vars(transform).setdefault(
        "_programs", {}
    )
    if (found := kept.get((output, form))) is None:
        pipeline = Compose([transform])
        views = split_views(pipeline)
        programs = [CompiledPipeline(each, output, form) for each in views or [pipeline]]
        found = kept[output, form] = programs if views else programs[0]
    return found


def run_on_image(
    transform: Transform, given: Any, seed: int | None, output: str | None = None
) -> Any:
    call = callables.current_call.get()
    output = output or ("torch" if tensors.is_tensor(given) else "numpy")
    image = given if call and call.is_chw(given) else callables.to_chw(given)
    is_flat_mask = is_mask(given) and image.ndim == 2
    image = image[None] if is_flat_mask else image
    if not callables.is_image(image):
        found = f"shape {tuple(given.shape)}" if hasattr(given, "shape") else type(given).__name__
        raise TypeError(f"expected a PIL image, an H,W,C array or a C,H,W tensor, found {found}")
    mode = given.mode if isinstance(given, PIL.Image.Image) else None
    form = (
        ImageSpec(1, image.dtype.name, is_mask=True)
        if is_mask(given)
        else ImageSpec(len(image), mode=mode)
    )
    prepared = _programs(transform, output, form)
    programs = prepared if isinstance(prepared, list) else [prepared]
    if seed is None and call:
        seed = call.next_seed()
    needs_key = any(each.is_random or each.needs_python for each in programs)
    key = derive(choose_seed(seed), SHARED_RNG_ID) if needs_key else 0
    try:
        results = [tensors.to_output(each.run(image, key), output) for each in programs]
    except _core.BadSample as error:
        raise ValueError(str(error)) from None
    results = [each[0] for each in results] if is_flat_mask else results
    if call:
        call.results += results
    return tuple(results) if isinstance(prepared, list) else results[0]


def run_on_batch(transform: Transform, batch: Any, seed: int | None) -> Any:
    if seed is None and (call := callables.current_call.get()):
        seed = call.next_seed()
        call.results.append(None)
    return batch_transforms.run(
        Compose([transform]), batch, choose_seed(seed), in_place=False, on_host={}
    )
