"""What the fields that have a row for each object share: boxes, keypoints, labels and masks.

Such a field cannot be read alone. Its rows go wherever the boxes go, and those need the image's
size. So `Fields` puts each into a `LinkedField`, which names the other two.
"""

import abc
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.base import (
    BaseField,
    ColumnLookup,
    FieldReader,
    FieldTransform,
    Geometry,
    PixelReader,
)
from turboloader._fields.output import DecodeOptions, FieldOutput


class ObjectField(BaseField):
    """The base of the fields that have a row for each object."""

    name: str
    _geometry = Geometry.ANNOTATES

    @abc.abstractmethod
    def _object_reader(self, columns: ColumnLookup, links: "Links") -> "ObjectReader":
        """Does what `_reader` does, given the fields that this one depends on."""

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return self._object_reader(columns, Links())

    def _batch_key(self) -> object:
        return self  # Joined sources find its columns by their names.


class BoxesField(ObjectField):
    """What other fields need to know about `Boxes`."""

    pad: float | None

    @abc.abstractmethod
    def _stored(self, columns: ColumnLookup) -> _core.StoredBoxes: ...


class Links(NamedTuple):
    boxes: BoxesField | None = None
    image: BaseField | None = None
    sizes: str | None = None  # This column has the size that each image is said to have.
    is_listed: bool = False  # The boxes name the field among their labels.


@dataclass(frozen=True)
class LinkedField(BaseField):
    field: ObjectField
    links: Links

    _geometry = Geometry.ANNOTATES

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.field.name

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return self.field._object_reader(columns, self.links)

    def _batch_key(self) -> object:
        return self.field, self.links._replace(image=None)


class JointSteps(NamedTuple):
    """The core's steps for what lies on an image. See csrc/fields/joint_pipeline.h."""

    steps: _core.Pipeline
    mosaic: _core.Mosaic | None
    after: _core.Pipeline

    @classmethod
    def of(
        cls, steps: list[Any], mosaic: _core.Mosaic | None = None, after: list[Any] | None = None
    ) -> "JointSteps":
        how = _core.FloatType.float32, _core.Layout.planar, 0, _core.MaskHandling.instances
        return cls(_core.Pipeline(steps, *how), mosaic, _core.Pipeline(after or [], *how))


class ObjectReader(FieldReader):
    """The base of the readers of such fields."""

    dtype: np.dtype[Any] | None = np.dtype(np.float32)
    needs_size = False  # Even with no transform, its values depend on the image's size.

    def __init__(self, name: str, pad: Any, columns: ColumnLookup, links: Links) -> None:
        self.name = name
        self.pad = pad
        self.boxes = None if links.boxes is None else links.boxes._stored(columns)
        self.has_image = links.image is not None
        self._columns = columns
        self._links = links

    @abc.abstractmethod
    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field: ...

    def in_python(self, value: NDArray[Any], key: int) -> Any:
        """Makes a sample from the core's value, on a worker, if `dtype` is None."""
        raise NotImplementedError

    def joint_pipeline(
        self, steps: JointSteps, options: DecodeOptions, has_steps: bool = False
    ) -> _core.JointPipeline:
        links, image = self._links, None
        if links.image is not None and (self.needs_size or has_steps):
            pixels = links.image._reader(self._columns)
            assert isinstance(pixels, PixelReader)
            image = pixels.measuring_field(options)
        sizes = None if links.sizes is None else self._columns(Array(links.sizes)).values
        return _core.JointPipeline(*steps, self.boxes, image, sizes)

    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        joint = self.joint_pipeline(JointSteps.of([]), decode)
        value = self.core_field(joint, "xyxy").load(index, read)
        return self.in_python(value, 0) if self.dtype is None else value

    def output(self, transform: FieldTransform) -> FieldOutput:
        return transform.apply_to_objects(self)

    def _require_size(self, why: str) -> None:
        if not self.has_image:
            raise ValueError(f"{self.name!r} {why}, so fields must hold an Image to give its size")
        self.needs_size = True


def stored_coordinates(
    names: tuple[str, ...], is_normalized: bool, columns: ColumnLookup
) -> _core.Coordinates:
    """Returns the core's reader of a table of numbers, which is one column or several."""
    readers: list[_core.ColumnReader] = []
    for name in names:
        column = columns(list_in(name))
        if column.kind == "objects":
            readers.append(_core.FallbackReader(len(column.values), _Numbers(name, columns), False))
        elif column.holds_real_numbers:
            readers.append(column.values)
        else:
            raise ValueError(f"the field {name!r} holds no coordinates: it is {column.describe()}")
    return _core.Coordinates(readers, is_normalized)


def list_in(name: str) -> Array:
    """Asks for a column of lists. Because of the pad, a record may leave an empty one out."""
    return Array(name, pad=0)


class PythonValues:
    """Loads single values of a column that only Python can hold."""

    def __init__(self, name: str, columns: ColumnLookup) -> None:
        self._reader = list_in(name)._reader(columns)

    def __call__(self, index: int) -> Any:
        most = 2**30
        return self._reader.load(index, _core.ReadOptions(most, 0, 0), DecodeOptions(most))


class _Numbers(PythonValues):
    def __call__(self, index: int) -> NDArray[np.float64]:
        value = super().__call__(index)
        try:
            return np.array(value, np.float64, order="C")
        except (TypeError, ValueError):
            raise _core.BadSample(f"expected a table of numbers, found {value!r:.80}") from None
