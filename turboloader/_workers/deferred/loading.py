"""Defers the decoding of a JPEG, and makes an image's pixels when something needs them."""

import functools
import io
from collections.abc import Iterator
from typing import Any

from PIL.Image import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.MpoImagePlugin import MpoImageFile

from turboloader._workers.deferred import images
from turboloader._workers.deferred.caller import describe_caller
from turboloader._workers.deferred.patching import Patch, Target, patches, trying_first
from turboloader._workers.deferred.pixels import Pixels, Source
from turboloader._workers.deferred.recorders.base import Recorder, records

_DECODING = ("load_prepare", "load_read", "load_end")  # Pillow's `load` calls these.


def _probe_jpeg(image: Image) -> Iterator[Image]:
    for subsampling in ("4:4:4", "4:2:2", "4:2:0"):
        image.save(file := io.BytesIO(), "JPEG", subsampling=subsampling)
        yield JpegImageFile(io.BytesIO(file.getvalue()))


@functools.partial(Recorder, probe=_probe_jpeg)
def _defer_jpeg(image: JpegImageFile) -> None:
    """Takes a JPEG's bytes, and leaves the object as it would be after decoding them."""
    if (
        image.fp is None
        or image.mode not in images.MODES
        or image.decoderconfig  # `draft` has asked for a reduced image.
        or image.tile != [("jpeg", (0, 0, *image.size), 0, (image.mode, ""))]
        or not images.can_be_deferred(image.size)
        or not all(Target("PIL.JpegImagePlugin", "JpegImageFile", x).original() for x in _DECODING)
    ):
        return
    session = images.current_session()
    images.limit_memory()
    image.fp.seek(0)
    source = Source.of_jpeg(session, bytes(image.fp.read()), images.shape_of(image))
    if source is not None:
        images.defer(image, source)
        image.tile, image.readonly = [], 0
        if type(image) is JpegImageFile:  # A file of several pictures stays open for the others.
            image.__exit__(
                None, None, None
            )  # It closes the file, if Pillow was the one to open it.
        image.fp = None
        session.opens_files |= bool(image.filename)


class _PixelAccess:
    """Stands in for what `load` returns, which most callers never look at."""

    def __init__(self, image: Image) -> None:
        self._image = image

    @functools.cached_property
    def _real(self) -> Any:
        _force(self._image)
        return self._image.load()

    def __getitem__(self, xy: tuple[int, int]) -> Any:
        return self._real[xy]

    def __setitem__(self, xy: tuple[int, int], color: Any) -> None:
        self._real[xy] = color


def _load(image: Image) -> Any:
    return NotImplemented if images.deferred_pixels(image) is None else _PixelAccess(image)


def _load_file(image: Image) -> Any:
    if (
        isinstance(image, JpegImageFile)
        and type(image) in (JpegImageFile, MpoImageFile)
        and image.tile
    ):
        _defer_jpeg(image)
    return _load(image)


def _close(image: Image) -> Any:
    images.forget_pixels(image)
    return NotImplemented


def _change_in_place(image: Image, *args: Any, **kwargs: Any) -> Any:
    """Comes before a method that changes what an image is, and counts on `load` to follow."""
    _force(image)
    return NotImplemented


def _wrap_im(original: Any) -> property:
    def get(image: Image) -> Any:
        _force(image)
        return original.fget(image)

    def put(image: Image, core_image: Any) -> None:
        original.fset(image, core_image)
        images.forget_pixels(image)

    return property(get, put)


def _force(image: Image) -> None:
    if (pixels := images.deferred_pixels(image)) is not None:
        _note_caller(pixels)
        images.make_ordinary(image)


def _note_caller(pixels: Pixels) -> None:
    session = pixels.source.session
    if session.forced_by is None and pixels.is_uncut_jpeg:
        session.forced_by = describe_caller()


@records("PIL.Image:Image.tobytes", probe=lambda image: [image])
def _tobytes(image: Image) -> Any:
    """NumPy, pickle and `==` all come through here, and need no pixels inside Pillow."""
    if (pixels := images.pixels_of(image)) is None:
        return NotImplemented
    _note_caller(pixels)
    return pixels.interleaved().tobytes()


# These serve any thread that is handed a deferred image. Before Pillow 11, `im` was no property.
patches.table += [
    Patch(Target.parse(target), wrap, is_essential=True)
    for target, wrap in {
        "PIL.Image:Image.im": _wrap_im,
        "PIL.Image:Image.close": trying_first(_close),
        "PIL.Image:Image.load": trying_first(_load),
        "PIL.Image:Image.putpalette": trying_first(_change_in_place),
        "PIL.ImageFile:ImageFile.load": trying_first(_load_file),
        "PIL.MpoImagePlugin:MpoImageFile.seek": trying_first(_change_in_place),
    }.items()
]
