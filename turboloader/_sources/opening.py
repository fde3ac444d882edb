"""Tells a data set's format from its content."""

import errno
import os
from collections.abc import Mapping
from typing import Any

from turboloader import _pillow
from turboloader._fields import FieldsArgument
from turboloader._sources.images import ImageFiles, ImageFolder
from turboloader._sources.paths import Paths, expand, is_path
from turboloader._sources.source import Source


def open(path: Paths, fields: FieldsArgument | None = None, **options: Any) -> Source:
    """Opens a folder, file, glob, brace range or list of paths as a source.

    `options` go to the source: `labels=` for a list of images, for example.
    """
    paths = expand(path)
    if len(paths) == 1 and os.path.isdir(paths[0]):
        if "labels" in options:
            raise TypeError("labels= goes with a list of files; a folder's labels are its classes")
        return ImageFolder(paths[0], fields=fields, **options)
    # One bad file is a fault of its sample, met in its batch, and no reason to refuse the rest.
    first_few = paths[:16]
    if any(map(_looks_like_image, first_few)):
        return ImageFiles(paths, fields=fields, **options)
    if not os.path.exists(paths[0]):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), paths[0])
    found = "is one of several folders" if os.path.isdir(paths[0]) else "is in no known format"
    raise ValueError(f"expected one folder of images, or image files, but {paths[0]!r} {found}")


def _looks_like_image(path: str) -> bool:
    named_so = os.path.splitext(path)[1].lower() in _pillow.suffixes()
    return _pillow.is_image(path) or (named_so and os.path.isfile(path))


def as_source(dataset: Any, fields: FieldsArgument | None) -> Source:
    """The source for `Loader`'s first argument."""
    if isinstance(dataset, Source):
        return dataset if fields is None else dataset._with_fields(fields)
    is_torch_dataset = any(kind.__name__ == "Dataset" for kind in type(dataset).__mro__)
    is_listing = hasattr(dataset, "__iter__") and not isinstance(dataset, Mapping)
    if is_path(dataset) or (is_listing and not is_torch_dataset):
        return open(dataset, fields)
    raise TypeError(
        "dataset must be a path, a list of paths, or a source such as turboloader.ImageFolder, "
        f"not {type(dataset).__module__}.{type(dataset).__qualname__}"
    )
