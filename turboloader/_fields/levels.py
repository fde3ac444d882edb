"""Takes a decoded image to a mode or to a mask, and refuses where its values would be lost.

Pillow's `convert` clips whatever does not fit in 8 bits, and Pillow drops the low byte of 16-bit
colours. All our departures from it are here.
"""

from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.image_spec import CHANNELS, COLOUR_SPACES, type_of_mode

_DARK = 2**12  # If all 16-bit values are below this, their high bytes show nearly nothing.
_TIFF_BITS, _TIFF_SAMPLE_FORMAT, _TIFF_SIGNED = 258, 339, 2
_PNG_BITS_AT = 24


class Refused(Exception):
    """An image cannot be converted without loss. The message gives the whole cause."""


def to_array(image: PIL.Image.Image) -> NDArray[Any]:
    """Gives the pixels as H,W,C, in native byte order."""
    pixels = np.asarray(image)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return pixels.reshape(image.height, image.width, -1)


def to_image(pixels: NDArray[Any], mode: str | None = None) -> PIL.Image.Image:
    """Gives H,W,C pixels to Pillow. `mode` is needed only for other colours than grey and RGB."""
    height, width, channels = pixels.shape
    if mode is not None and mode in COLOUR_SPACES:
        return PIL.Image.frombytes(mode, (width, height), pixels.tobytes())
    if channels > (4 if pixels.dtype == np.uint8 else 1):
        raise ValueError(f"Pillow has no mode for {channels} channels of {pixels.dtype}")
    return PIL.Image.fromarray(pixels[..., 0] if channels == 1 else pixels)


def as_pillow_converts(image: PIL.Image.Image, mode: str) -> NDArray[Any]:
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # The same colours, without Pillow's warning.
    return to_array(image if image.mode == mode else image.convert(mode))


def in_mode(image: PIL.Image.Image, data: bytes, mode: str) -> NDArray[Any]:
    """Converts an image to a mode. `data` is the file that the image was opened from."""
    dtype = type_of_mode(mode)
    if (values := _wide_values(image, data, needs_all_bits=dtype != np.uint8)) is None:
        pixels = as_pillow_converts(image, mode.replace("RGB;16", "RGB").replace("A;16", "A"))
        return pixels.astype(dtype, copy=False)
    colours = _colours(values)
    if dtype != np.uint8:
        return _exactly(_with_channels(values, mode), dtype)
    if values.dtype != np.uint16:
        return as_pillow_converts(_grey_image(_exactly(values, dtype)), mode)
    if 0 < (largest := colours.max()) < _DARK:
        raise Refused(
            f"its 16-bit values are at most {largest}, so in 8 bits it would be black; pass "
            f"Image(name, mode={'I;16' if colours.shape[2] == 1 else 'RGB;16'!r}) for all the bits"
        )
    is_narrowed_by_pillow = values.shape[2] > 1
    return as_pillow_converts(image if is_narrowed_by_pillow else _grey_image(values >> 8), mode)


def as_classes(image: PIL.Image.Image, data: bytes) -> NDArray[Any]:
    """Gives a mask's class numbers, which are its grey levels or else its alpha."""
    values = _wide_values(image, data, needs_all_bits=True)
    values = to_array(image) if values is None else values
    if image.mode == "1":
        return np.asarray(values != 0, np.uint8)
    colours, alpha = _colours(values), values[..., -1:]
    if image.mode in ("LA", "RGBA") and (alpha != np.iinfo(alpha.dtype).max).any():
        is_tint = alpha.any() and (alpha == alpha[0, 0]).all()  # An overlay has such an alpha.
        if (colours == colours[0, 0]).all() and not is_tint:
            return alpha.copy()
        if colours[alpha[..., 0] == 0].any():
            raise Refused(
                "expected a mask, but both its colours and its alpha channel vary, and either may "
                "hold the classes; save the one that does as a grey PNG"
            )
    if not _is_grey(colours):
        raise Refused(
            f"expected a mask with a class number for each pixel, but found {image.mode} colours; "
            "save it as a palette or grey PNG"
        )
    return values[..., :1].copy()


def upright(pixels: NDArray[Any], image: PIL.Image.Image) -> NDArray[Any]:
    """Turns the pixels as the image's EXIF orientation says."""
    planes = [PIL.Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0)]
    for plane in planes:
        plane.getexif().update(image.getexif())
    return np.dstack([np.asarray(PIL.ImageOps.exif_transpose(plane)) for plane in planes])


def _wide_values(image: PIL.Image.Image, data: bytes, needs_all_bits: bool) -> NDArray[Any] | None:
    """Gives the stored values of an image, unless they are uint8."""
    tags = getattr(image, "tag_v2", {})
    # Old releases of Pillow open 16-bit PNG as "I", and all of them 16-bit PGM.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return to_array(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        return to_array(image)
    if image.mode == "L" and _TIFF_SIGNED in tags.get(_TIFF_SAMPLE_FORMAT, ()):
        return to_array(image).view(np.int8)
    if image.format == "PNG" and data[_PNG_BITS_AT] == 16:
        return _core.png_samples(data)
    is_narrowed = max(tags.get(_TIFF_BITS, (8,))) > 8
    if is_narrowed and (needs_all_bits or _colours(to_array(image)).max() < _DARK >> 8):
        raise Refused(
            "it is a 16-bit TIFF with several channels, of which Pillow gives only the high bytes; "
            "save it as a PNG or a .npy file"
        )
    return None


def _colours(values: NDArray[Any]) -> NDArray[Any]:
    return values[..., : 3 if values.shape[2] >= 3 else 1]


def _is_grey(colours: NDArray[Any]) -> bool:
    return colours.shape[2] == 1 or bool((colours == colours[..., :1]).all())


def _grey_image(grey: NDArray[Any]) -> PIL.Image.Image:
    return PIL.Image.fromarray(grey[..., 0].astype(np.uint8))


def _with_channels(values: NDArray[Any], mode: str) -> NDArray[Any]:
    colours = _colours(values)
    if CHANNELS[mode] == 1:
        if not _is_grey(colours):
            raise Refused(f"it has 16-bit colours, and {mode!r} is grey; pass mode='RGB;16'")
        return colours[..., :1]
    colours = np.broadcast_to(colours, (*values.shape[:2], 3))
    has_alpha = values.shape[2] in (2, 4)
    alpha = values[..., -1:] if has_alpha else np.full((*values.shape[:2], 1), 2**16 - 1)
    return colours if CHANNELS[mode] == 3 else np.dstack([colours, alpha])


def _exactly(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(invalid="ignore"):
        cast = values.astype(dtype, order="C")
    if dtype.kind != "f" and (cast != values).any():
        raise Refused(
            f"it holds {values.dtype} from {values.min()} to {values.max()}, which {dtype} would "
            "round or clip; pass Image(name, mode='F') for floats"
        )
    return cast
