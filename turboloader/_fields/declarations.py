"""Parses the `fields=` argument, which says which fields a batch has and how they are packed."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from turboloader._fields import linking
from turboloader._fields.array import Array
from turboloader._fields.base import BaseField, Geometry
from turboloader._fields.boxes import Boxes
from turboloader._fields.column import Column
from turboloader._fields.objects import Links, list_in

Field: TypeAlias = str | BaseField  # A bare name leaves the kind to the source.
FieldsArgument: TypeAlias = Field | Sequence[Field | Mapping[str, Field]] | Mapping[str, Field]


def name_of(field: Field) -> str | None:
    """Returns the source's name for a field, or None if the source does not store it."""
    return field if isinstance(field, str) else field.name


def as_array(field: Field) -> Array:
    """Returns the `Array` that says how a field's stored values are taken from the source."""
    return field if isinstance(field, Array) else Array(name_of(field) or "")


@dataclass(frozen=True)
class Fields:
    """The fields of a batch, which is a bare value, a tuple or a dict.

    A tuple may end in *targets*: a list with a dict for each sample, as detection models take.
    """

    items: tuple[Field, ...]
    keys: tuple[str, ...] | None = None
    bare: bool = False
    by_default: bool = False  # The source chose the fields, since the user named none.
    target_keys: tuple[str, ...] = ()  # The last so many items are in the targets.
    links: Links = dataclasses.field(default_factory=Links)  # The source knows these itself.

    @classmethod
    def parse(cls, given: "FieldsArgument | Fields") -> "Fields":
        if isinstance(given, Fields):
            return given

        def checked(field: object) -> Field:
            if not isinstance(field, Field):
                raise TypeError(
                    f"a field is a name, or one such as Image(name) or Array(name), not {field!r}"
                )
            return field

        if isinstance(given, Mapping):
            fields = cls(tuple(map(checked, given.values())), keys=tuple(given))
        elif isinstance(given, list | tuple):
            *first, last = given or [{}]
            if isinstance(last, Mapping):
                fields = cls(tuple(map(checked, [*first, *last.values()])), target_keys=tuple(last))
            else:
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
        """The items, with `Array(name)` for each bare name, and with objects' fields linked."""
        plain = [Array(item) if isinstance(item, str) else item for item in self.items]
        return linking.link(plain, self.all_keys, len(self.target_keys), self.links)

    @property
    def all_keys(self) -> Sequence[str | None]:
        """Each item's key in the batch or in the targets, or None if it has only a place."""
        return self.keys or [*[None] * (len(self.items) - len(self.target_keys)), *self.target_keys]

    @property
    def stored(self) -> list[Field]:
        """The fields of one column each that the items are made of. Bare names stay bare."""
        parts = ((item,) if isinstance(item, str) else item._parts for item in self.items)
        return [part for each in parts for part in each]

    @property
    def names(self) -> list[str]:
        """The source's names for the fields, without repeats."""
        return list(dict.fromkeys(str(name_of(field)) for field in self.stored))

    @property
    def boxes(self) -> list[Boxes]:
        return [item for item in self.items if isinstance(item, Boxes)]

    @property
    def has_objects(self) -> bool:
        return any(field._geometry is Geometry.ANNOTATES for field in self.declared)

    def pack(self, values: Sequence[Any]) -> Any:
        """Packs the fields' values as a dict, a tuple or a bare value, as the user asked."""
        if self.keys is not None:
            return dict(zip(self.keys, values, strict=True))
        if count := len(self.target_keys):
            return (*values[:-count], dict(zip(self.target_keys, values[-count:], strict=True)))
        return values[0] if self.bare else tuple(values)

    def unpack(self, sample: Any) -> list[Any]:
        """Undoes `pack`."""
        if self.bare:
            return [sample]
        values = list(sample.values() if isinstance(sample, Mapping) else sample)
        return [*values[:-1], *values[-1].values()] if self.target_keys else values

    def check_labels_are_named(self, column_of: Callable[[Field], Column]) -> None:
        """Refuses a field that may have an item for each box, if no labels have been named."""
        if not (unlabelled := [boxes for boxes in self.boxes if boxes.labels == ()]):
            return
        counts = {None, *(column_of(list_in(unlabelled[0].name)).shape or ())[:1]}
        columns = {x.name: column_of(x) for x in self.declared if isinstance(x, Array)}
        if names := [
            name
            for name, column in columns.items()
            if column.kind == "objects" or (column.shape and column.shape[0] in counts)
        ]:
            raise ValueError(
                "the transform changes the number of boxes, and some fields may have an item for "
                f"each; name those in Boxes(..., labels={names}), or pass labels=None if none has"
            )

    def check_upright_alike(self, column_of: Callable[[Field], Column]) -> None:
        """MATLAB's images are turned upright, so a plain field of their size would not line up."""
        stored = [field for field in self.declared if field._parts == (field,)]
        images = (column_of(x) for x in stored if x._geometry.is_pixels)
        sizes = [column.shape[-2:] for column in images if column.is_transposed and column.shape]
        for field in (x for x in stored if sizes and x._geometry is Geometry.IGNORES):
            if (column := column_of(field)).is_transposed and (column.shape or ())[-2:] in sizes:
                raise ValueError(
                    f"MATLAB's images come upright, and {field.name!r} would come transposed "
                    "beside them; make it a Mask or an Image, or pass "
                    f"Array({field.name!r}, unpack=False)"
                )
