"""The base of sources in which each image has a list of objects."""

import dataclasses
import os
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.box_labels import BoxLabels, InstanceMasks
from turboloader._fields.boxes import Boxes
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, name_of
from turboloader._fields.image import Image
from turboloader._fields.keypoints import Keypoints
from turboloader._fields.objects import Links
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.images.named_files import NamedFiles
from turboloader._util.errors import no_such_field
from turboloader._util.urls import plain


class AnnotatedImages(Source):
    """Gives each of its fields the meaning that the format has for it, however it is asked for."""

    _caches_values = False
    _box_format: ClassVar[str]
    _is_normalized: ClassVar[bool]
    _exif: bool
    classes: list[str]

    def _field_names(self) -> list[str]:
        raise NotImplementedError

    def _images(self) -> NamedFiles:
        raise NotImplementedError

    def _annotation_column(self, name: str) -> Column:
        raise NotImplementedError

    def _locate_annotations(self, index: int) -> SampleLocation:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        """Says what may be wrong with the dataset, although it loads."""
        raise NotImplementedError

    def _flip_order(self) -> tuple[int, ...] | None:
        raise NotImplementedError

    def _open(self, fields: Fields | None) -> Fields:
        names = self._field_names()
        if fields is None and "boxes" in names:
            fields = Fields.parse(["image", {"boxes": "boxes", "labels": "labels"}])
        elif fields is None:
            fields = Fields.parse(["image", "captions"] if "captions" in names else "image")
        for name in fields.names:
            if name not in names:
                raise no_such_field(name, names)
        image, sizes = Image("image", exif=self._exif), "size" if "size" in names else None
        items = tuple(map(self._completed, fields.items))
        return dataclasses.replace(fields, items=items, links=Links(image=image, sizes=sizes))

    def _meaning(self, name: str) -> Field:
        return self._completed(name)

    def _completed(self, field: Field) -> Field:
        """Adds to a field what the format knows about it."""
        name, pad = name_of(field), getattr(field, "pad", None)
        is_plain = isinstance(field, str | Array)
        if name == "image" and isinstance(field, str | Image):
            image = Image(name) if isinstance(field, str) else field
            return dataclasses.replace(image, exif=image.exif or self._exif)
        if name == "boxes":
            if isinstance(field, Boxes) and (
                field.format not in ("xyxy", self._box_format)
                or field.normalized > self._is_normalized
            ):
                raise ValueError(
                    "format and normalized say how boxes are stored, which this source knows; "
                    "they come in pixels, and ConvertBoundingBoxFormat changes their format"
                )
            return Boxes(name, self._box_format, self._is_normalized, None, pad)
        if name == "keypoints":
            flip = getattr(field, "flip", None) or self._flip_order()
            return Keypoints(name, flip, pad, normalized=self._is_normalized)
        if name == "masks" and not isinstance(field, str | InstanceMasks):
            raise ValueError("'masks' has a mask for each object; give it by its bare name")
        if name == "masks":
            return InstanceMasks(name)
        if name in ("labels", "iscrowd", "area") and is_plain:
            return BoxLabels(field if isinstance(field, Array) else Array(name))
        return field

    def _holds_images(self, name: str) -> bool:
        return name == "image"

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        if field in (None, "image"):
            return SampleLocation(plain(os.fsdecode(self._files().paths.path(index))))
        return self._locate_annotations(index)

    def _files(self) -> NamedFiles:
        return self._once("files", self._images)

    def _stored_column(self, field: Array) -> Column:
        if field.name == "image":
            return self._files().column
        if field.name == "path":
            return Column(_core.FilePaths(self._files().paths), "text", finish=os.fsdecode)
        column = self._once(("stored", field.name), lambda: self._annotation_column(field.name))
        is_named = field.name == "labels" and not all(map(str.isdigit, self.classes))
        return dataclasses.replace(column, classes=tuple(self.classes)) if is_named else column

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._size()} images, {len(self.classes)} classes>"


def column_of_lists(rows: NDArray[Any], starts: NDArray[np.int64]) -> Column:
    """Returns the column in which each sample has the rows from its start to the next one's."""
    shape = rows.shape[1:]
    bounds = starts * (rows.itemsize * int(np.prod(shape)))
    table = np.stack([np.zeros_like(bounds[1:]), bounds[:-1], np.diff(bounds)], axis=1)
    runs = _core.MemoryRanges([np.ascontiguousarray(rows).reshape(-1).view(np.uint8)], table)
    values = _core.Converted(runs, rows.dtype.name, False, [-1, *shape])
    return Column(values, "numbers", rows.dtype, (None, *shape))


def starts_of(counts: Any) -> NDArray[np.int64]:
    """Returns where each of several lists begins when they lie end to end, and where they end."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
