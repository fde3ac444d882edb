"""Which parts of a sample are wanted, and in what form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from turboloader._util import checks, tensors

# The modes that an image can be decoded to, and their channels. All but the last two are Pillow's.
CHANNELS = {
    "RGB": 3,
    "L": 1,
    "RGBA": 4,
    "LA": 2,
    "CMYK": 4,
    "YCbCr": 3,
    "HSV": 3,
    "I;16": 1,
    "F": 1,
    "RGB;16": 3,
    "RGBA;16": 4,
}
MODES_WITH_ALPHA = ("RGBA", "LA")


def type_of_mode(mode: str | None) -> np.dtype[Any]:
    return np.dtype("float32" if mode == "F" else "uint16" if ";16" in (mode or "") else "uint8")


def _check_name(field: "Image | Mask | Array") -> None:
    if not isinstance(field.name, str):
        kind = type(field).__name__
        raise TypeError(f"{kind} takes the name of a field, such as 'image', not {field.name!r}")


@dataclass(frozen=True)
class Image:
    """A field of images: encoded ones to decode, or arrays to treat as images.

    Args:
        name: The source's name for the field.
        mode: The Pillow mode to decode to, such as "L" or "RGBA". None is "RGB" for encoded
            images, and leaves arrays as they are.
        layout: "HWC", "CHW" or "HW", for arrays. None infers it, where only one reading fits.
        exif: Turn each image upright, as its EXIF orientation says.
        draft: Decode a JPEG at 1/2, 1/4 or 1/8 of its size, where the first resize would shrink it
            that much anyway. It is faster, and changes the pixels a little.
    """

    name: str
    mode: str | None = None
    layout: str | None = None
    exif: bool = False
    draft: bool = False

    def __post_init__(self) -> None:
        _check_name(self)
        checks.one_of("mode", self.mode, [None, *CHANNELS])
        checks.one_of("layout", self.layout, [None, "HWC", "CHW", "HW"])


@dataclass(frozen=True)
class Mask:
    """A field of class numbers, one for each pixel: encoded images, or arrays of shape (H, W).

    It follows the image's geometry with nearest sampling, skips all other steps and callables,
    and comes as N,H,W in its stored type. A palette image gives its indices.
    """

    name: str

    def __post_init__(self) -> None:
        _check_name(self)


@dataclass(frozen=True)
class Array:
    """A field of numbers, and how to take them.

    Args:
        name: The source's name for the field.
        dtype: Raw bytes are viewed as this type, and numbers are cast to it.
        shape: Of one sample. One extent may be -1.
        pad: Fills samples that differ in shape, up to the batch's longest on each axis.
        unpack: Apply the CF attributes `scale_factor`, `add_offset` and `_FillValue`.
    """

    name: str
    dtype: Any = None
    shape: int | Sequence[int] | None = None
    pad: complex | None = None
    unpack: bool = True

    def __post_init__(self) -> None:
        _check_name(self)
        if self.dtype is not None:
            object.__setattr__(self, "dtype", tensors.numeric_dtype(self.dtype))
        if self.shape is not None:
            shape = checks.extents("shape", self.shape, least=-1)
            if shape.count(-1) > 1:
                raise ValueError(f"only one extent of a shape may be -1, not two as in {shape}")
            object.__setattr__(self, "shape", shape)
        if self.pad is not None and not isinstance(self.pad, int | float | complex | np.number):
            raise TypeError(f"pad is the number to fill with, such as 0, not {self.pad!r}")


@dataclass(frozen=True)
class Index:
    """A field that holds each sample's index in the data set that `Loader` was given."""


Field: TypeAlias = str | Image | Mask | Array | Index
FieldsArgument: TypeAlias = Field | Sequence[Field] | Mapping[str, Field]


def name_of(field: Field) -> str | None:
    return None if isinstance(field, Index) else field if isinstance(field, str) else field.name


def as_array(field: Field) -> Array:
    """How its values are to be taken from the source."""
    return field if isinstance(field, Array) else Array(name_of(field) or "")


@dataclass(frozen=True)
class Fields:
    """A `fields=` argument, understood: a bare value, a tuple or a dict."""

    items: tuple[Field, ...]
    keys: tuple[str, ...] | None = None
    bare: bool = False
    by_default: bool = False  # The source chose them.

    @classmethod
    def parse(cls, given: FieldsArgument) -> "Fields":
        def checked(field: object) -> Field:
            if not isinstance(field, Field):
                raise TypeError(
                    f"a field is a name, or an Image, Mask, Array or Index, not {field!r}"
                )
            return field

        if isinstance(given, Mapping):
            fields = cls(tuple(map(checked, given.values())), keys=tuple(given))
        elif isinstance(given, list | tuple):
            fields = cls(tuple(map(checked, given)))
        else:
            fields = cls((checked(given),), bare=True)
        if not fields.items:
            raise ValueError("fields is empty; name at least one field, or pass None")
        return fields

    @classmethod
    def all_of(cls, names: Sequence[str]) -> "Fields":
        return cls(tuple(names), keys=tuple(names), by_default=True)

    @property
    def names(self) -> list[str]:
        """The source's names that are used, each once."""
        return list(dict.fromkeys(n for n in map(name_of, self.items) if n is not None))

    def pack(self, values: Sequence[Any]) -> Any:
        """Gives one value for each field the form that was asked for."""
        if self.keys is not None:
            return dict(zip(self.keys, values, strict=True))
        return values[0] if self.bare else tuple(values)
