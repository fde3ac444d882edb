"""Steps that turn pixels into a network's input."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.image_spec import ImageSpec
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._base import Step


@dataclass(frozen=True, repr=False)
class ToTensor(Step):
    """Scales uint8 to [0, 1], and only casts other types.

    Args:
        dtype: "float32", "float16" or "bfloat16", or torch's or NumPy's object for one. The native
            steps that follow compute in float32 and round once.
        channels_last: Keep the channels innermost in memory. The shape is N,C,H,W all the same.
    """

    dtype: Any = "float32"
    channels_last: bool = False

    def __post_init__(self) -> None:
        name = getattr(self.dtype, "__name__", None) or str(self.dtype).removeprefix("torch.")
        object.__setattr__(self, "dtype", checks.one_of("dtype", name, _core.FloatType.__members__))

    def _native(self) -> _core.ToTensor:
        return _core.ToTensor()

    def _follow(self, form: ImageSpec) -> ImageSpec:
        return (
            form if form.is_mask else dataclasses.replace(form, dtype=self.dtype, conversion=self)
        )


@dataclass(frozen=True, repr=False)
class Normalize(Step):
    """(x - mean) / std for each channel. On integers it implies `ToTensor()`.

    `inplace` changes nothing: the result is written once, straight into the batch.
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

    def _follow(self, form: ImageSpec) -> ImageSpec:
        if form.is_mask:
            return form
        form = (form.conversion or ToTensor())._follow(super()._follow(form))
        return dataclasses.replace(form, normalizations=(*form.normalizations, self))


@dataclass(frozen=True, repr=False)
class CastMask(Step):
    """What torchvision's ToDtype does to masks."""

    name: str

    def _native(self) -> None:
        np.dtype(self.name)

    def _follow(self, form: ImageSpec) -> ImageSpec:
        return dataclasses.replace(form, mask_cast=self.name)
