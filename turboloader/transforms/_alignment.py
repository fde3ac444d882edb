"""Tells whether transforms move pixels, and so whether masks and boxes stay aligned with images.

Our steps have torchvision's names and arguments, so one set of rules serves for both.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

from turboloader.transforms import _arguments as parse
from turboloader.transforms._adapters import Adapter
from turboloader.transforms._base import Compose, Lambda, Transform

# The steps that move every image alike, with the arguments that decide how.
_FIXED = {
    "Resize": ("size", "max_size"),
    "CenterCrop": ("size",),
    "LetterBox": ("size",),
    "Pad": ("padding",),
    "RandomHorizontalFlip": (),
    "RandomVerticalFlip": (),
}
# Every step of ours in these modules moves pixels.
_GEOMETRIC_MODULES = ("turboloader.transforms._geometry", "turboloader.transforms._warps")
# The other steps that move pixels or may do so: torchvision's, the policies and the adapters.
_RANDOM = {
    *("RandomResize", "RandomShortestSize", "ScaleJitter", "RandomZoomOut"),
    *("RandomCrop", "RandomResizedCrop", "RandomIoUCrop", "FiveCrop", "TenCrop"),
    *("RandomRotation", "RandomAffine", "RandomPerspective", "ElasticTransform"),
    *("RandAugment", "TrivialAugmentWide", "AutoAugment", "AugMix"),
    *("Mosaic", "Pillow", "Albumentations"),
    "ImageClassification",  # This is what `weights.transforms()` returns for a classifier.
}
_CONTAINERS = ("Compose", "Sequential", "RandomApply", "RandomChoice", "RandomOrder", "Views")
_LIBRARIES = ("turboloader.", "torchvision.", "torch.nn.")


class Move(NamedTuple):
    """A step that moves pixels."""

    step: Any
    name: str
    fixed_by: tuple[Any, ...] | None  # The arguments that decide the move, or None if chance does.


def _library_name(step: Any) -> str | None:
    """Returns the name of the step's class, unless that is a user's."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith(_LIBRARIES) else None


def is_plain_callable(step: object) -> TypeGuard[Lambda]:
    """Returns whether it is a `Lambda` whose function is given each value as it is."""
    return isinstance(step, Lambda) and not isinstance(step, Adapter)


def steps_in(transform: Any, is_sure: bool = True) -> Iterator[tuple[Any, bool]]:
    """Yields the steps inside any containers, each with whether it is sure to run in its turn."""
    name = _library_name(transform)
    if name in _CONTAINERS:
        inner = getattr(transform, "transforms", getattr(transform, "views", transform))
        for step in inner:
            yield from steps_in(step, is_sure and name in ("Compose", "Sequential"))
    elif is_plain_callable(transform):
        yield from steps_in(transform.lambd, is_sure)
    elif transform is not None:
        yield transform, is_sure


def moves_of(transform: Any) -> list[Move]:
    """Returns the steps that are known to move pixels. Subclasses of such steps count."""
    moves = []
    for step, is_sure in steps_in(transform):
        name = next((x.__name__ for x in type(step).__mro__ if _moves_pixels(x)), None)
        chance = 1 if name == "Mosaic" else getattr(step, "p", 1)  # It letterboxes otherwise.
        if name is not None and chance:
            is_fixed = name in _FIXED and is_sure and chance == 1
            arguments = (_spelt_out(name, step, each) for each in _FIXED.get(name, ()))
            moves.append(Move(step, name, tuple(arguments) if is_fixed else None))
    return moves


def _moves_pixels(kind: type) -> bool:
    is_listed = kind.__name__ in _FIXED or kind.__name__ in _RANDOM
    return kind.__module__ in _GEOMETRIC_MODULES or (
        is_listed and kind.__module__.startswith(_LIBRARIES)
    )


def _spelt_out(name: str, step: Any, argument: str) -> tuple[Any, ...]:
    """Gives one form to the spellings of a size or a padding, such as 8, [8] and (8, 8)."""
    value = parse.plain(getattr(step, argument))
    values = value if isinstance(value, tuple) else (value,)
    return values if name == "Resize" else (values * 4)[:4]


def opaque_step(transform: Any) -> Any:
    """Returns a callable in it that may move pixels unseen, or None.

    The callables in our own pipelines do not count, since their contract is to move none.
    """
    if isinstance(transform, Transform):
        return None
    steps = (step for step, _ in steps_in(transform))
    return next((step for step in steps if _library_name(step) in (None, "Lambda")), None)


def only_resizes(moves: Sequence[Move]) -> bool:
    """Returns whether the result always shows the whole picture, whatever its resolution."""
    return all(move.name == "Resize" and move.fixed_by is not None for move in moves)


def stay_aligned(first: Sequence[Move], second: Sequence[Move]) -> bool:
    """Returns whether two fields still show the same region after moves that share no draws."""
    if any(move.fixed_by is None for move in (*first, *second)):
        return False
    is_same = [move[1:] for move in first] == [move[1:] for move in second]
    return is_same or only_resizes([*first, *second])


def has_steps(transform: Any) -> bool:
    """Returns whether it is a pipeline of ours that holds more than callables."""
    if not isinstance(transform, Transform):
        return False
    steps = transform.transforms if isinstance(transform, Compose) else [transform]
    return not all(map(is_plain_callable, steps))
