"""Finds the native source in a dataset of Hugging Face's, where that gives the same batches."""

import io
from collections.abc import Mapping
from typing import Any

import PIL.Image

from turboloader._fields.array import Array
from turboloader._fields.declarations import Field, FieldsArgument
from turboloader._fields.image import Image
from turboloader._loader.native_dataset import NativeDataset, NotNative
from turboloader._sources.tables import kinds
from turboloader._sources.tables.source import Table

_SAMPLES_SEEN = 8


def native_dataset(dataset: Any, fields: FieldsArgument | None, transform: Any) -> NativeDataset:
    """With neither fields nor a transform, its samples are Python's objects, as scripts expect."""
    if not kinds.is_unformatted(dataset) or (fields is None and transform is None):
        raise NotNative
    if fields is not None:
        return NativeDataset(Table(dataset, fields=fields))
    names = [name for name, feature in dataset.features.items() if _is(feature, "Image")]
    routed = set(transform) if isinstance(transform, Mapping) else set(dataset.column_names[:1])
    if not names or set(names) != routed or not len(dataset):
        raise NotNative
    collated = {name: _as_collated(dataset, name) for name in dataset.column_names}
    return NativeDataset(
        Table(dataset, fields=collated), "images", gives_pil=True, is_like_source=False
    )


def _is(feature: Any, name: str) -> bool:
    return type(feature).__name__ == name


def _as_collated(dataset: Any, name: str) -> Field:
    """Returns the field that gives what torch's `default_collate` makes of a column."""
    feature = dataset.features[name]
    if _is(feature, "Image") and feature.decode:
        return Image(name, feature.mode or _usual_mode(dataset, name), exif=True)
    kind = feature.dtype if _is(feature, "Value") or _is(feature, "ClassLabel") else ""
    if kind in ("string", "large_string", "bool"):
        return name
    if kind.startswith(("int", "uint", "float")) and kind != "uint64":
        return Array(name, "float64" if kind.startswith("float") else "int64")
    raise NotNative(f"the column {name!r} comes as Python's objects; name the fields to read")


def _usual_mode(dataset: Any, name: str) -> str:
    """The dataset gives each image in its own mode, but a batch has only one."""
    count = min(len(dataset), _SAMPLES_SEEN)
    encoded = Table(dataset.select(range(count)), fields=Array(name))
    try:
        modes = {PIL.Image.open(io.BytesIO(encoded[index])).mode for index in range(count)}
    except (OSError, ValueError):
        raise NotNative(f"the first images of {name!r} cannot all be opened") from None
    if "RGB" in modes or modes in ({"L"}, {"RGBA"}):
        return "RGB" if "RGB" in modes else modes.pop()
    raise NotNative(
        f"the images of {name!r} are in the mode {modes.pop()}; name the fields to read"
    )
