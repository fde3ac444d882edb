"""torchvision's transforms, v1 and v2, as ours: but only where the result is known to be the same.

What a torchvision step does depends on what it is given, so translation follows the kind of the
image: a PIL image, a tensor of integers, or one of floats.
"""

import enum
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import PIL.Image

from turboloader import _tensors
from turboloader.transforms import _callables, _geometry, _values
from turboloader.transforms._base import Step


class Unknown(Exception):
    """Its message names the step."""


class Kind(enum.Enum):
    PIL = enum.auto()
    BYTES = enum.auto()  # A uint8 tensor.
    OTHER = enum.auto()  # A tensor as it was stored, which torchvision would scale otherwise.
    FLOATS = enum.auto()


_GEOMETRY = {
    "CenterCrop": ["size"],
    "Pad": ["padding", "fill", "padding_mode"],
    "RandomCrop": ["size", "padding", "pad_if_needed", "fill", "padding_mode"],
    "RandomHorizontalFlip": ["p"],
    "RandomResizedCrop": ["size", "scale", "ratio", "interpolation"],
    "RandomVerticalFlip": ["p"],
    "Resize": ["size", "interpolation", "max_size"],
}


def _is_from_torchvision(thing: object) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms") for kind in type(thing).__mro__)


def is_torchvision(thing: Any) -> bool:
    """Or a module that holds any of it."""
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(thing, torch.nn.Module)
    return any(map(_is_from_torchvision, thing.modules() if is_module else [thing]))


def _exact_name(step: object) -> tuple[str, bool] | None:
    """And whether it is v2's. None for a subclass, or a step that was tampered with."""
    own = getattr(step, "__dict__", {})
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks") or "forward" in own:
        return None
    name = type(step).__name__
    for module in ("torchvision.transforms", "torchvision.transforms.v2", "torch.nn"):
        if type(step) is getattr(sys.modules.get(module), name, None):
            return name, module.endswith("v2")
    return None


def _flattened(transform: Any) -> Iterator[Any]:
    name, _ = _exact_name(transform) or ("", False)
    if name in ("Compose", "Sequential"):
        for each in transform.transforms if name == "Compose" else transform:
            yield from _flattened(each)
    else:
        yield transform


def _geometry_step(step: Any, name: str, is_v2: bool, kind: Kind) -> Step | None:
    arguments = {each: getattr(step, each) for each in _GEOMETRY[name]}
    if name == "RandomCrop" and is_v2 and step.padding is not None:
        left, right, top, bottom = step.padding
        arguments["padding"] = (left, top, right, bottom)
    if "interpolation" in arguments and kind is not Kind.PIL:
        mode = getattr(step.interpolation, "value", step.interpolation)
        # v1 resizes integers as floats, so bicubic's overshoot is not clipped between the axes.
        is_alike = mode in ("bilinear", 2) or (mode in ("bicubic", 3) and kind is Kind.FLOATS)
        is_alike = is_alike or (mode in ("bicubic", 3) and is_v2 and kind is Kind.BYTES)
        if not (is_alike and step.antialias):
            return None
    ours: Step = getattr(_geometry, name)(**arguments)
    return ours


def _translated(step: Any, kind: Kind) -> tuple[list[Step], Kind] | None:
    name, is_v2 = _exact_name(step) or ("", False)
    if name in _GEOMETRY:
        ours = _geometry_step(step, name, is_v2, kind)
        return None if ours is None else ([ours], kind)
    if name == "ToTensor" and kind is Kind.PIL:
        return [_values.ToTensor(sys.modules["torch"].get_default_dtype())], Kind.FLOATS
    if name in ("ToImage", "PILToTensor") and kind is Kind.PIL:
        return [], Kind.BYTES
    if name in ("ToImage", "ToPureTensor", "Identity"):
        return [], kind
    if name in ("ToDtype", "ConvertImageDtype") and kind is Kind.BYTES:
        if str(step.dtype) == "torch.uint8":
            return [], kind
        scales = name == "ConvertImageDtype" or step.scale
        return ([_values.ToTensor(step.dtype)], Kind.FLOATS) if scales else None
    if name == "Normalize" and kind is Kind.FLOATS:
        return [_values.Normalize(step.mean, step.std)], kind
    return None


def translate(transform: Any, kind: Kind = Kind.PIL) -> tuple[list[Step], Kind]:
    """Our steps, and the kind of image that torchvision's would give. Raises Unknown."""
    steps: list[Step] = []
    for step in _flattened(transform):
        try:
            found = _translated(step, kind)
        except (TypeError, ValueError):  # Arguments that ours does not take.
            found = None
        if found is None:
            name = getattr(step, "__name__", type(step).__name__)
            raise Unknown(f"{step!r:.200}" if name in _GEOMETRY else name)
        steps += found[0]
        kind = found[1]
    return steps, kind


class Unchanged:
    """Runs a torchvision transform as a callable of ours, on what it would be given by torch."""

    def __init__(self, transform: Callable[[Any], Any], kind: Kind) -> None:
        self._transform = transform
        self._kind = kind

    def __call__(self, image: Any) -> Any:
        from turboloader._generators import seeded

        if self._kind is Kind.PIL and image.shape[2] <= 4:
            given = PIL.Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        else:
            given = _tensors.to_torch(np.moveaxis(image, 2, 0))
        call = _callables.current_call.get()
        assert call is not None
        with seeded(call.key):
            return self._transform(given)
