"""What is known of the images at one point of a pipeline, before any has been read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from turboloader.transforms._values import Normalize, ToTensor

PIXEL_TYPES = [np.dtype(name) for name in ("uint8", "uint16", "int16", "float32")]


@dataclass(frozen=True)
class ImageSpec:
    """None is unknown."""

    channels: int | None = None
    dtype: str | None = None
    mode: str | None = None  # Pillow's, where it was asked for.
    is_mask: bool = False
    is_widened: bool = False  # Of a mask whose type might not hold a fill, and that becomes int64.
    mask_cast: str | None = None  # The type in which a mask is to be delivered.
    has_views: bool = False
    conversion: "ToTensor | None" = None  # Once one has been passed, or implied.
    normalizations: "tuple[Normalize, ...]" = ()

    @property
    def is_float(self) -> bool:
        return "float" in (self.dtype or "")
