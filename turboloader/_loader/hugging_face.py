"""Finds the native source in a dataset of Hugging Face's, where that gives the same batches."""

from collections.abc import Mapping
from typing import Any

import PIL.Image

from turboloader._fields.array import Array
from turboloader._fields.declarations import Field, FieldsArgument
from turboloader._fields.image import Image
from turboloader._loader.native_dataset import NativeDataset, NotNative
from turboloader._sources.tables import kinds
from turboloader._sources.tables.source import Table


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
        return Image(name, feature.mode or _common_mode(dataset, name), exif=True)
    kind = feature.dtype if _is(feature, "Value") or _is(feature, "ClassLabel") else ""
    if kind in ("string", "large_string", "bool"):
        return name
    if kind.startswith(("int", "uint", "float")) and kind != "uint64":
        return Array(name, "float64" if kind.startswith("float") else "int64")
    raise NotNative(f"the column {name!r} comes as Python's objects; name the fields to read")


def _common_mode(dataset: Any, name: str) -> str:
    """The dataset gives each image in its own mode, but a batch has only one.

    One RGB image settles it. Any other mode could lose colours, so every header must show it.
    """
    modes = set()
    for batch in dataset.select_columns(name).with_format("arrow").iter(256):
        for cell in batch[name]:
            try:
                modes.add(_mode_of(cell))
            except (OSError, TypeError):
                raise NotNative(f"an image of {name!r} cannot be opened") from None
            if "RGB" in modes:
                return "RGB"
    if modes not in ({"L"}, {"RGBA"}):
        raise NotNative(f"{name!r} has images in the modes {sorted(modes)}; name the fields")
    return modes.pop()


def _mode_of(cell: Any) -> str:
    import pyarrow

    content = cell["bytes"]
    file = pyarrow.BufferReader(content.as_buffer()) if content.is_valid else cell["path"].as_py()
    with PIL.Image.open(file or "") as image:
        return image.mode
