"""Steps that look at bounding boxes, or change only those. They go with a field of `Boxes`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._fields.boxes import box_format
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step


@dataclass(frozen=True, repr=False)
class RandomIoUCrop(Step):
    """Crops a random region that overlaps a box well enough, as the SSD paper does.

    Boxes whose centres are cut off become empty. Add `SanitizeBoundingBoxes` to remove them.

    Args:
        min_scale: The least share of each side that the region has.
        max_scale: The greatest such share.
        min_aspect_ratio: The least ratio of the region's width to its height.
        max_aspect_ratio: The greatest such ratio.
        sampler_options: The least intersection over union is drawn from these. A value of 1 leaves
            the image whole. By default they are 0, 0.1, 0.3, 0.5, 0.7, 0.9 and 1.
        trials: How many regions are tried before another value is drawn.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomIoUCrop() | T.Resize((300, 300)) | T.SanitizeBoundingBoxes()
        ```
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def _native(self) -> _core.RandomIoUCrop:
        given = self.sampler_options
        ratios = (self.min_aspect_ratio, self.max_aspect_ratio)
        return _core.RandomIoUCrop(
            parse.interval("min_scale and max_scale", (self.min_scale, self.max_scale), 0, 1),
            parse.interval("min_aspect_ratio and max_aspect_ratio", ratios, 0),
            parse.numbers(
                "sampler_options", (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if given is None else given
            ),
            checks.integer("trials", self.trials, 1, 10_000),
        )


@dataclass(frozen=True, repr=False)
class SanitizeBoundingBoxes(Step):
    """Removes boxes that are too small or reach outside, with their labels, masks and keypoints.

    Args:
        min_size: The least width and height, in pixels.
        min_area: The least area.
        labels_getter: Accepted as in torchvision. Here it is `Boxes` that names the labels.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomCrop(512) | T.SanitizeBoundingBoxes(min_size=2)
        ```
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"

    def _native(self) -> _core.SanitizeBoxes:
        return _core.SanitizeBoxes(
            parse.number("min_size", self.min_size, 1), parse.number("min_area", self.min_area, 1)
        )


@dataclass(frozen=True, repr=False)
class ClampBoundingBoxes(Step):
    """Clips the boxes to the image. Crops, pads and warps do that by themselves.

    Args:
        clamping_mode: None turns the step off. "auto", "soft" and "hard" differ only for rotated
            boxes, which we do not have.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ClampBoundingBoxes() | T.SanitizeBoundingBoxes()
        ```
    """

    clamping_mode: str | None = "auto"

    def _native(self) -> _core.ClampBoxes | None:
        mode = checks.one_of("clamping_mode", self.clamping_mode, ["auto", "soft", "hard", None])
        return None if mode is None else _core.ClampBoxes()


@dataclass(frozen=True, repr=False)
class ConvertBoundingBoxFormat(Step):
    """Gives the boxes in another format, still in pixels. Other steps work on them as before.

    Args:
        format: "xyxy", "xywh", "cxcywh" or "yxyx", or one of torchvision's formats.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.LetterBox(640) | T.ConvertBoundingBoxFormat("cxcywh")
        ```
    """

    format: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", box_format(self.format))

    def _native(self) -> None:
        """The core converts the boxes once, when it writes them."""
