"""The step that joins four samples into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from turboloader import _core
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Compose
from turboloader.transforms._containers import Views
from turboloader.transforms._rescaling import Letterboxing


@dataclass(frozen=True, repr=False)
class Mosaic(Letterboxing):
    """Joins the sample and three others, so that their corners meet at a random point.

    That point lies in the middle half of each side. The boxes, labels, masks and keypoints of all
    four are joined too, without the objects that do not show. Steps before `Mosaic` apply to each
    of the four, with draws of its own.

    Args:
        size: The (height, width) of the result, or one number for a square.
        p: The probability of a mosaic. Otherwise the sample gets `LetterBox(size)`.
        scale: Each of the four images is resized to fit this share of `size`.
        fill: It is given as in `LetterBox`.
        interpolation: It is given as in `Resize`.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.Mosaic(640) | T.RandomAffine(10, scale=(0.5, 1.5), fill=114)
        ```
    """

    size: int | Sequence[int]
    p: float = 1.0
    scale: float = 1.0
    fill: parse.Fill = 114
    interpolation: Any = "bilinear"

    def _native(self) -> None:
        """It is no step of a plan. `split_mosaic` takes it out of the pipeline."""
        self._for_dataset(0)

    def _for_dataset(self, size: int) -> _core.Mosaic:
        if min(parse.sides(self.size)) < 2:
            raise ValueError(f"a mosaic needs at least 2 pixels on each side, not {self.size!r}")
        scale = parse.number("scale", self.scale, 0.01, 16)
        return _core.Mosaic(parse.probability(self.p), scale, self._frame(), size)


class MosaicParts(NamedTuple):
    before: Compose
    mosaic: Mosaic
    after: Compose


def split_mosaic(pipeline: Compose) -> MosaicParts | None:
    """Returns the steps around the pipeline's `Mosaic`, or None if it has none."""
    leaves, steps = list(pipeline._leaves()), pipeline.transforms
    if not (mosaics := [leaf for leaf in leaves if isinstance(leaf, Mosaic)]):
        return None
    if len(mosaics) > 1 or any(isinstance(leaf, Views) for leaf in leaves):
        raise ValueError("a pipeline with a Mosaic can hold neither another one nor Views")
    if mosaics[0] not in steps:
        raise ValueError("Mosaic cannot be inside another step; leave it to chance with its own p")
    at = steps.index(mosaics[0])
    return MosaicParts(Compose(steps[:at]), mosaics[0], Compose(steps[at + 1 :]))
