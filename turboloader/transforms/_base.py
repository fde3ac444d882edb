"""The base classes of transforms, which are immutable, printable, callable and joined by `|`.

The modules in this folder only declare steps and check their arguments. `_run/` runs them. Users'
checkpoints pickle transforms under the names of these modules, so no class may move to another.
"""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader.transforms import _arguments as parse


class Transform:
    """The base of every step and pipeline. `|` joins it to other transforms or to any callable.

    Example:
        ```python
        import numpy as np
        from turboloader import transforms as T

        pipeline = T.RandomCrop(24) | T.ToTensor()
        assert pipeline(np.zeros((32, 32, 3), "uint8"), seed=0).shape == (3, 24, 24)
        ```
    """

    # The code that runs transforms imports every declaration, so the package's __init__ sets this.
    _runner: ClassVar[Callable[["Transform", Any, Any], Any]]
    _takes_batches = False
    _takes_sounds = False

    def __or__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([self, other])

    def __ror__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([other, self])

    def __call__(self, image: Any, seed: Any = None) -> Any:
        """Transforms one image, or one batch if the transform holds `MixUp` or `CutMix`.

        Args:
            image: A PIL image or an H,W,C array, which gives a C,H,W array; or a C,H,W tensor,
                which gives a tensor.
            seed: The seed of random steps. By default they draw one as `Loader` does. Inside a
                callable of another pipeline, they take it from the sample in hand.
        """
        return Transform._runner(self, image, seed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def _leaves(self) -> Iterable["Transform"]:
        """Returns the steps and callables in the transform, however deeply they are nested."""
        return [self]

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        """Returns what the transform makes of such an image, or raises if it cannot take it."""
        return spec

    def _mask_spec(self, spec: MaskSpec) -> MaskSpec:
        """Returns what one leaf makes of such a mask, or raises if it cannot take it."""
        return spec

    def _resolved(self, spec: ImageSpec) -> "Transform":
        """Returns what runs in this transform's place on such an image. It is mostly the same."""
        return self


@dataclass(frozen=True, repr=False)
class Step(Transform):
    """The base of built-in steps. A step's dataclass fields are its arguments."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            convert = parse.plain_fill if field.name == "fill" else parse.plain
            object.__setattr__(self, field.name, convert(getattr(self, field.name)))
        self._native()

    def _native(self) -> Any:
        """Checks the arguments, and returns the core's step or None if the core has none."""
        raise NotImplementedError

    def _per_channel(self) -> dict[str, Any]:
        """Returns the arguments that may hold a value for each channel."""
        fill = self._fill()
        return {"fill": fill.image if isinstance(fill, parse.Fills) else fill}

    def _fill(self) -> Any:
        is_used = getattr(self, "padding_mode", "constant") == "constant"
        return getattr(self, "fill", None) if is_used else None

    def _mask_spec(self, spec: MaskSpec) -> MaskSpec:
        fits = parse.mask_fill_fits(self._fill(), spec.dtype)
        return spec if fits else dataclasses.replace(spec, is_widened=True)

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        for name, values in self._per_channel().items():
            if (
                isinstance(values, tuple)
                and spec.channels
                and len(values) not in (1, spec.channels)
            ):
                raise ValueError(
                    f"{name} has {len(values)} values in {self!r}, but the image has "
                    f"{spec.channels} channel(s); give one value, or one for each channel"
                )
        return spec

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
    """Makes a Python function a step. In a `Loader` it runs on the workers, several at a time.

    The function gets an H,W,C NumPy array before `ToTensor`, and C,H,W in the output type after it.
    A plain callable that is joined with `|` becomes a `Lambda` by itself.

    Args:
        lambd: The function, which returns the new image.
        *types: torchvision uses these to pick inputs. Only types of image are allowed here.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Lambda(lambda image: image // 2) | T.ToTensor()
        ```
    """

    lambd: Callable[[Any], Any]

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        if isinstance(lambd, type) and issubclass(lambd, Transform):
            raise TypeError(f"{lambd.__name__} is a class; write {lambd.__name__}(...)")
        if not callable(lambd):
            raise TypeError(f"a transform must be callable, not {lambd!r}")
        images = ("Image", "Tensor", "ndarray", "object")
        if others := [each for each in types if each.__name__ not in images]:
            raise ValueError(
                f"Lambda is given only images, so it would never apply to {others}; "
                "use sample_transform for those"
            )
        object.__setattr__(self, "lambd", lambd)

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        return dataclasses.replace(spec, channels=None, dtype=None, mode=None)

    def __repr__(self) -> str:
        return f"Lambda({getattr(self.lambd, '__name__', None) or repr(self.lambd)})"


@dataclass(frozen=True, init=False, repr=False)
class Compose(Transform):
    """Runs transforms one after another. `Compose([a, b])` is the same as `a | b`.

    Args:
        transforms: Steps, pipelines or plain callables.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Compose([T.Resize(256), T.CenterCrop(224), T.ToTensor()])
        ```
    """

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
        check_one_kind(self)
        self._image_spec(ImageSpec())

    def _leaves(self) -> Iterable[Transform]:
        return [leaf for step in self.transforms for leaf in step._leaves()]

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        for step in self.transforms:
            spec = step._image_spec(spec)
        return spec

    def _resolved(self, spec: ImageSpec) -> "Compose":
        steps = []
        for step in self.transforms:
            steps.append(step._resolved(spec))
            spec = step._image_spec(spec)
        return Compose(steps)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.transforms)) or "Compose([])"


def check_one_kind(transform: Transform) -> None:
    """Refuses a pipeline that has both steps for batches and steps for single images."""
    by_kind = {step._takes_batches: step for step in transform._leaves() if isinstance(step, Step)}
    if len(by_kind) > 1:
        raise ValueError(
            f"{by_kind[True]!r} takes batches and {by_kind[False]!r} takes one image, so they "
            "cannot be joined; give the first as batch_transform= and the second as transform="
        )


def has_callables(transform: Transform) -> bool:
    return any(isinstance(leaf, Lambda) for leaf in transform._leaves())


def natives(steps: Iterable[Step | Lambda]) -> list[Any]:
    """Returns the core's steps for those of the steps that have one."""
    steps = list(steps)
    for step in (each for each in steps if each._takes_sounds):
        raise ValueError(f"{step!r} takes sounds, and no images; give it to an Audio field")
    found = (step._native() for step in steps if isinstance(step, Step))
    return [native for native in found if native is not None]
