"""The fall-back: Pillow decodes what the core cannot, and has the last word on damaged files."""

import contextlib
import functools
import io
import os
import threading
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from turboloader import _files, _shortage
from turboloader._fields import CHANNELS

COMMON_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".ppm", ".pgm", ".tif", ".tiff")

# Formats that Pillow recognises but does not decode itself. It would run Ghostscript for EPS.
_NOT_IMAGES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}

# Pillow imports its plug-ins on first use, often on a worker. A child forked just then would
# inherit an import lock that nobody will release.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def _formats() -> list[str]:
    _shortage.require_spare_memory()
    with _importing:
        PIL.Image.preinit()
        PIL.Image.init()
    return [name for name in PIL.Image.ID if name not in _NOT_IMAGES]


def suffixes() -> set[str]:
    """The file name endings of every format that Pillow and its plug-ins decode."""
    formats = set(_formats())
    return {suffix for suffix, name in PIL.Image.EXTENSION.items() if name in formats}


def is_image_suffix(suffix: str) -> bool:
    """Spares the import of Pillow's plug-ins where it can."""
    if suffix in COMMON_SUFFIXES or suffix in (".cls", ".txt", ".json", ".npy", ".__key__"):
        return suffix in COMMON_SUFFIXES
    return suffix in suffixes()


def is_image(file: str | io.BytesIO) -> bool:
    """Whether a file begins as an image does."""
    if isinstance(file, str) and not _files.isfile(file):
        return False
    formats = _formats()
    try:
        with _files.open(file) if isinstance(file, str) else contextlib.nullcontext(file) as opened:
            PIL.Image.open(opened, formats=formats)
    except (PIL.Image.DecompressionBombError, MemoryError):
        return True  # A size in its header is absurd, which decoding will report.
    except Exception as error:  # Plug-ins fail on foreign files in many ways.
        if _shortage.is_passing(error):
            raise
        return False
    return True


def to_array(image: PIL.Image.Image) -> NDArray[Any]:
    """The pixels as H,W,C, in native byte order."""
    pixels = np.asarray(image)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return pixels.reshape(image.height, image.width, -1)


def _classes(image: PIL.Image.Image) -> NDArray[Any] | str:
    pixels = to_array(image)
    colours = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if (colours != colours[..., :1]).any():
        return (
            f"expected a mask with a class number for each pixel, but found {image.mode} colours; "
            "save it as a palette or grey PNG"
        )
    return np.uint8(1) * (pixels != 0) if image.mode == "1" else pixels[..., :1].copy()


def _own_levels(image: PIL.Image.Image, file_format: str | None, mode: str) -> PIL.Image.Image:
    """Prepares an image that Pillow's `convert` would spoil. All our departures from it are here.

    For 8 bits, 16-bit grey keeps its high byte, where Pillow would clip nearly all of it to white.
    """
    # Old releases of Pillow open 16-bit PNG as "I", and all of them 16-bit PGM.
    if image.mode.startswith("I;16") or (image.mode == "I" and file_format in ("PNG", "PPM")):
        levels = np.asarray(image).astype(np.uint16)
        return PIL.Image.fromarray(
            levels if mode in ("I;16", "F") else (levels >> 8).astype(np.uint8)
        )
    return image


def _convert(image: PIL.Image.Image, mode: str) -> PIL.Image.Image:
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # The same colours, without Pillow's warning.
    return image if image.mode == mode else image.convert(mode)


def _decode(
    data: bytes, mode: str, exif: bool, max_bytes: int, as_pillow: bool
) -> NDArray[Any] | str:
    try:
        image: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=_formats())
        pixel_bytes = CHANNELS.get(mode, 1) * {"I;16": 2, "F": 4}.get(mode, 1)
        if image.width * image.height * pixel_bytes > max_bytes:
            return (
                f"the image is too large: {image.width}x{image.height} pixels would take more "
                f"than {max_bytes} bytes; raise max_sample_bytes if the size is real"
            )
        image.load()
        if mode == "classes":
            return _classes(image)
        upright = PIL.ImageOps.exif_transpose(image) if exif else image
        levels = upright if as_pillow else _own_levels(upright, image.format, mode)
        return to_array(_convert(levels, mode))
    except PIL.UnidentifiedImageError:
        return f"expected an image, but the content is in no known format: it begins {data[:12]!r}"
    except PIL.Image.DecompressionBombError as error:
        return f"the image is too large: {error}"
    except Exception as error:  # Plug-ins fail on damaged files in many ways.
        if _shortage.is_passing(error):
            raise
        return f"cannot decode the image: {error}"


def decoder(
    mode: str, exif: bool, max_bytes: int, as_pillow: bool = False
) -> "functools.partial[NDArray[Any] | str]":
    """The core's callback: from bytes to H,W,C pixels, or to the reason why there are none.

    `mode` is one of Pillow's, or "classes" for a mask. With `as_pillow` the pixels are exactly
    those of Pillow's `convert`, as in a torchvision dataset.
    """
    return functools.partial(
        _decode, mode=mode, exif=exif, max_bytes=max_bytes, as_pillow=as_pillow
    )


def max_pixels() -> float | None:
    """Returns the size above which Pillow now refuses an image, or None if it has no limit."""
    limit = PIL.Image.MAX_IMAGE_PIXELS
    return None if limit is None else 2 * limit  # Up to twice the limit, Pillow only warns.
