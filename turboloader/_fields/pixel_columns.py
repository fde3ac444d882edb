"""A feed, taken as images or as masks."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from turboloader import _core
from turboloader._fields import pillow
from turboloader._fields.column import Column, Shape
from turboloader._fields.declarations import CHANNELS, MODES_WITH_ALPHA, Image, Mask, type_of_mode
from turboloader._fields.image_spec import PIXEL_TYPES, ImageSpec


class DecodeOptions(NamedTuple):
    """On which a field is read."""

    max_bytes: int
    cache: _core.SampleCache | None = None
    notes: _core.DiskCache | None = None
    gpu_decodes: bool = False
    as_pillow: bool = False  # Images are converted exactly as Pillow converts them.


class ImageColumn:
    """A feed, taken as images."""

    def __init__(self, feed: Column, image: Image) -> None:
        self._image = image
        self._values = feed.values
        self._is_transposed = feed.is_transposed
        self._layout: _core.Layout | None = None  # For arrays.
        self._decoded_as = image.mode or "RGB"
        if feed.has_float_pixels and image.mode != "RGBA":
            if image.mode not in (None, "F"):
                raise ValueError(f"{image.name!r} holds float32 images, so its mode must be 'F'")
            self._image = image = dataclasses.replace(image, mode="F")
            self._decoded_as = "float bytes"
        self.form = ImageSpec(
            CHANNELS[image.mode or "RGB"], type_of_mode(image.mode).name, image.mode
        )
        rank = None if feed.shape is None else len(feed.shape)
        self.is_encoded = feed.may_be_encoded
        if self.is_encoded:
            if image.layout is not None:
                raise ValueError(
                    f"layout describes images stored as arrays, and {image.name!r} is encoded; "
                    "for raw pixels, use Array(name, dtype, shape) with a transform"
                )
        elif feed.kind == "numbers" and rank in (None, 2, 3) and not _is_complex(feed.dtype):
            self._take_as_arrays(feed)
        else:
            raise ValueError(
                f"the field {image.name!r} holds no images: it is {feed.describe()}. Name the "
                "images first in fields, or pass transform={field: callable}"
            )

    def _take_as_arrays(self, feed: Column) -> None:
        image = self._image
        if image.exif or image.draft:
            option = "exif" if image.exif else "draft"
            raise ValueError(f"{option} is for encoded images, and {image.name!r} holds arrays")
        dtype = feed.dtype if feed.dtype is None or feed.dtype in PIXEL_TYPES else np.dtype("f4")
        self.form = dataclasses.replace(self.form, dtype=None if dtype is None else dtype.name)
        layout = _choose_layout(image, feed.shape)
        self._layout = _core.Layout.planar if layout == "CHW" else _core.Layout.interleaved
        stored = 1 if layout == "HW" else feed.shape and feed.shape[layout.index("C")]
        if image.mode is None:
            self.form = dataclasses.replace(
                self.form, channels=None if feed.is_guess else stored or None
            )
        elif not (
            image.mode in _core.ColorMode.__members__
            and feed.dtype in (None, np.uint8)
            and stored in (None, 1, 3, 4)
        ):
            raise ValueError(
                f"arrays can be converted to L, RGB or RGBA, from uint8 with 1, 3 or 4 channels; "
                f"{image.name!r} is {feed.describe()}, and the mode is {image.mode!r}"
            )
        if feed.dtype is not None and feed.dtype not in PIXEL_TYPES:
            self._values = _core.Converted(feed.values, "float32", False, None)

    @property
    def may_stay_coded(self) -> bool:
        """Whether the GPU can decode those of the images that are JPEGs."""
        return self.is_encoded and self._image.mode in (None, "RGB", "L")

    def field(self, pipelines: list[_core.Pipeline], terms: DecodeOptions) -> _core.Field:
        image, modes = self._image, _core.ColorMode.__members__
        if self._layout is not None:
            mode = modes[image.mode or "other"]
            return _core.ArrayImageField(
                self._values, self._layout, mode, pipelines, terms.cache, self._is_transposed
            )
        return _core.ImageField(
            self._values,
            pipelines,
            modes.get(image.mode or "RGB", _core.ColorMode.other),
            terms.max_bytes,
            pillow.decoder(self._decoded_as, image.exif, terms.max_bytes, terms.as_pillow),
            terms.cache,
            terms.notes,
            has_alpha=image.mode in MODES_WITH_ALPHA,
            exif=bool(image.exif),
            draft=bool(image.draft),
            may_stay_coded=terms.gpu_decodes,
            max_pixels=pillow.max_pixels(),
            as_pillow=terms.as_pillow,
        )


class MaskColumn:
    """A feed, taken as masks."""

    may_stay_coded = False

    def __init__(self, feed: Column, mask: Mask) -> None:
        self._values = feed.values
        self._is_transposed = feed.is_transposed
        self._layout: _core.Layout | None = None  # For arrays.
        self.form = ImageSpec(1, is_mask=True)
        self.is_encoded = feed.may_be_encoded
        if self.is_encoded:
            return
        shape = feed.shape or (None, None)
        is_flat = len(shape) == 2 or (len(shape) == 3 and 1 in (shape[0], shape[2]))
        if feed.kind != "numbers" or not is_flat or _is_complex(feed.dtype):
            raise ValueError(
                f"the field {mask.name!r} holds no masks: it is {feed.describe()}, and a mask is "
                "an encoded image, or numbers of shape (H, W)"
            )
        is_planar = len(shape) == 3 and shape[2] != 1
        self._layout = _core.Layout.planar if is_planar else _core.Layout.interleaved
        if feed.dtype is not None:
            self.form = ImageSpec(1, feed.dtype.name, is_mask=True)

    def field(self, pipelines: list[_core.Pipeline], terms: DecodeOptions) -> _core.Field:
        mode = _core.ColorMode.classes
        if self._layout is not None:
            return _core.ArrayImageField(
                self._values, self._layout, mode, pipelines, terms.cache, self._is_transposed
            )
        fallback = pillow.decoder("classes", False, terms.max_bytes)
        return _core.ImageField(
            self._values,
            pipelines,
            mode,
            terms.max_bytes,
            fallback,
            terms.cache,
            max_pixels=pillow.max_pixels(),
        )


def pixel_column(feed: Column, field: Image | Mask) -> ImageColumn | MaskColumn:
    return ImageColumn(feed, field) if isinstance(field, Image) else MaskColumn(feed, field)


def _is_complex(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind == "c"


def infer_layout(shape: Shape | None) -> str | None:
    """An axis of up to 4 is taken for the channels, if only one end has such."""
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
