"""The auto-augment policies. Each is a tree of random choices, with fixed steps as its leaves."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._util import checks
from turboloader.transforms import _arguments as parse
from turboloader.transforms._color import ColorStep, adjust, sometimes
from turboloader.transforms._learned import POLICIES

_FACTORS = {
    "Brightness": "brightness",
    "Color": "saturation",
    "Contrast": "contrast",
    "Sharpness": "sharpness",
}
_GEOMETRY = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_WITH_MAGNITUDE = (*_GEOMETRY, *_FACTORS, "Posterize", "Solarize")
_OPERATIONS = ("Identity", *_WITH_MAGNITUDE, "AutoContrast", "Equalize")


class AutoAugmentPolicy(str, enum.Enum):
    """The dataset on which a policy was learnt. torchvision's enum and strings work too.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.AutoAugment(T.AutoAugmentPolicy.SVHN)
        ```
    """

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


@dataclass(frozen=True)
class _Strongest:
    """The magnitude of each operation in a policy's last bin."""

    shear: float
    shift: float
    shift_is_share: bool
    degrees: float
    enhancement: float
    dropped_bits: int


_USUAL = _Strongest(0.3, 150 / 331, True, 30, 0.9, 4)
_WIDE = _Strongest(0.99, 32, False, 135, 0.99, 6)


def _between(start: float, end: float, level: int, bins: int) -> float:
    """Returns exactly `torch.linspace(start, end, bins)[level]`, whose last bit can matter."""
    first, last = np.float32(start), np.float32(end)
    step = float((last - first) / np.float32(bins - 1))
    if level < bins // 2:
        return float(np.float32(float(first) + step * level))
    return float(np.float32(float(last) - step * (bins - 1 - level)))


def _one_of(natives: Iterable[Any]) -> _core.Choice:
    branches = [[native] for native in natives]
    return _core.Choice(branches, [1] * len(branches))


class _Operations:
    def __init__(self, strongest: _Strongest, bins: int, interpolation: Any, fill: Any) -> None:
        self.bins = checks.integer("num_magnitude_bins", bins, 2, 1000)
        self._strongest = strongest
        self._interpolation = parse.warp_interpolation(interpolation)
        self._border = parse.border(fill)

    def at(self, name: str, level: int) -> Any:
        """Returns an operation at one magnitude, with a random direction if it has two."""
        if name in _GEOMETRY or name in _FACTORS:
            return _one_of(self._signed(name, level, sign) for sign in (1, -1))
        if name == "Posterize":
            per_bit = np.float32((self.bins - 1) / self._strongest.dropped_bits)
            return adjust("posterize", round(float(np.float32(8) - np.float32(level) / per_bit)))
        if name == "Solarize":
            return adjust("solarize", 255 * _between(1, 0, level, self.bins))
        if name == "Invert":
            return adjust("solarize", 0)
        return _core.Shuffle([]) if name == "Identity" else adjust(name.lower())

    def _signed(self, name: str, level: int, sign: int) -> Any:
        def share_of(end: float) -> float:
            return sign * _between(0, end, level, self.bins)

        def along_axis(amount: float) -> tuple[float, float]:
            return (amount, 0) if name.endswith("X") else (0, amount)

        strongest, interpolation, border = self._strongest, self._interpolation, self._border
        if name in _FACTORS:
            return adjust(_FACTORS[name], 1 + share_of(strongest.enhancement))
        if name == "Rotate":
            angle = share_of(strongest.degrees)
            return _core.RandomRotation((angle, angle), False, None, interpolation, border)
        if name.startswith("Shear"):
            return _core.Shear(along_axis(share_of(strongest.shear)), interpolation, border)
        return _core.Shift(along_axis(share_of(strongest.shift)), strongest.shift_is_share, border)


def _in_turn(natives: Sequence[Any]) -> _core.Choice:
    return _core.Choice([natives], [1])


@dataclass(frozen=True, repr=False)
class RandAugment(ColorStep):
    """Applies several operations, each drawn from a set of 14, at one magnitude.

    Args:
        num_ops: How many operations apply to each image.
        magnitude: Their strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of magnitudes, from the weakest to the strongest.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomResizedCrop(224) | T.RandAugment(num_ops=2, magnitude=9)
        ```
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: parse.Fill = None

    def _native(self) -> _core.Choice:
        operations = _Operations(_USUAL, self.num_magnitude_bins, self.interpolation, self.fill)
        level = checks.integer("magnitude", self.magnitude, 0, operations.bins - 1)
        one = _one_of(operations.at(name, level) for name in _OPERATIONS)
        return _in_turn([one] * checks.integer("num_ops", self.num_ops, 0, 1000))


@dataclass(frozen=True, repr=False)
class TrivialAugmentWide(ColorStep):
    """Applies one operation, drawn from a set of 14, at a random magnitude.

    Args:
        num_magnitude_bins: The number of magnitudes, from the weakest to the strongest.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.RandomResizedCrop(224) | T.TrivialAugmentWide()
        ```
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: parse.Fill = None

    def _native(self) -> _core.Choice:
        operations = _Operations(_WIDE, self.num_magnitude_bins, self.interpolation, self.fill)
        return _one_of(
            _one_of(operations.at(name, level) for level in range(operations.bins))
            for name in _OPERATIONS
        )


@dataclass(frozen=True, repr=False)
class AutoAugment(ColorStep):
    """Applies one of the 25 pairs of operations that were learnt on a dataset.

    Args:
        policy: "imagenet", "cifar10" or "svhn", or an `AutoAugmentPolicy`.
        interpolation: "nearest", "bilinear" or "bicubic", or an `InterpolationMode`.
        fill: The value of new pixels: a number, or one for each channel. A dict such as `{"image":
            0, "mask": 255}` gives masks their own.

    Example:
        ```python
        from turboloader import transforms as T

        transform = T.AutoAugment("cifar10")
        ```
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: parse.Fill = None

    def _native(self) -> _core.Choice:
        name = checks.one_of("policy", getattr(self.policy, "value", self.policy), POLICIES)
        operations = _Operations(_USUAL, 10, self.interpolation, self.fill)
        return _one_of(
            _in_turn([sometimes(operations.at(op, level), p) for op, p, level in pair])
            for pair in POLICIES[name]
        )
