"""Translates torchvision's transforms, and some of timm's, into ours where the result is the same.

What a torchvision step does depends on what it is given, so translation follows the kind of the
image: a PIL image, a tensor of integers, or one of floats.
"""

import contextlib
import dataclasses
import enum
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import PIL.Image

from turboloader._util import tensors
from turboloader.transforms import (
    _boxes,
    _channels,
    _color,
    _degrade,
    _geometry,
    _mixing,
    _policies,
    _rescaling,
    _values,
    _warps,
)
from turboloader.transforms._base import Compose, Lambda, Step
from turboloader.transforms._containers import RandomApply, RandomChoice
from turboloader.transforms._torchvision_classes import (
    PRESETS,
    exact_name,
    is_torchvision,
    patched_functional,
)


class Unknown(Exception):
    """No step of ours gives the same result as the step that the message names."""


def no_step_like(step: object) -> str:
    return f"there is no native step that is exactly {step}"


class Misplaced(ValueError):
    """A known step was given where it cannot work."""


class ImageKind(enum.Flag):
    """The kind of image that a torchvision step would be given."""

    PIL = enum.auto()
    BYTES = enum.auto()  # A uint8 tensor.
    # A tensor as it was stored, which torchvision would scale otherwise; or one of bfloat16, in
    # which it would round after each operation.
    OTHER = enum.auto()
    FLOATS = enum.auto()
    WRAPPED = enum.auto()  # This joins another flag if the tensor is a tv_tensors.Image.


# Our steps give torchvision's results on these kinds of image: within 1 level of 255 for 99.9% of
# values, and within 2 for all. Ours follow Pillow. On tensors, torchvision rounds colours in
# another way, and its warps pick other pixels and blend their edges with the fill.
_KINDS_BY_MODULE = {
    _geometry: ~ImageKind.WRAPPED,
    _rescaling: ~ImageKind.WRAPPED,
    _boxes: ~ImageKind.WRAPPED,
    _degrade: ~ImageKind.WRAPPED,
    _color: ImageKind.PIL | ImageKind.BYTES,
    _warps: ImageKind.PIL,
    _policies: ImageKind.PIL,
}
_STEPS: dict[str, tuple[type[Step], ImageKind]] = {
    name: (step, kinds)
    for module, kinds in _KINDS_BY_MODULE.items()
    for name, step in vars(module).items()
    if isinstance(step, type) and issubclass(step, Step) and step.__module__ == module.__name__
}
_STEPS["ColorJitter"] = (_color.ColorJitter, ImageKind.PIL)
_STEPS["RandomPhotometricDistort"] = (_color.RandomPhotometricDistort, ImageKind.PIL)
_STEPS["GaussianNoise"] = (_degrade.GaussianNoise, ImageKind.BYTES | ImageKind.FLOATS)
_ATTRIBUTES = {"sampler_options": "options"}  # torchvision keeps this argument under another name.


def _flattened(transform: Any) -> Iterator[Any]:
    name, _ = exact_name(transform) or ("", False)
    if name in ("Compose", "Sequential"):
        for each in transform.transforms if name == "Compose" else transform:
            yield from _flattened(each)
    else:
        yield transform


def _for_type(by_type: dict[Any, Any], kind: ImageKind | None) -> Any:
    """Returns what one of v2's dicts holds for a kind of image, or for a mask if that is None."""
    tv_tensors = sys.modules["torchvision.tv_tensors"]
    if kind is None:
        own = tv_tensors.Mask
    elif ImageKind.PIL not in kind:
        own = tv_tensors.Image if ImageKind.WRAPPED in kind else sys.modules["torch"].Tensor
    elif (own := PIL.Image.Image) not in by_type and tv_tensors.Image in by_type:
        raise Unknown("one whose dict names tv_tensors.Image, before any ToImage()")
    return by_type.get(own, by_type.get("others"))


def _resizes_alike(step: Any, is_v2: bool, kind: ImageKind) -> bool:
    """Returns whether torchvision's step resizes a tensor as ours does."""
    mode = getattr(step.interpolation, "value", step.interpolation)
    # v1 resizes integers as floats, so bicubic's overshoot is not clipped between the axes.
    clips_alike = ImageKind.FLOATS in kind or (is_v2 and ImageKind.BYTES in kind)
    return bool(step.antialias) and (
        mode in ("bilinear", 2) or (mode in ("bicubic", 3) and clips_alike)
    )


def _same_name(step: Any, name: str, is_v2: bool, kind: ImageKind) -> Step | None:
    ours, kinds = _STEPS[name]
    names = [field.name for field in dataclasses.fields(ours)]
    resizes = "antialias" in names
    if not kind & kinds or (
        resizes and ImageKind.PIL not in kind and not _resizes_alike(step, is_v2, kind)
    ):
        return None
    arguments = {x: getattr(step, _ATTRIBUTES.get(x, x)) for x in names if x != "antialias"}
    if isinstance(fill := arguments.get("fill"), dict):
        arguments["fill"] = {"image": _for_type(fill, kind), "mask": _for_type(fill, None)}
    if name == "RandomCrop" and is_v2 and step.padding is not None:
        left, right, top, bottom = step.padding
        arguments["padding"] = (left, top, right, bottom)
    if name == "RandomErasing" and step.value is None:
        arguments["value"] = "random"
    return ours(**arguments)


def _container(step: Any, name: str, kind: ImageKind) -> tuple[list[Step], ImageKind] | None:
    if name == "RandomApply":
        steps, after = _in_turn(step.transforms, kind)
        return ([RandomApply([Compose(steps)], step.p)], kind) if after == kind else None
    branches, kinds = zip(*(_in_turn([each], kind) for each in step.transforms), strict=True)
    choice = RandomChoice([Compose(steps) for steps in branches], step.p)
    return ([choice], kinds[0]) if len(set(kinds)) == 1 else None


def _conversion(step: Any, name: str, kind: ImageKind) -> tuple[list[Step], ImageKind] | None:
    dtype, steps = step.dtype, list[Step]()
    if isinstance(dtype, dict):
        if (for_masks := _for_type(dtype, None)) is not None:
            steps.append(_values.CastMask(tensors.numeric_dtype(for_masks).name))
        dtype = _for_type(dtype, kind)
    if dtype is None or (ImageKind.BYTES in kind and str(dtype) == "torch.uint8"):
        return steps, kind
    scales = name == "ConvertImageDtype" or step.scale
    if ImageKind.FLOATS in kind or (ImageKind.BYTES in kind and scales):
        after = ImageKind.OTHER if str(dtype) == "torch.bfloat16" else ImageKind.FLOATS
        return [*steps, _values.ToTensor(dtype)], after | kind & ImageKind.WRAPPED
    return None


def _preset_steps(preset: Any, kind: ImageKind) -> list[Any]:
    """Returns torchvision's steps that do what one of the weights' transforms does."""
    v1, steps = sys.modules["torchvision.transforms"], []
    if getattr(preset, "resize_size", None) is not None:
        steps.append(v1.Resize(preset.resize_size, preset.interpolation, None, preset.antialias))
    if hasattr(preset, "crop_size"):
        steps.append(v1.CenterCrop(preset.crop_size))
    if ImageKind.PIL in kind:
        steps.append(v1.PILToTensor())
    steps.append(v1.ConvertImageDtype(sys.modules["torch"].float32))
    if hasattr(preset, "mean"):
        steps.append(v1.Normalize(preset.mean, preset.std))
    return steps


def _translated(step: Any, kind: ImageKind) -> tuple[list[Step], ImageKind] | None:
    name, is_v2 = exact_name(step) or ("", False)
    if name in _STEPS:
        ours = _same_name(step, name, is_v2, kind)
        return None if ours is None else ([ours], kind)
    if name in ("RandomApply", "RandomChoice"):
        return _container(step, name, kind)
    if name in ("MixUp", "CutMix"):
        raise Misplaced(f"{name} mixes whole batches; give it as batch_transform=")
    if name == "UniformTemporalSubsample":
        raise Misplaced(f"{name} would get one frame at a time; use Video(..., start='spread')")
    if name in PRESETS:
        return _in_turn(_preset_steps(step, kind), kind)
    if name == "RGB":
        return [_channels.RGB() if ImageKind.PIL in kind else _channels.RepeatGrey()], kind
    if name in ("MaybeToTensor", "MaybePILToTensor") and ImageKind.PIL not in kind:
        return [], kind
    if name in ("ToTensor", "MaybeToTensor") and ImageKind.PIL in kind:
        return [_values.ToTensor(sys.modules["torch"].get_default_dtype())], ImageKind.FLOATS
    if name in ("PILToTensor", "MaybePILToTensor") and ImageKind.PIL in kind:
        return [], ImageKind.BYTES
    if name == "ToImage":
        return [], (ImageKind.BYTES if ImageKind.PIL in kind else kind) | ImageKind.WRAPPED
    if name in ("ToPureTensor", "Identity"):
        return [], kind if name == "Identity" else kind & ~ImageKind.WRAPPED
    if name in ("ToDtype", "ConvertImageDtype"):
        return _conversion(step, name, kind)
    if name == "Normalize" and ImageKind.FLOATS in kind:
        return [_values.Normalize(step.mean, step.std)], kind
    return None


def _in_turn(transforms: Iterable[Any], kind: ImageKind) -> tuple[list[Step], ImageKind]:
    steps: list[Step] = []
    for step in itertools.chain.from_iterable(map(_flattened, transforms)):
        try:
            found = _translated(step, kind)
        except Misplaced:
            raise
        except (TypeError, ValueError):  # Our step does not take these arguments.
            found = None
        if found is None:
            name = getattr(step, "__name__", type(step).__name__)
            on = (
                ""
                if ImageKind.PIL in kind
                else " on floats"
                if ImageKind.FLOATS in kind
                else " on tensors"
            )
            raise Unknown(f"{step!r:.200}{on}" if name in _STEPS else name)
        steps += found[0]
        kind = found[1]
    return steps, kind


def translate(transform: Any, kind: ImageKind = ImageKind.PIL) -> tuple[list[Step], ImageKind]:
    """Returns our steps and the kind of image that torchvision's give, or raises `Unknown`."""
    if (module := patched_functional()) is not None:
        raise Unknown(f"what the patched {module} does")
    return _in_turn([transform], kind)


def readings(transform: Any) -> list[object]:
    """Returns our steps for each kind of stored image, which tell when a transform has changed."""
    found: list[object] = []
    for kind in (ImageKind.PIL, ImageKind.OTHER) if is_torchvision(transform) else ():
        with contextlib.suppress(Unknown, Misplaced):
            found.append((kind, translate(transform, kind)))
    return found


def labels_by_name(batch: Any) -> Any:
    """Finds a batch's labels as torchvision does by default, which in a dict is by the keys."""
    if not isinstance(batch, Mapping):
        return batch[1]
    names = sorted(
        (key for key in batch if "label" in key.lower()), key=lambda key: key.lower() != "labels"
    )
    return batch[names[0]] if names else None


@functools.cache
def _default_labels_getter(name: str) -> Any:
    return getattr(sys.modules["torchvision.transforms.v2"], name)()._labels_getter


def as_ours(transform: Any) -> Any:
    """Translates a torchvision transform of PIL images, and returns anything else as it is."""
    try:
        return Compose(translate(transform)[0]) if is_torchvision(transform) else transform
    except Unknown as step:
        raise ValueError(no_step_like(step)) from None


def translate_mixing(transform: Any) -> Compose:
    """Returns a batch transform with our steps for MixUp, CutMix and choices among them."""
    if isinstance(transform, Compose):
        return Compose(map(translate_mixing, transform.transforms))
    if isinstance(transform, Lambda):
        return translate_mixing(transform.lambd)
    name, _ = exact_name(transform) or ("", False)
    if name in ("MixUp", "CutMix"):
        getter = transform._labels_getter  # It has no public name, so a test watches this one.
        if getter is _default_labels_getter(name):
            getter = labels_by_name
        arguments = {"alpha": transform.alpha, "num_classes": transform.num_classes}
        return Compose([getattr(_mixing, name)(**arguments, labels_getter=getter)])
    is_ours = isinstance(transform, RandomApply | RandomChoice)
    if is_ours or name in ("Compose", "RandomApply", "RandomChoice"):
        inner = list(map(translate_mixing, transform.transforms))
        if is_ours or any(leaf._takes_batches for each in inner for leaf in each._leaves()):
            kind = RandomApply if type(transform).__name__ == "RandomApply" else RandomChoice
            return Compose(inner if name == "Compose" else [kind(inner, transform.p)])
    return Compose([] if name == "Identity" else [transform])
