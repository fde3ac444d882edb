"""Reads what TensorFlow Datasets says about its records, in the features.json beside them."""

import json
import os
from collections.abc import Iterator
from typing import Any

from turboloader._io import filesystem
from turboloader._util.errors import bad_file


def float_images(shard: str) -> set[str]:
    """Names the features whose PNGs hold a float32 in the four bytes of each pixel."""
    path = os.path.join(os.path.dirname(shard), "features.json")
    try:
        return set(_float_images(json.loads(filesystem.read_metadata(path, 2**26) or "{}"), ""))
    except PermissionError:  # An object store says this of an absent file if it forbids listing.
        return set()
    except ValueError as error:
        raise bad_file(path, f"expected JSON: {error}") from None


def _float_images(feature: Any, name: str) -> Iterator[str]:
    """Older releases give each feature as a "type" and a "content"."""
    if not isinstance(feature, dict):
        return
    kind = str(feature.get("type")).rpartition(".")[2]
    described = {kind[:1].lower() + kind[1:]: feature.get("content"), **feature}
    if isinstance(image := described.get("image"), dict) and image.get("dtype") == "float32":
        yield name
    if isinstance(sequence := described.get("sequence"), dict):
        yield from _float_images(sequence.get("feature"), name)
    if isinstance(inner := described.get("featuresDict"), dict):
        for key, each in (inner if kind == "FeaturesDict" else inner.get("features", {})).items():
            yield from _float_images(each, f"{name}/{key}".lstrip("/"))
