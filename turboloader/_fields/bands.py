"""Decodes TIFFs with any number of bands, which Pillow cannot, through the package tifffile."""

import contextlib
import io
from typing import Any

import numpy as np
import PIL.TiffImagePlugin
from numpy.typing import NDArray

from turboloader._fields.image_spec import PIXEL_TYPES
from turboloader._util import resource_errors
from turboloader._util.errors import require

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SAMPLES_PER_PIXEL = 277


def has_many_bands(data: bytes) -> bool:
    """Returns whether this is a TIFF with more bands than colours and opacity make."""
    if not data.startswith(SIGNATURES):
        return False
    with contextlib.suppress(Exception):  # Decoding will say what is wrong with it.
        header = data[: 16 if b"+" in data[2:4] else 8]
        tags, file = PIL.TiffImagePlugin.ImageFileDirectory_v2(header), io.BytesIO(data)
        file.seek(tags.next)
        tags.load(file)
        return int(tags.get(_SAMPLES_PER_PIXEL, 1)) > 4
    return False


def decode(data: bytes, max_bytes: int) -> NDArray[Any] | str:
    """Returns H,W,C values, or a message. Types that the core's steps lack become float32."""
    tifffile = require("tifffile", "a TIFF of many bands", extra="tiff")
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            series = tiff.series[0]
            if series.nbytes > max_bytes:
                return (
                    f"the image is too large: it would take more than {max_bytes} bytes; raise "
                    "max_sample_bytes if the size is real"
                )
            axes = series.axes
            if len(axes) > 3 or not series.size:
                return f"expected an image with bands, found the axes {axes} of {series.shape}"
            values = series.asarray(maxworkers=1)
    except Exception as error:  # It fails on damaged files in many ways.
        if resource_errors.is_transient(error):
            raise
        return f"cannot decode the TIFF: {error}"
    values = np.moveaxis(values, [axes.index("Y"), axes.index("X")], [0, 1])
    dtype = values.dtype.newbyteorder("=")
    return np.ascontiguousarray(
        np.atleast_3d(values), dtype if dtype in PIXEL_TYPES else np.float32
    )
