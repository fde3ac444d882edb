"""What makes a transform: immutable, printable, joined by `|`, and callable on one image."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from turboloader.transforms._arguments import plain


class Transform:
    """The base of every step and pipeline, for annotations. Plain callables join pipes too."""

    def __or__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([self, other])

    def __ror__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([other, self])

    def __call__(self, image: Any, seed: int | None = None) -> Any:
        """Transforms one image.

        A PIL image or an H,W,C array gives a C,H,W array, and a C,H,W tensor gives a tensor.
        Without a seed, random steps draw one as `Loader` does; or, when called from a callable in
        another pipeline, take it from the sample in hand.
        """
        from turboloader.transforms._program import run_alone

        return run_alone(Compose([self]).transforms, image, seed)


@dataclass(frozen=True, repr=False)
class Step(Transform):
    """A transform that the core runs. Its dataclass fields are its arguments."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, plain(getattr(self, field.name)))
        self._native()

    def _native(self) -> Any:
        """The core's form of the step. Raises if an argument is wrong."""
        raise NotImplementedError

    def _per_channel(self) -> dict[str, Any]:
        """The arguments that may hold a value for each channel."""
        return {}

    def __repr__(self) -> str:
        shown = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default is dataclasses.MISSING:
                shown.append(repr(value))
            elif value != field.default:
                shown.append(f"{field.name}={getattr(value, 'value', value)!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, init=False, repr=False)
class Lambda(Transform):
    """A Python function as a step. In a `Loader` it runs on the workers, several at a time.

    It gets an H,W,C NumPy array before `ToTensor`, and C,H,W in the output type after it.
    `types`, which torchvision uses to pick inputs, must include a type of image if given.
    """

    lambd: Callable[[Any], Any]

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        if isinstance(lambd, type) and issubclass(lambd, Transform):
            raise TypeError(f"{lambd.__name__} is a class; write {lambd.__name__}(...)")
        if not callable(lambd):
            raise TypeError(f"a transform must be callable, not {lambd!r}")
        if types and not {t.__name__ for t in types} & {"Image", "Tensor", "ndarray", "object"}:
            raise ValueError(f"Lambda is given only images, so it would never apply to {types}")
        object.__setattr__(self, "lambd", lambd)

    def __repr__(self) -> str:
        return f"Lambda({getattr(self.lambd, '__name__', None) or repr(self.lambd)})"


@dataclass(frozen=True, init=False, repr=False)
class Compose(Transform):
    """Steps in a row: `Compose([a, b])` is `a | b`."""

    transforms: tuple[Step | Lambda, ...]

    def __init__(self, transforms: Iterable[Callable[..., Any]]) -> None:
        steps: list[Step | Lambda] = []
        for each in transforms:
            if isinstance(each, Compose):
                steps += each.transforms
            elif isinstance(each, Step | Lambda):
                steps.append(each)
            elif isinstance(each, Transform) and type(each).__call__ is Transform.__call__:
                raise TypeError(f"{type(each).__name__} must define __call__(self, image)")
            else:
                steps.append(Lambda(each))
        object.__setattr__(self, "transforms", tuple(steps))

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.transforms)) or "Compose([])"
