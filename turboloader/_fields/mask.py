"""The kind of field that holds a class number for each pixel of an image."""

from dataclasses import dataclass

from turboloader import _core
from turboloader._fields import indexing, padding, pillow
from turboloader._fields.base import BaseField, ColumnLookup, FieldTransform, Geometry, PixelReader
from turboloader._fields.column import Column
from turboloader._fields.image_spec import MaskSpec
from turboloader._fields.output import DecodeOptions, FieldOutput


@dataclass(frozen=True)
class Mask(BaseField):
    """A field of class numbers, one for each pixel: encoded images, or arrays of shape (H, W).

    A mask follows the image's geometry with nearest sampling, skips all other steps and callables,
    and comes as N,H,W in its stored type. A palette image gives its indices.

    Args:
        name: The source's name for the field.
        at: In `Steps`, the frames to read, as in `Image`.
        pad: It is given as in `Image`.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Image, Loader, Mask, transforms as T

        data = Arrays(x=np.zeros((4, 32, 32, 3), "uint8"), y=np.zeros((4, 32, 32), "uint8"))
        loader = Loader(data, 4, fields=[Image("x"), Mask("y")], transform=T.RandomCrop(16))
        images, masks = next(iter(loader))
        assert masks.shape == (4, 16, 16)
        ```
    """

    name: str
    at: indexing.At = None
    pad: float | str | None = None

    _geometry = Geometry.FOLLOWS

    def __post_init__(self) -> None:
        self._check_name()
        padding.check_pad(self.pad, may_be_edge=True)
        object.__setattr__(self, "at", indexing.parse_at(self.at, self.pad))

    def _reader(self, columns: ColumnLookup) -> PixelReader:
        return _MaskReader(self.name, self.pad if self.at is None else None, columns(self))


class _MaskReader(PixelReader):
    mask_handling = _core.MaskHandling.as_stored

    def __init__(self, name: str, pad: object, column: Column) -> None:
        self.name = name
        self.pad = pad
        self.has_frames = column.has_time_axis
        self.is_encoded = column.may_be_encoded
        self._column = column
        self._layout = None if self.is_encoded else _array_layout(name, column)
        self._spec = MaskSpec(
            None if self.is_encoded or column.dtype is None else column.dtype.name
        )

    def output(self, transform: FieldTransform) -> FieldOutput:
        return transform.apply_to_masks(self, self._spec)

    def core_field(
        self, pipelines: list[_core.Pipeline], options: DecodeOptions
    ) -> _core.PixelField:
        column, mode = self._column, _core.ColorMode.classes
        if self._layout is not None:
            return _core.ArrayImageField(
                column.values,
                self._layout,
                mode,
                pipelines,
                options.cache,
                column.is_transposed,
                self.has_frames,
            )
        return _core.ImageField(
            column.values,
            pipelines,
            mode,
            options.max_bytes,
            pillow.decoder("classes", False, options.max_bytes),
            options.cache,
            max_pixels=pillow.max_pixels(),
            has_frames=self.has_frames,
        )


def _array_layout(name: str, column: Column) -> _core.Layout:
    """Returns the layout of masks of shape (H, W), (H, W, 1) or (1, H, W), and refuses others."""
    shape = column.row_shape or (None, None)
    is_flat = len(shape) == 2 or (len(shape) == 3 and 1 in (shape[0], shape[2]))
    if not (column.holds_real_numbers and is_flat):
        raise ValueError(
            f"the field {name!r} holds no masks: it is {column.describe()}, and a mask is "
            "an encoded image, or numbers of shape (H, W)"
        )
    return _core.Layout.planar if len(shape) == 3 and shape[2] != 1 else _core.Layout.interleaved
