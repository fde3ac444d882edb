"""Which transform each field gets, and so which parts a batch has."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from turboloader import _core
from turboloader._batch.options import TransformArgument
from turboloader._fields.declarations import Array, Fields, Image, Index, Mask, name_of
from turboloader._fields.image_spec import ImageSpec
from turboloader._fields.pixel_columns import ImageColumn, MaskColumn, pixel_column
from turboloader._native.outputs import ImageOutput, IndexOutput, Output, PlainOutput, flat
from turboloader._sources.base import Source
from turboloader._util.seeds import derive
from turboloader.transforms import _alignment, _torchvision
from turboloader.transforms._base import Compose, Lambda, has_callables
from turboloader.transforms._containers import split_views
from turboloader.transforms._run.compiled_pipeline import SHARED_RNG_ID, CompiledPipeline
from turboloader.transforms._torchvision_classes import is_torchvision


def _as_ours(transform: Any, form: ImageSpec, has_masks: bool) -> tuple[Compose, str | None]:
    """With the step of torchvision's, if any, that keeps all of its transform in Python."""
    if not is_torchvision(transform):
        return Compose([] if transform is None else [transform]), None
    kind = _torchvision.Kind.PIL if form.dtype == "uint8" else _torchvision.Kind.OTHER
    try:
        return Compose(_torchvision.translate(transform, kind)[0]), None
    except _torchvision.Unknown as step:
        if has_masks:
            raise ValueError(
                f"a mask can follow only native steps, and none is exactly {step}; "
                "use the steps of turboloader.transforms, or sample_transform, which gets both the "
                "image and the mask"
            ) from None
        return Compose([_torchvision.Unchanged(transform, kind)]), str(step)


def _image_parts(
    name: str,
    feed: ImageColumn | MaskColumn,
    pipeline: Compose,
    stream: int,
    output: str,
    is_aligned: bool,
    has_gpu: bool,
) -> Output | tuple[Output, ...]:
    views = split_views(pipeline)
    first, *later = programs = [
        CompiledPipeline(each, output, feed.form, is_aligned) for each in views or [pipeline]
    ]
    decode = functools.partial(feed.field, [program.head for program in programs])
    parts = (
        ImageOutput(name, first, decode, stream, is_aligned, has_gpu),
        *(
            ImageOutput(name, each, lambda _: _core.NextViewField(), stream, False, has_gpu)
            for each in later
        ),
    )
    if feed.is_encoded:
        needs_no_pixels = feed.may_stay_coded and all(part.is_all_on_gpu for part in parts)
        for part in parts:
            part.decoder = "gpu" if needs_no_pixels else "cpu"
    return parts if views else parts[0]


def _match_transforms(fields: Fields, transform: TransformArgument) -> list[tuple[Any, int]]:
    """Each field's transform, and the stream of its random draws."""
    if not isinstance(transform, Mapping):
        takes = [isinstance(field, Image) for field in fields.items]
        if transform is not None and not any(takes):
            if fields.by_default and len(takes) > 1:
                raise ValueError(
                    f"transform needs to know which field holds the images, of {fields.names}; "
                    "pass fields=[...] with that one first"
                )
            takes[0] = True
        return [
            (transform if each or isinstance(field, Mask) else None, SHARED_RNG_ID)
            for each, field in zip(takes, fields.items, strict=True)
        ]

    # A field answers to its key in the batch first, and to its name in the source second.
    keys: Sequence[str | None] = fields.keys or [None] * len(fields.items)
    aliases = [(key, name_of(field)) for key, field in zip(keys, fields.items, strict=True)]
    chosen = [next((n for n in names if n and n in transform), None) for names in aliases]
    if unused := [name for name in transform if name not in chosen]:
        known = ", ".join(repr(key or name) for key, name in aliases if key or name)
        raise ValueError(f"transform names {unused[0]!r}, but the fields are {known}")
    return [(transform[n], derive(0, "field", n)) if n else (None, SHARED_RNG_ID) for n in chosen]


def _check_aligned(fields: Fields, transforms: list[Any]) -> None:
    """Refuses a dict of transforms, each with its own draws, that parts a mask from every image."""
    images, masks = [], []
    for field, transform in zip(fields.items, transforms, strict=True):
        moves = _alignment.moves_of(transform)
        if isinstance(field, Mask):
            masks.append((field.name, moves))
        elif isinstance(field, Image) or moves:
            images.append(moves)
    for name, moves in masks:
        if images and not any(_alignment.stay_aligned(each, moves) for each in images):
            raise ValueError(
                f"the transforms in this dict move the images and the mask {name!r} differently, "
                "so they would no longer line up; give transform= one pipeline, which masks follow"
            )


def plan_outputs(
    source: Source, transform: TransformArgument, output: str, has_gpu: bool
) -> list[Output | tuple[Output, ...]]:
    """For each field its part, or a tuple with one for each view."""
    fields = source._fields
    matched = list(zip(fields.items, _match_transforms(fields, transform), strict=True))
    is_shared = transform is not None and not isinstance(transform, Mapping)
    is_aligned = is_shared and any(isinstance(field, Mask) for field in fields.items)
    feeds: dict[int, ImageColumn | MaskColumn] = {}
    parts: dict[int, Output | tuple[Output, ...]] = {}

    for number, (field, (own, _)) in enumerate(matched):
        steps = Compose([] if own is None else [own]).transforms
        functions = [step.lambd for step in steps if isinstance(step, Lambda)]
        is_for_images = len(functions) < len(steps) or is_torchvision(own)
        if isinstance(field, Index):
            if own is not None:
                raise ValueError("Index() takes no transform; name the images first in fields")
            parts[number] = IndexOutput()
        elif isinstance(field, Image | Mask):
            feeds[number] = pixel_column(source._column(field), field)
        elif own is None or not (is_shared or is_for_images):
            parts[number] = PlainOutput(source._column(field), field, functions)
        elif isinstance(field, Array) and field.pad is not None:
            raise ValueError(f"{field.name!r} is taken as an image, so it cannot have a pad")
        else:
            feeds[number] = ImageColumn(source._column(field), Image(name_of(field) or ""))

    # For a mask, torchvision's steps are read as they are for its image.
    image = next((x.form for x in feeds.values() if not x.form.is_mask), ImageSpec(dtype="uint8"))
    for number, feed in feeds.items():
        field, (own, stream) = matched[number]
        is_mask = feed.form.is_mask
        pipeline, unknown = _as_ours(own, image if is_mask else feed.form, is_aligned or is_mask)
        if is_mask and not is_shared and has_callables(pipeline):
            raise ValueError(
                f"masks skip callables, so those in transform[{name_of(field)!r}] would never run; "
                "use sample_transform or batch_transform"
            )
        parts[number] = _image_parts(
            name_of(field) or "", feed, pipeline, stream, output, is_aligned, has_gpu
        )
        flat([parts[number]])[0].unknown_step = unknown
    if isinstance(transform, Mapping):
        _check_aligned(fields, [own for _, (own, _) in matched])
    return [parts[number] for number in range(len(matched))]
