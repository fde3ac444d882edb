"""Steps that turn pixels into a network's input."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.image_spec import Conversion, ImageSpec, MaskSpec, Normalization
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step, Transform


@dataclass(frozen=True, repr=False)
class ToTensor(Step):
    """Converts the image to floats. It scales uint8 to [0, 1], and only casts other types.

    Args:
        dtype: "float32", "float16" or "bfloat16", or torch's or NumPy's object for one. The native
            steps that follow compute in float32 and round once.
        channels_last: Keep the channels innermost in memory. The shape is still N,C,H,W.
        layout: With "HWC", the channels are last in the shape too, so batches are N,H,W,C, as JAX's
            models take them. Only native steps may follow.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.CenterCrop(224) | T.ToTensor("float16", channels_last=True)
        ```
    """

    dtype: Any = "float32"
    channels_last: bool = False
    layout: str = "CHW"

    def __post_init__(self) -> None:
        name = getattr(self.dtype, "__name__", None) or str(self.dtype).removeprefix("torch.")
        object.__setattr__(self, "dtype", checks.one_of("dtype", name, _core.FloatType.__members__))
        checks.one_of("layout", self.layout, ["CHW", "HWC"])

    def _native(self) -> _core.ToTensor:
        return _core.ToTensor()

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        is_hwc = self.layout == "HWC"
        return spec.converted(Conversion(self.dtype, self.channels_last or is_hwc, is_hwc))


def gives_hwc(transform: Any) -> bool:
    """Returns whether a transform, or any in a dict, puts the channels last in the shape."""
    if isinstance(transform, Mapping):
        return any(map(gives_hwc, transform.values()))
    leaves = transform._leaves() if isinstance(transform, Transform) else ()
    return any(isinstance(step, ToTensor) and step.layout == "HWC" for step in leaves)


@dataclass(frozen=True, repr=False)
class Normalize(Step):
    """Computes (x - mean) / std for each channel. On integers it implies `ToTensor()`.

    Args:
        mean: One number, or one for each channel.
        std: One number, or one for each channel.
        inplace: Accepted as in torchvision. The result is always written straight into the batch.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.ToTensor() | T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        ```
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def _native(self) -> _core.Normalize:
        mean, std = parse.numbers("mean", self.mean), parse.numbers("std", self.std)
        if len(mean) != len(std) and 1 not in (len(mean), len(std)):
            raise ValueError(f"mean has {len(mean)} values and std has {len(std)}")
        if not np.array(std, np.float32).all():
            raise ValueError(f"std must not hold a zero, as {self.std!r} does")
        return _core.Normalize(_core.Normalization(_core.PerChannel(mean), _core.PerChannel(std)))

    def _per_channel(self) -> dict[str, Any]:
        return {"mean": self.mean, "std": self.std}

    def _image_spec(self, spec: ImageSpec) -> ImageSpec:
        spec = super()._image_spec(spec).converted(spec.conversion or Conversion())
        normalizations = (*spec.normalizations, Normalization(self.mean, self.std))
        return dataclasses.replace(spec, normalizations=normalizations)


@dataclass(frozen=True, repr=False)
class CastMask(Step):
    """Casts masks to another type, as torchvision's `ToDtype` does, and leaves images alone."""

    name: str

    def _native(self) -> None:
        np.dtype(self.name)

    def _mask_spec(self, spec: MaskSpec) -> MaskSpec:
        return dataclasses.replace(spec, cast=self.name)
