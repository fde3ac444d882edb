"""Runs a `batch_transform`."""

from collections.abc import Callable, Mapping
from typing import Any

from turboloader._util import checks
from turboloader._util.seeds import derive
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose, Lambda, Step, has_callables
from turboloader.transforms._containers import Branching
from turboloader.transforms._mixing import Mix
from turboloader.transforms._run import callables, mixing
from turboloader.transforms._torchvision_classes import is_torchvision


class _Translated(Compose):
    """Our steps for a torchvision transform, which is kept because the user may change it."""

    original: Any

    def __init__(self, original: Any) -> None:
        super().__init__([_torchvision.translate_mixing(original)])
        object.__setattr__(self, "original", original)


def prepare(given: Callable[[Any], Any] | None) -> Compose | None:
    """Checks a `batch_transform` argument, and returns it as a pipeline."""
    if checks.callable_or_none("batch_transform", given) is None:
        return None
    translate = _Translated if is_torchvision(given) else _torchvision.translate_mixing
    pipeline = translate(given)
    for step in pipeline._leaves():
        if isinstance(step, Step) and not step._takes_batches:
            raise ValueError(f"{step!r} takes one image, and not a batch; give it as transform=")
    return pipeline


def run(
    pipeline: Compose,
    batch: Any,
    key: int,
    in_place: bool,
    on_host: Mapping[int, Any],
    is_hwc: bool = False,
) -> Any:
    """Transforms one batch.

    `in_place` says that nobody else holds the batch's arrays, so they may be changed. `on_host`
    maps the ids of some tensors on a GPU to copies on the CPU, which can be read without waiting.
    `is_hwc` says that the images are N,H,W,C.
    """
    if isinstance(pipeline, _Translated):
        pipeline = _torchvision.translate_mixing(pipeline.original)
    for number, step in enumerate(pipeline.transforms):
        own_key = derive(key, number)
        if isinstance(step, Lambda):
            with callables.calling(own_key):
                batch, in_place = step.lambd(batch), False
        elif isinstance(step, Branching):
            picked, own_key = step._native().pick(own_key)
            branch = step._branches()[picked]
            batch = run(branch, batch, own_key, in_place, on_host, is_hwc)
            in_place = in_place and not has_callables(branch)
        else:
            assert isinstance(step, Mix)
            batch = mixing.apply(step, batch, own_key, in_place, on_host, is_hwc)
        on_host = {}  # The step may have changed those tensors.
    return batch
