"""Tells torchvision's transforms from other callables, and from subclasses and patched ones."""

import sys
from typing import Any

from turboloader._util import patches

_V2 = "torchvision.transforms.v2"
_TIMM = "timm.data.transforms"
_PACKAGES = ("torch", "torchvision")
# These are the classes of what `weights.transforms()` returns. No public module lists them.
PRESETS = ("ImageClassification", "SemanticSegmentation", "ObjectDetection")
_OF_TIMM = ("MaybeToTensor", "MaybePILToTensor")
_FUNCTIONALS = ("torchvision.transforms.functional", "torchvision.transforms.v2.functional")


def torchvision_part(thing: Any) -> Any:
    """Returns the torchvision transform that an object is, or holds as a submodule, or None."""
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(thing, torch.nn.Module)
    for part in thing.modules() if is_module else [thing]:
        if any(kind.__module__.startswith("torchvision.transforms") for kind in type(part).__mro__):
            return part
    return None


def is_torchvision(thing: Any) -> bool:
    """Returns whether an object is a torchvision transform, or a module that holds one."""
    return torchvision_part(thing) is not None


def _is_patched(step: object) -> bool:
    """Returns whether other code than torchvision's would run, for a step of one of its classes."""
    kind, own = type(step), vars(step)
    # torch has no public way to list a module's hooks, so a test watches these names.
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return True
    if any(callable(getattr(kind, name, None)) for name in own):
        return True
    calls = (getattr(kind, name) for name in ("__call__", "forward") if hasattr(kind, name))
    owners = [each for each in kind.__mro__ if each.__module__.startswith(("torchvision.", _TIMM))]
    packages = (*_PACKAGES, _TIMM) if kind.__module__ == _TIMM else _PACKAGES
    return not all(patches.is_from(each, *packages) for each in calls) or any(
        patches.has_foreign_function(owner, *packages) for owner in owners
    )


def patched_functional() -> str | None:
    """Names a module of the functions that torchvision's steps call, if it has been patched."""
    loaded = (name for name in _FUNCTIONALS if name in sys.modules)
    return next(
        (x for x in loaded if patches.has_foreign_function(sys.modules[x], *_PACKAGES)), None
    )


def exact_name(step: object) -> tuple[str, bool] | None:
    """Returns a step's name and whether it is v2's, or None for a subclass or a patched step."""
    kind = type(step)
    modules = [_V2, "torchvision.transforms", "torch.nn"]
    if kind.__name__ in _OF_TIMM:
        modules = [_TIMM]
    elif kind.__name__ in PRESETS and kind.__module__.startswith("torchvision.transforms."):
        modules = [kind.__module__]
    for module in modules:
        is_listed = kind is getattr(sys.modules.get(module), kind.__name__, None)
        if is_listed and kind.__module__.startswith(module):
            return None if _is_patched(step) else (kind.__name__, module.endswith("v2"))
    return None


def is_v2(step: object) -> bool:
    """Returns whether it is a v2 transform, which takes a whole sample. Subclasses count."""
    v2 = sys.modules.get(_V2)
    return v2 is not None and isinstance(step, v2.Transform)


def is_v2_subclass(step: object) -> bool:
    return is_v2(step) and not type(step).__module__.startswith(_V2)


def skips_arrays(step: object) -> bool:
    """Returns whether it is a step of v2's that would pass a NumPy image through unchanged."""
    name, is_of_v2 = exact_name(step) or ("", False)
    return is_of_v2 and name not in ("ToImage", "ToPILImage", "ToTensor", "Lambda", "Identity")
