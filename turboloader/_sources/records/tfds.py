"""Reads what TensorFlow Datasets says about its records, in the features.json beside them."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from turboloader._io import filesystem
from turboloader._util.errors import bad_file


class Description(NamedTuple):
    kind: str  # It is "image", "text" or "tensor".
    dtype: str = ""
    shape: tuple[int, ...] = ()  # An extent is -1 if it is not known.
    encoding: str = "none"  # A tensor may be stored as its "bytes", or as those under "zlib".

    @property
    def has_float_pixels(self) -> bool:
        """Whether it is a PNG that holds a float32 in the four bytes of each pixel."""
        return self.kind == "image" and self.dtype == "float32"


def descriptions(shard: str) -> dict[str, Description]:
    """Describes the features, by their names. Those in a sequence are described by one item."""
    path = os.path.join(os.path.dirname(shard), "features.json")
    try:
        return dict(_described(json.loads(filesystem.read_metadata(path, 2**26) or "{}"), ""))
    except PermissionError:  # An object store says this of an absent file if it forbids listing.
        return {}
    except (ValueError, TypeError) as error:
        raise bad_file(path, f"expected JSON that describes features: {error}") from None


def _described(feature: Any, name: str) -> Iterator[tuple[str, Description]]:
    """Older releases give each feature as a "type" and a "content"."""
    if not isinstance(feature, dict):
        return
    kind = str(feature.get("type")).rpartition(".")[2]
    described = {kind[:1].lower() + kind[1:]: feature.get("content"), **feature}
    for each in ("image", "text", "tensor"):
        if isinstance(own := described.get(each), dict):
            shape = own.get("shape") or ()
            extents = shape.get("dimensions", ()) if isinstance(shape, dict) else shape
            yield (
                name,
                Description(
                    each,
                    own.get("dtype", ""),
                    tuple(-1 if extent is None else int(extent) for extent in extents),
                    own.get("encoding", "none"),
                ),
            )
    if isinstance(sequence := described.get("sequence"), dict):
        yield from _described(sequence.get("feature"), name)
    if isinstance(inner := described.get("featuresDict"), dict):
        for key, each in (inner if kind == "FeaturesDict" else inner.get("features", {})).items():
            yield from _described(each, f"{name}/{key}".lstrip("/"))
