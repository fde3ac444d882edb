"""Steps that hold other steps."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Compose, Step, Transform, check_one_kind, natives


def _pipelines(kind: str, transforms: Any) -> tuple[Compose, ...]:
    if not isinstance(transforms, Iterable):
        raise TypeError(f"{kind} takes a list of transforms, not {transforms!r}")
    if not (pipelines := tuple(Compose([each]) for each in transforms)):
        raise ValueError(f"{kind} needs at least one transform")
    return pipelines


def _in_common(specs: Sequence[ImageSpec]) -> ImageSpec:
    """Returns what is known about an image that may have any of these specs."""
    names = ("channels", "dtype", "mode", "conversion")
    unknown: Any = {name: None for name in names if len({getattr(x, name) for x in specs}) > 1}
    return dataclasses.replace(specs[0], **unknown)


@dataclass(frozen=True, repr=False)
class Branching(Step):
    """The base of steps that run one of several branches, chosen at random."""

    transforms: Sequence[Callable[..., Any]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "transforms", _pipelines(type(self).__name__, self.transforms))
        if any(isinstance(leaf, Views) for leaf in self._leaves()):
            raise ValueError("Views cannot be left to chance: every sample needs the same views")
        check_one_kind(self)
        super().__post_init__()

    def _branches(self) -> Sequence[Compose]:
        raise NotImplementedError

    def _weights(self) -> Sequence[float]:
        raise NotImplementedError

    def _native(self) -> _core.Choice:
        """Leaves out callables. A mask skips those, and picking a branch does not need them."""
        return _core.Choice(
            [natives(each.transforms) for each in self._branches()], self._weights()
        )

    def _leaves(self) -> Iterable[Transform]:
        return [leaf for each in self._branches() for leaf in each._leaves()]

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        specs = [branch._image_spec(spec) for branch in self._branches()]
        if len({each.conversion for each in specs}) > 1:
            raise ValueError(
                f"{self!r} would convert only some samples to floats; put ToTensor and Normalize "
                "after it"
            )
        if len(counts := {each.channels for each in specs} - {None}) > 1:
            raise ValueError(
                f"{self!r} would give images with {' or '.join(map(str, counts))} channels, by "
                "chance; use Grayscale(3) or RandomGrayscale"
            )
        return _in_common(specs)

    def __repr__(self) -> str:
        rest = super().__repr__().removeprefix(f"{type(self).__name__}({self.transforms!r}")
        return f"{type(self).__name__}({list(self.transforms)!r}{rest}"


@dataclass(frozen=True, repr=False)
class RandomApply(Branching):
    """Applies all of the transforms with probability `p`, and otherwise none.

    Args:
        transforms: The transforms, in order.
        p: The probability that they apply.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8)
        ```
    """

    p: float = 0.5

    def _branches(self) -> Sequence[Compose]:
        return [Compose(self.transforms), Compose([])]

    def _weights(self) -> Sequence[float]:
        return [parse.probability(self.p), 1 - self.p]

    def _resolved(self, spec: ImageSpec) -> Transform:
        given = Compose(self.transforms)
        resolved = given._resolved(spec)
        return self if resolved == given else RandomApply([resolved], self.p)


@dataclass(frozen=True, repr=False)
class RandomChoice(Branching):
    """Applies one of the transforms, chosen at random.

    Args:
        transforms: The transforms to choose from.
        p: A weight for each transform. By default their chances are equal.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomChoice([T.GaussianBlur(5), T.Grayscale(3)], p=[3, 1])
        ```
    """

    p: Sequence[float] | None = None

    def _branches(self) -> Sequence[Compose]:
        return cast(Sequence[Compose], self.transforms)

    def _weights(self) -> Sequence[float]:
        count = len(self.transforms)
        weights = [1.0] * count if self.p is None else parse.numbers("p", self.p)
        if len(weights) != count or min(weights) < 0 or not any(weights):
            raise ValueError(
                f"p must hold {count} weights, none negative and not all zero, not {self.p!r}"
            )
        return weights

    def _resolved(self, spec: ImageSpec) -> Transform:
        return RandomChoice([branch._resolved(spec) for branch in self._branches()], self.p)


@dataclass(frozen=True, init=False, repr=False)
class Views(Step):
    """Makes several views of an image from one decoding, as a tuple in the image's place.

    Steps before `Views` have the same random draws in every view. Steps after it apply to each view
    separately.

    Args:
        *views: A transform for each view. Each gets its own random draws.

    Example:
        ```python
        from turboloader import transforms as T

        view = T.RandomResizedCrop(224) | T.RandomHorizontalFlip()
        transform = T.Views(view, view) | T.ToTensor()
        ```
    """

    views: tuple[Compose, ...]

    # Translating torchvision's transforms imports this module, so the package's __init__ sets this.
    _translate: ClassVar[Callable[[Any], Any]]

    def __init__(self, *views: Callable[..., Any]) -> None:
        listed = views[0] if len(views) == 1 and isinstance(views[0], list | tuple) else views
        object.__setattr__(self, "views", _pipelines("Views", map(Views._translate, listed)))
        if any(leaf._takes_batches for leaf in self._leaves()):
            raise ValueError("Views takes transforms of one image, and not MixUp or CutMix")
        self._image_spec(ImageSpec())

    def _leaves(self) -> Iterable[Transform]:
        return [self, *(leaf for view in self.views for leaf in view._leaves())]

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        if spec.has_views:
            raise ValueError("a pipeline can hold Views only once; list all the views in one")
        spec = dataclasses.replace(spec, has_views=True)
        return _in_common([view._image_spec(spec) for view in self.views])

    def __repr__(self) -> str:
        return f"Views({', '.join(map(repr, self.views))})"


@dataclass(frozen=True, repr=False)
class BeginView(Step):
    """Marks where a view's own random draws begin, in a pipeline from `split_views`."""

    number: int

    def _native(self) -> _core.BeginView:
        return _core.BeginView(self.number)


def split_views(pipeline: Compose) -> list[Compose] | None:
    """Returns a whole pipeline for each view, or None if there are no `Views`."""
    steps = pipeline.transforms
    for at, step in enumerate(steps):
        if isinstance(step, Views):
            return [
                Compose([*steps[:at], BeginView(number), view, *steps[at + 1 :]])
                for number, view in enumerate(step.views)
            ]
    return None
