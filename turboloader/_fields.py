"""Which parts of a sample are wanted, and in what form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader import _checks

# The Pillow modes that an image can be decoded to, and their channels.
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
}
MODES_WITH_ALPHA = ("RGBA", "LA")


@dataclass(frozen=True)
class Image:
    """A field of encoded images.

    Args:
        name: The source's name for the field.
        mode: The Pillow mode to decode to, such as "L" or "RGBA". None is "RGB".
        layout: For images stored as arrays. Encoded images take none.
        exif: Turn each image upright, as its EXIF orientation says.
    """

    name: str
    mode: str | None = None
    layout: str | None = None
    exif: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"Image takes the name of a field, such as 'image', not {self.name!r}")
        _checks.one_of("mode", self.mode, [None, *CHANNELS])
        _checks.one_of("layout", self.layout, [None, "HWC", "CHW", "HW"])


@dataclass(frozen=True)
class Index:
    """A field that holds each sample's index in the data set that `Loader` was given."""


Field: TypeAlias = str | Image | Index
FieldsArgument: TypeAlias = Field | Sequence[Field] | Mapping[str, Field]


def name_of(field: Field) -> str | None:
    return field.name if isinstance(field, Image) else field if isinstance(field, str) else None


@dataclass(frozen=True)
class Fields:
    """A `fields=` argument, understood: a bare value, a tuple or a dict."""

    items: tuple[Field, ...]
    keys: tuple[str, ...] | None = None
    bare: bool = False

    @classmethod
    def parse(cls, given: FieldsArgument, resolve: Callable[[Field], Field]) -> "Fields":
        """`resolve` is the source's check of one field."""

        def checked(field: object) -> Field:
            if not isinstance(field, Field):
                raise TypeError(f"a field is a name, Image(...) or Index(), not {field!r}")
            return resolve(field)

        if isinstance(given, Mapping):
            fields = cls(tuple(map(checked, given.values())), keys=tuple(given))
        elif isinstance(given, list | tuple):
            fields = cls(tuple(map(checked, given)))
        else:
            fields = cls((checked(given),), bare=True)
        if not fields.items:
            raise ValueError("fields is empty; name at least one field, or pass None")
        return fields

    def pack(self, values: Sequence[Any]) -> Any:
        """Gives one value for each field the form that was asked for."""
        if self.keys is not None:
            return dict(zip(self.keys, values, strict=True))
        return values[0] if self.bare else tuple(values)
