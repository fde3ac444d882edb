"""Parses the `fields=` argument, which says which fields a batch has and how they are packed."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader._fields.array import Array
from turboloader._fields.base import BaseField, Geometry
from turboloader._fields.column import Column

Field: TypeAlias = str | BaseField  # A bare name leaves the kind to the source.
FieldsArgument: TypeAlias = Field | Sequence[Field] | Mapping[str, Field]


def name_of(field: Field) -> str | None:
    """Returns the source's name for a field, or None if the source does not store it."""
    return field if isinstance(field, str) else field.name


def as_array(field: Field) -> Array:
    """Returns the `Array` that says how a field's stored values are taken from the source."""
    return field if isinstance(field, Array) else Array(name_of(field) or "")


@dataclass(frozen=True)
class Fields:
    """The fields of a batch, which is a bare value, a tuple or a dict."""

    items: tuple[Field, ...]
    keys: tuple[str, ...] | None = None
    bare: bool = False
    by_default: bool = False  # The source chose the fields, since the user named none.

    @classmethod
    def parse(cls, given: FieldsArgument) -> "Fields":
        def checked(field: object) -> Field:
            if not isinstance(field, Field):
                raise TypeError(
                    f"a field is a name, or an Image, Mask, Array, Label or Index, not {field!r}"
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

    @functools.cached_property
    def declared(self) -> tuple[BaseField, ...]:
        """The items, with `Array(name)` for each name that the source has left bare."""
        return tuple(Array(item) if isinstance(item, str) else item for item in self.items)

    @property
    def names(self) -> list[str]:
        """The source's names for the fields, without repeats."""
        return list(dict.fromkeys(n for n in map(name_of, self.items) if n is not None))

    def pack(self, values: Sequence[Any]) -> Any:
        """Packs the fields' values as a dict, a tuple or a bare value, as the user asked."""
        if self.keys is not None:
            return dict(zip(self.keys, values, strict=True))
        return values[0] if self.bare else tuple(values)

    def check_upright_alike(self, column_of: Callable[[Field], Column]) -> None:
        """MATLAB's images are turned upright, so a plain field of their size would not line up."""
        stored = [field for field in self.declared if field.name is not None]
        images = (column_of(x) for x in stored if x._geometry is not Geometry.IGNORES)
        sizes = [column.shape[-2:] for column in images if column.is_transposed and column.shape]
        for field in (x for x in stored if sizes and x._geometry is Geometry.IGNORES):
            if (column := column_of(field)).is_transposed and (column.shape or ())[-2:] in sizes:
                raise ValueError(
                    f"MATLAB's images come upright, and {field.name!r} would come transposed "
                    "beside them; make it a Mask or an Image, or pass "
                    f"Array({field.name!r}, unpack=False)"
                )
