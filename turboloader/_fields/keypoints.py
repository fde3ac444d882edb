"""The kind of field that holds points on an image, such as the joints of people."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.base import BaseField, ColumnLookup
from turboloader._fields.boxes import column_names
from turboloader._fields.objects import (
    Links,
    ObjectField,
    ObjectReader,
    list_in,
    stored_coordinates,
)
from turboloader._util import checks


@dataclass(frozen=True, init=False)
class Keypoints(ObjectField):
    """A field of points, which follow every step that moves the image.

    A point is x and y, and may have a visibility as its third value, which becomes 0 once a step
    cuts the point off. A sample has the shape (points, 2 or 3), or (objects, points, 2 or 3). In
    the latter, an object is removed together with its box. They come as float32, in pixels.

    Args:
        name: The source's name for the field, or the names of fields for x, y and any visibility.
        flip: The order of an object's points after a mirror, in which left and right trade places.
        pad: The number that fills each image's points up to the most in the batch, which is then
            one array.
        normalized: The stored x and y are shares of the image's width and height.
        shape: The shape of one object's points, such as (17, 3), if they are stored flat.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Image, Keypoints, Loader, transforms as T

        data = Arrays(x=np.zeros((1, 10, 10, 3), "uint8"), eyes=np.array([[[2, 4], [6, 5]]]))
        fields = [Image("x"), Keypoints("eyes", flip=[1, 0])]
        images, eyes = next(iter(Loader(data, fields=fields, transform=T.RandomHorizontalFlip(1))))
        assert eyes[0].tolist() == [[3, 5], [7, 4]]
        ```
    """

    name: str
    flip: tuple[int, ...] | None
    pad: float | None
    normalized: bool
    shape: tuple[int, ...] | None
    columns: tuple[str, ...] = dataclasses.field(repr=False)

    def __init__(
        self,
        name: str | Sequence[str],
        flip: Sequence[int] | None = None,
        pad: float | None = None,
        *,
        normalized: bool = False,
        shape: Sequence[int] | None = None,
    ) -> None:
        columns = column_names("Keypoints", name, (2, 3))
        padding.check_pad(pad)
        order = None if flip is None else checks.extents("flip", flip, least=0)
        if order is not None and sorted(order) != list(range(len(order))):
            raise ValueError(f"flip must list each point's number once, not {flip!r}")
        extents = None if shape is None else checks.extents("shape", shape, least=1)
        if extents is not None and extents[1:] not in ((2,), (3,)):
            raise ValueError(f"shape must be (points, 2) or (points, 3), not {shape!r}")
        vars(self).update(
            name=columns[0],
            flip=order,
            pad=pad,
            normalized=bool(normalized),
            shape=extents,
            columns=columns,
        )

    @property
    def _parts(self) -> tuple[BaseField, ...]:
        return tuple(map(list_in, self.columns))

    def _object_reader(self, columns: ColumnLookup, links: Links) -> ObjectReader:
        return KeypointsReader(self, columns, links)


class KeypointsReader(ObjectReader):
    def __init__(self, field: Keypoints, columns: ColumnLookup, links: Links) -> None:
        super().__init__(field.name, field.pad, columns, links)
        if field.normalized:
            self._require_size("is normalized")
        self._field = field
        self._stored = stored_coordinates(field.columns, field.normalized, columns)

    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field:
        field = self._field
        return _core.KeypointsField(
            joint, self._stored, field.flip or (), field.shape or (), self._links.is_listed
        )
