"""The kind of field that holds images, either encoded or as arrays."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields import indexing, padding, pillow
from turboloader._fields.base import BaseField, ColumnLookup, FieldTransform, Geometry, PixelReader
from turboloader._fields.column import Column, Shape
from turboloader._fields.image_spec import (
    CHANNELS,
    MODES_WITH_ALPHA,
    PIXEL_TYPES,
    ImageSpec,
    type_of_mode,
)
from turboloader._fields.output import DecodeOptions, FieldOutput
from turboloader._util import checks


@dataclass(frozen=True)
class Image(BaseField):
    """A field of images: encoded ones to decode, or arrays to treat as images.

    Args:
        name: The source's name for the field.
        mode: The Pillow mode to decode to, such as "L" or "RGBA". None is "RGB" for encoded
            images, and leaves arrays as they are. "bands" keeps all the bands of a TIFF.
        layout: "HWC", "CHW" or "HW", for arrays. None infers it, where only one reading fits.
        exif: Turn each image upright, as its EXIF orientation says.
        draft: Decode a JPEG at 1/2, 1/4 or 1/8 of its size, where the first resize would shrink it
            that much anyway. It is faster, and changes the pixels a little.
        at: In `Steps`, the frames to read, as in `Array`. They share their random draws.
        pad: With `at`, what stands for frames beyond the episode, as in `Array`. Otherwise it is
            the number that fills transformed images, on the right and at the bottom, up to the
            batch's largest.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Image, Loader

        data = Arrays(x=np.zeros((4, 32, 32, 3), "uint8"))
        images = next(iter(Loader(data, 4, fields=Image("x", mode="L"))))
        assert images.shape == (4, 1, 32, 32)
        ```
    """

    name: str
    mode: str | None = None
    layout: str | None = None
    exif: bool = False
    draft: bool = False
    at: indexing.At = None
    pad: float | str | None = None

    _geometry = Geometry.LEADS

    def __post_init__(self) -> None:
        self._check_name()
        checks.one_of("mode", self.mode, [None, *CHANNELS, "bands"])
        checks.one_of("layout", self.layout, [None, "HWC", "CHW", "HW"])
        padding.check_pad(self.pad, may_be_edge=True)
        object.__setattr__(self, "at", indexing.parse_at(self.at, self.pad))

    def _reader(self, columns: ColumnLookup) -> PixelReader:
        return image_reader(self, columns(self))


def image_reader(image: Image, column: Column) -> PixelReader:
    """Returns the reader that suits the way in which the column stores its images."""
    if column.may_be_encoded:
        return _EncodedImageReader(image, column)
    if column.holds_real_numbers and (column.row_shape is None or len(column.row_shape) in (2, 3)):
        return _ArrayImageReader(image, column)
    raise ValueError(
        f"the field {image.name!r} holds no images: it is {column.describe()}. Name the "
        "images first in fields, or pass transform={field: callable}"
    )


class _EncodedImageReader(PixelReader):
    is_encoded = True

    def __init__(self, image: Image, column: Column) -> None:
        if image.layout is not None:
            raise ValueError(
                f"layout describes images stored as arrays, and {image.name!r} is encoded; "
                "for raw pixels, use Array(name, dtype, shape) with a transform"
            )
        self._decoded_as = image.mode or "RGB"
        if column.has_float_pixels and image.mode != "RGBA":
            if image.mode not in (None, "F"):
                raise ValueError(f"{image.name!r} holds float32 images, so its mode must be 'F'")
            image, self._decoded_as = dataclasses.replace(image, mode="F"), "float bytes"
        self.name = image.name
        self.pad = image.pad if image.at is None else None
        self.has_frames = column.has_time_axis
        self.gpu_can_decode = image.mode in (None, "RGB", "L")
        self._image = image
        self._values = column.values

    def output(self, transform: FieldTransform) -> FieldOutput:
        mode = self._image.mode
        if mode == "bands":
            return transform.apply_to_images(self, ImageSpec())
        spec = ImageSpec(CHANNELS[mode or "RGB"], type_of_mode(mode).name, mode)
        return transform.apply_to_images(self, spec)

    def core_field(
        self, pipelines: list[_core.Pipeline], options: DecodeOptions
    ) -> _core.PixelField:
        image = self._image
        return _core.ImageField(
            self._values,
            pipelines,
            _core.ColorMode.__members__.get(image.mode or "RGB", _core.ColorMode.other),
            options.max_bytes,
            pillow.decoder(self._decoded_as, image.exif, options.max_bytes, options.as_pillow),
            options.cache,
            options.disk_cache,
            has_alpha=image.mode in MODES_WITH_ALPHA,
            exif=bool(image.exif),
            draft=bool(image.draft),
            may_stay_coded=options.gpu_decodes,
            max_pixels=pillow.max_pixels(),
            as_pillow=options.as_pillow,
            has_frames=self.has_frames,
        )

    def for_pillow(self, options: DecodeOptions) -> tuple[_core.Field, Callable[[Any], Any]]:
        arguments = self._decoded_as, self._image.exif, options.max_bytes, options.as_pillow
        field = _core.PlainField(self._values)
        return field, lambda data: pillow.open_image(bytes(data), *arguments)


class _ArrayImageReader(PixelReader):
    is_encoded = False

    def __init__(self, image: Image, column: Column) -> None:
        if image.exif or image.draft:
            option = "exif" if image.exif else "draft"
            raise ValueError(f"{option} is for encoded images, and {image.name!r} holds arrays")
        layout = _choose_layout(image, column.row_shape)
        values, dtype = column.values, column.dtype
        if dtype is not None and dtype not in PIXEL_TYPES:
            values, dtype = _core.Converted(values, "float32", False, None), np.dtype("float32")
        channels = _channels(image, column, layout)
        self.name = image.name
        self.pad = image.pad if image.at is None else None
        self.has_frames = column.has_time_axis
        self._spec = ImageSpec(channels, None if dtype is None else dtype.name, image.mode)
        self._values = values
        self._layout = _core.Layout.planar if layout == "CHW" else _core.Layout.interleaved
        self._mode = _core.ColorMode[image.mode or "other"]
        self._is_transposed = column.is_transposed

    def output(self, transform: FieldTransform) -> FieldOutput:
        return transform.apply_to_images(self, self._spec)

    def core_field(
        self, pipelines: list[_core.Pipeline], options: DecodeOptions
    ) -> _core.PixelField:
        return _core.ArrayImageField(
            self._values,
            self._layout,
            self._mode,
            pipelines,
            options.cache,
            self._is_transposed,
            self.has_frames,
        )


def _channels(image: Image, column: Column, layout: str) -> int | None:
    """Returns how many channels arrays have once they are in the field's mode, if that is known."""
    shape = column.row_shape
    stored = 1 if layout == "HW" else shape[layout.index("C")] if shape else None
    if image.mode is None:
        return None if column.is_guess else stored or None
    is_convertible = column.dtype in (None, np.uint8) and stored in (None, 1, 3, 4)
    if not (is_convertible and image.mode in _core.ColorMode.__members__):
        raise ValueError(
            f"arrays can be converted to L, RGB or RGBA, from uint8 with 1, 3 or 4 channels; "
            f"{image.name!r} is {column.describe()}, and the mode is {image.mode!r}"
        )
    return CHANNELS[image.mode]


def infer_layout(shape: Shape | None) -> str | None:
    """Returns the layout that the shape shows, or None if there are two readings.

    The first or last axis holds the channels if it alone has a length of 4 or less.
    """
    if shape is None or len(shape) != 3:
        return "HW" if shape is not None and len(shape) == 2 else None
    first, last = (extent is not None and extent <= 4 for extent in (shape[0], shape[2]))
    return None if first == last else "CHW" if first else "HWC"


def _choose_layout(image: Image, shape: Shape | None) -> str:
    layout = image.layout or infer_layout(shape)
    if layout is None:
        raise ValueError(
            f"cannot tell which axis of {image.name!r}, of shape {shape}, has the channels; "
            f"say Image({image.name!r}, layout='HWC') or layout='CHW' in fields"
        )
    if shape is not None and len(shape) != len(layout):
        raise ValueError(f"layout={layout!r} does not fit {image.name!r}, of shape {shape}")
    return layout
