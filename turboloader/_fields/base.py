"""The interface that every kind of field implements.

A kind of field has three parts, which live together in one file:

1. A `BaseField` is what the user writes, such as `Image("jpg")`. It holds only its arguments and
   says how the field follows geometry.
2. A `FieldReader` joins the field to the columns of one source. It knows the field's shape and
   type, and loads single samples.
3. An `Output` makes the field's part of each batch, under one transform.
"""

import abc
import enum
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

from turboloader import _core
from turboloader._fields.column import Column
from turboloader._fields.image_spec import ImageSpec, MaskSpec
from turboloader._fields.output import DecodeOptions, FieldOutput

# Returns the column that a source holds for a field. A field may ask for several.
ColumnLookup: TypeAlias = Callable[["BaseField"], Column]


class Geometry(enum.Enum):
    """How a field takes part in a transform that is given for the whole sample."""

    LEADS = enum.auto()  # The field gets every step, as an image does.
    FOLLOWS = enum.auto()  # The field moves with the image and skips other steps, as a mask does.
    IGNORES = enum.auto()  # The field has no place on the image, as with a label.
    ANNOTATES = enum.auto()  # The field has a row for each object in the image, as boxes do.

    @property
    def is_pixels(self) -> bool:
        return self in (Geometry.LEADS, Geometry.FOLLOWS)

    @property
    def follows(self) -> bool:
        return self in (Geometry.FOLLOWS, Geometry.ANNOTATES)


class BaseField(abc.ABC):
    """The base of the frozen dataclasses that users list in `fields=`."""

    name: str | None  # The source's name for the field, or None if the source does not store it.
    _geometry: ClassVar[Geometry] = Geometry.IGNORES
    _is_random: ClassVar[bool] = False  # Reading it may draw from the sample's key.

    @property
    def _parts(self) -> tuple["BaseField", ...]:
        """The fields, each of one column, that this one is made of."""
        return () if self.name is None else (self,)

    @abc.abstractmethod
    def _reader(self, columns: ColumnLookup) -> "FieldReader":
        """Returns a reader for this field, or raises if the source's columns do not fit it."""

    def _batch_key(self) -> object:
        """Returns a value that is equal for fields of two sources if they can share a batch."""
        return type(self), {**vars(self), "name": None}

    def _check_name(self) -> None:
        if not isinstance(self.name, str):
            kind = type(self).__name__
            raise TypeError(f"{kind} takes the name of a field, such as 'image', not {self.name!r}")


class FieldReader(abc.ABC):
    """Reads one field of one source."""

    @abc.abstractmethod
    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        """Returns one untransformed sample. Raises `_core.BadSample` if it is damaged."""

    @abc.abstractmethod
    def output(self, transform: "FieldTransform") -> FieldOutput:
        """Returns the output that makes this field's batches under the transform."""


class FieldTransform(Protocol):
    """The transform that was routed to one field.

    Transforms lie in a higher layer than fields, so a reader asks for what it needs through this.
    """

    @property
    def functions(self) -> Sequence[Callable[[Any], Any]] | None:
        """The functions to call on each value in turn, or None if the transform needs images."""

    @property
    def conversion(self) -> ImageSpec | None:
        """What the transform makes of values, if it consists of `ToTensor` and `Normalize`."""

    def apply_to_numbers(self, field: Any, column: Column) -> FieldOutput:
        """Returns an output that runs such a transform on an `Array` that is no image."""

    def apply_to_images(self, pixels: "PixelReader", spec: ImageSpec) -> FieldOutput:
        """Returns an output that runs every step."""

    def apply_to_masks(self, pixels: "PixelReader", spec: MaskSpec) -> FieldOutput:
        """Returns an output that runs only the steps that move pixels, with the image's draws."""

    def apply_to_sounds(self, reader: Any) -> FieldOutput:
        """Returns the output of an `AudioReader`."""

    def apply_to_objects(self, reader: Any) -> FieldOutput:
        """Returns the output of an `ObjectReader`, whose objects follow the image."""


class PixelReader(FieldReader):
    """The base of readers whose samples go through the core's image pipelines."""

    name: str
    is_encoded: bool
    has_frames = False  # A sample is a series of images.
    pad: Any = None  # It fills images up to the largest in the batch.
    gpu_can_decode = False  # Whether the GPU can decode those of the samples that are JPEGs.
    mask_handling = _core.MaskHandling.none

    @abc.abstractmethod
    def core_field(
        self, pipelines: list[_core.Pipeline], options: DecodeOptions
    ) -> _core.PixelField:
        """Returns the core's field that decodes a sample once and runs each view's pipeline."""

    def for_pillow(self, options: DecodeOptions) -> tuple[_core.Field, Callable[[Any], Any]]:
        """Returns a field that gives encoded images as they are, and a function that opens one."""
        raise NotImplementedError

    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        return self._field_with([], decode).load(index, read)

    def measuring_field(self, options: DecodeOptions) -> _core.Field:
        """Returns a field that finds each image's size, and decodes little of it."""
        return self._field_with([_core.CenterCrop(_core.Size(1, 1))], options._replace(cache=None))

    def _field_with(self, steps: list[Any], options: DecodeOptions) -> _core.Field:
        how = _core.FloatType.float32, _core.Layout.interleaved, 0, self.mask_handling
        return self.core_field([_core.Pipeline(steps, *how)], options)
