"""What makes a transform: immutable, printable, joined by `|`, and callable on one image."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms import _arguments as parse


class Transform:
    """The base of every step and pipeline, for annotations. Plain callables join pipes too."""

    def __or__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([self, other])

    def __ror__(self, other: Callable[..., Any]) -> "Compose":
        return Compose([other, self])

    def __call__(self, image: Any, seed: Any = None) -> Any:
        """Transforms one image; or, if it holds MixUp or CutMix, one batch.

        A PIL image or an H,W,C array gives a C,H,W array, and a C,H,W tensor gives a tensor.
        Without a seed, random steps draw one as `Loader` does; or, when called from a callable in
        another pipeline, take it from the sample in hand.
        """
        from turboloader.transforms._run import single

        if not any(step._takes_batches for step in self._leaves()):
            if getattr(seed, "ndim", 0):
                raise TypeError(
                    "a transform takes one image, and a seed; for a tv_tensors.Mask, call it again "
                    "with the same seed"
                )
            return single.run_on_image(self, image, seed)
        if getattr(seed, "ndim", 0):  # torchvision's spelling: mix(images, labels).
            image, seed = (image, seed), None
        return single.run_on_batch(self, image, seed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_programs"}

    _takes_batches = False

    def _leaves(self) -> Iterable["Transform"]:
        """The steps and callables in it, however deep."""
        return [self]

    def _follow(self, form: ImageSpec) -> ImageSpec:
        """What it makes of such images. Raises if it cannot take them."""
        return form


@dataclass(frozen=True, repr=False)
class Step(Transform):
    """A transform of our own. Its dataclass fields are its arguments."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            convert = parse.plain_fill if field.name == "fill" else parse.plain
            object.__setattr__(self, field.name, convert(getattr(self, field.name)))
        self._native()

    def _native(self) -> Any:
        """The core's form of the step, if it has one. Raises if an argument is wrong."""
        raise NotImplementedError

    def _per_channel(self) -> dict[str, Any]:
        """The arguments that may hold a value for each channel."""
        fill = self._fill()
        return {"fill": fill.image if isinstance(fill, parse.Fills) else fill}

    def _fill(self) -> Any:
        is_used = getattr(self, "padding_mode", "constant") == "constant"
        return getattr(self, "fill", None) if is_used else None

    def _follow(self, form: ImageSpec) -> ImageSpec:
        if form.is_mask:
            fits = parse.mask_fill_fits(self._fill(), form.dtype)
            return form if fits else dataclasses.replace(form, is_widened=True)
        for name, values in self._per_channel().items():
            if (
                isinstance(values, tuple)
                and form.channels
                and len(values) not in (1, form.channels)
            ):
                raise ValueError(
                    f"{name} has {len(values)} values in {self!r}, but the image has "
                    f"{form.channels} channel(s); give one value, or one for each channel"
                )
        return form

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
    `types`, which torchvision uses to pick inputs, may name only types of image.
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

    def _follow(self, form: ImageSpec) -> ImageSpec:
        unknown = dataclasses.replace(form, channels=None, dtype=None, mode=None)
        return form if form.is_mask else unknown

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
        check_one_kind(self)
        self._follow(ImageSpec())

    def _leaves(self) -> Iterable[Transform]:
        return [leaf for step in self.transforms for leaf in step._leaves()]

    def _follow(self, form: ImageSpec) -> ImageSpec:
        for step in self.transforms:
            form = step._follow(form)
        return form

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.transforms)) or "Compose([])"


def check_one_kind(transform: Transform) -> None:
    by_kind = {step._takes_batches: step for step in transform._leaves() if isinstance(step, Step)}
    if len(by_kind) > 1:
        raise ValueError(
            f"{by_kind[True]!r} takes batches and {by_kind[False]!r} takes one image, so they "
            "cannot be joined; give the first as batch_transform= and the second as transform="
        )


def has_callables(transform: Transform) -> bool:
    return any(isinstance(leaf, Lambda) for leaf in transform._leaves())


def natives(steps: Iterable[Step | Lambda]) -> list[Any]:
    """The core's forms of those that have one."""
    found = (step._native() for step in steps if isinstance(step, Step))
    return [native for native in found if native is not None]
