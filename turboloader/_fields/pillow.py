"""The fallback decoder. Pillow decodes what the core cannot and judges damaged files."""

import contextlib
import functools
import io
import math
import os
import threading
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import bands, levels
from turboloader._fields.image_spec import CHANNELS, type_of_mode
from turboloader._io import filesystem
from turboloader._util import resource_errors

COMMON_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".ppm", ".pgm", ".tif", ".tiff")

# Formats that Pillow recognises but does not decode itself. It would run Ghostscript for EPS.
_NOT_IMAGES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
# Pillow knows these suffixes, but nowadays they mean a point cloud and a fitness tracker's record.
_OTHER_SUFFIXES = {".pcd", ".fit"}

# Pillow imports its plug-ins on first use, often on a worker. A child forked just then would
# inherit an import lock that nobody will release.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def _formats() -> list[str]:
    with _importing:
        PIL.Image.preinit()
        PIL.Image.init()
    return [name for name in PIL.Image.ID if name not in _NOT_IMAGES]


def suffixes() -> set[str]:
    """Returns the file name endings of every format that Pillow and its plug-ins decode."""
    formats = set(_formats())
    known = {suffix for suffix, name in PIL.Image.EXTENSION.items() if name in formats}
    return known - _OTHER_SUFFIXES


def is_image_suffix(suffix: str) -> bool:
    """Returns whether images have this ending. For common ones it imports no plug-ins."""
    if suffix in COMMON_SUFFIXES or suffix in (".cls", ".txt", ".json", ".npy", ".__key__"):
        return suffix in COMMON_SUFFIXES
    return suffix in suffixes()


def is_image(file: str | io.BytesIO) -> bool:
    """Returns whether a file begins as an image does."""
    if isinstance(file, str) and not filesystem.isfile(file):
        return False
    formats = _formats()
    try:
        with (
            filesystem.open(file)
            if isinstance(file, str)
            else contextlib.nullcontext(file) as opened
        ):
            PIL.Image.open(opened, formats=formats)
    except (PIL.Image.DecompressionBombError, MemoryError):
        return True  # A size in its header is absurd, which decoding will report.
    except Exception as error:  # Plug-ins fail on foreign files in many ways.
        if resource_errors.is_transient(error):
            raise
        return False
    return True


def _decode(
    data: bytes, mode: str, exif: bool, max_bytes: int, as_pillow: bool
) -> NDArray[Any] | str:
    if mode == "bands":
        return bands.decode(data, max_bytes)
    if bands.has_many_bands(data):
        return "it is a TIFF of many bands, which are no colours; pass Image(name, mode='bands')"
    try:
        image: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=_formats())
        pixel_bytes = CHANNELS.get(mode, 1) * type_of_mode(mode).itemsize
        if image.width * image.height * pixel_bytes > max_bytes:
            return (
                f"the image is too large: {image.width}x{image.height} pixels would take more "
                f"than {max_bytes} bytes; raise max_sample_bytes if the size is real"
            )
        image.load()
        if mode == "classes":
            return levels.as_classes(image, data)
        if mode == "float bytes":
            return levels.as_pillow_converts(image, "RGBA").view("<f4").astype(np.float32)
        if as_pillow:
            pixels = levels.as_pillow_converts(image, mode)
        else:
            pixels = levels.in_mode(image, data, mode)
        return levels.upright(pixels, image) if exif else pixels
    except levels.Refused as cause:
        return str(cause)
    except PIL.UnidentifiedImageError:
        if data.startswith(bands.SIGNATURES):
            return (
                "Pillow cannot read this TIFF; unless it is damaged, pass Image(name, mode='bands')"
            )
        return f"expected an image, but the content is in no known format: it begins {data[:12]!r}"
    except PIL.Image.DecompressionBombError as error:
        return f"the image is too large: {error}"
    except Exception as error:  # Plug-ins fail on damaged files in many ways.
        if resource_errors.is_transient(error):
            raise
        return f"cannot decode the image: {error}"


def decoder(
    mode: str, exif: bool, max_bytes: int, as_pillow: bool = False
) -> "functools.partial[NDArray[Any] | str]":
    """Returns the core's callback, which turns bytes into H,W,C pixels or an error message.

    `mode` is an `Image` field's, "classes" for a mask, or "float bytes" where the four bytes of a
    pixel are a float32. With `as_pillow` the pixels are exactly those of Pillow's `convert`, as in
    a torchvision dataset.
    """
    return functools.partial(
        _decode, mode=mode, exif=exif, max_bytes=max_bytes, as_pillow=as_pillow
    )


def open_image(
    data: bytes, mode: str, exif: bool, max_bytes: int, as_pillow: bool
) -> PIL.Image.Image | NDArray[Any]:
    """Opens a JPEG as a script would, so that it can be deferred, and decodes any other image.

    The arguments are those of `decoder`. A bad image raises `_core.BadSample`.
    """
    if mode in ("RGB", "L"):
        with contextlib.suppress(Exception):  # Decoding meets the same error, and explains it.
            opened = PIL.Image.open(io.BytesIO(data), formats=_formats())
            if opened.format == "JPEG" and math.prod(opened.size) * CHANNELS[mode] <= max_bytes:
                image = opened.convert(mode)
                return PIL.ImageOps.exif_transpose(image) if exif else image
    pixels = _decode(data, mode, exif, max_bytes, as_pillow)
    if isinstance(pixels, str):
        raise _core.BadSample(pixels)
    return pixels


def max_pixels() -> float | None:
    """Returns the size above which Pillow now refuses an image, or None if it has no limit."""
    limit = PIL.Image.MAX_IMAGE_PIXELS
    return None if limit is None else 2 * limit  # Up to twice the limit, Pillow only warns.
