"""The kind of field that holds the bounding boxes of an image."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.base import BaseField, ColumnLookup
from turboloader._fields.objects import BoxesField, Links, ObjectReader, list_in, stored_coordinates
from turboloader._util import checks


@dataclass(frozen=True, init=False)
class Boxes(BoxesField):
    """A field of bounding boxes, which follow every step that moves the image.

    They come as float32 values of left, top, right and bottom, in pixels. A batch has an array of
    shape (boxes, 4) for each image.

    Args:
        name: The source's name for the field, or the names of four fields with one coordinate each.
        format: How the boxes are stored: "xyxy", "xywh", "cxcywh" or "yxyx".
        normalized: The stored numbers are shares of the image's width and height.
        labels: The other fields that have an item for each box. They lose an item when its box is
            removed. None says that there are no such fields.
        pad: The number that fills each image's boxes up to the most in the batch, which is then one
            array. Labels with no pad of their own get this one.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Boxes, Image, Loader, transforms as T

        data = Arrays(x=np.zeros((1, 50, 50, 3), "uint8"), bbox=np.array([[[10, 10, 5, 20]]]))
        fields = [Image("x"), Boxes("bbox", "xywh")]
        images, boxes = next(iter(Loader(data, fields=fields, transform=T.Resize(100))))
        assert boxes[0].tolist() == [[20, 20, 30, 60]]
        ```
    """

    name: str
    format: str
    normalized: bool
    labels: tuple[str, ...] | None
    pad: float | None
    columns: tuple[str, ...] = dataclasses.field(repr=False)

    def __init__(
        self,
        name: str | Sequence[str],
        format: Any = "xyxy",
        normalized: bool = False,
        labels: str | Sequence[str] | None = (),
        pad: float | None = None,
    ) -> None:
        columns = column_names("Boxes", name, (4,))
        padding.check_pad(pad)
        listed = None if labels is None else column_names("labels", labels, None)
        vars(self).update(
            name=columns[0],
            format=box_format(format),
            normalized=bool(normalized),
            labels=listed,
            pad=pad,
            columns=columns,
        )

    @property
    def _parts(self) -> tuple[BaseField, ...]:
        return tuple(map(list_in, self.columns))

    def _stored(self, columns: ColumnLookup) -> _core.StoredBoxes:
        coordinates = stored_coordinates(self.columns, self.normalized, columns)
        return _core.StoredBoxes(coordinates, _core.BoxFormat[self.format])

    def _object_reader(self, columns: ColumnLookup, links: Links) -> ObjectReader:
        reader = BoxesReader(self.name, self.pad, columns, links._replace(boxes=self))
        if self.normalized:
            reader._require_size("is normalized")
        return reader


class BoxesReader(ObjectReader):
    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field:
        return _core.BoxesField(joint, _core.BoxFormat[box_format])


def box_format(given: Any) -> str:
    """Returns a format's name. It may be given in capitals, or as torchvision's enum."""
    name = str(getattr(given, "name", given)).lower()
    return checks.one_of("format", name, _core.BoxFormat.__members__)


def column_names(what: str, given: Any, counts: tuple[int, ...] | None) -> tuple[str, ...]:
    """Returns one name, or a list of names with one of the allowed lengths."""
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(each, str) for each in names):
        raise TypeError(f"{what} takes the name of a field, or a list of names, not {given!r}")
    if counts is not None and len(names) not in (1, *counts):
        allowed = " or ".join(map(str, counts))
        raise ValueError(f"{what} takes one name or {allowed} of them, not {len(names)}")
    return names
