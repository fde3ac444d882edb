"""Writes COCO's segmentations as the records that csrc/codecs/segmentation.h paints."""

import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from turboloader import _core

_OBJECT, _POLYGON, _RUNS, _CODED_RUNS = map(int, _core.SegmentationRecord)
_LIMIT = 2**31 - 1


class _RunLengths(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: list[int] | str


class Segmented(msgspec.Struct, gc=False):
    segmentation: list[list[float] | float] | _RunLengths | None = None


class Segmentations(NamedTuple):
    words: NDArray[np.int32]
    starts: NDArray[np.int64]  # An object's records go from its start to the next one's.
    is_missing: NDArray[np.bool_]


def encode(objects: Sequence[Segmented]) -> Segmentations:
    """Nearly all words are coordinates. Those are converted at once, and the rest are put in."""
    coordinates = array.array("d")
    others: list[int] = []
    places: list[int] = []
    starts, is_missing = [], []

    def put(*words: Any) -> None:
        others.extend(words)
        places.extend([len(coordinates)] * len(words))

    for each in objects:
        starts.append(len(coordinates) + len(others))
        found = each.segmentation
        polygons = _polygons(found) if isinstance(found, list) else []
        is_missing.append(not (polygons or isinstance(found, _RunLengths)))
        put(_OBJECT, 0)
        if isinstance(found, _RunLengths) and isinstance(found.counts, str):
            text = found.counts.encode()
            put(_CODED_RUNS, len(text) + 2, *found.size, *text)
        elif isinstance(found, _RunLengths):
            put(_RUNS, len(found.counts) + 2, *found.size, *found.counts)
        for polygon in polygons:
            put(_POLYGON, len(polygon))
            coordinates.fromlist(polygon)
    fifths = (np.frombuffer(coordinates) * 5 + 0.5).clip(-_LIMIT, _LIMIT).astype(np.int32)
    merged = np.insert(fifths, places, np.array(others).clip(-1, _LIMIT))
    return Segmentations(merged, np.array([*starts, len(merged)]), np.array(is_missing, bool))


def _polygons(given: list[Any]) -> list[list[float]]:
    """Some tools write a lone polygon without a list around it."""
    if all(type(each) is list for each in given):
        return list(filter(None, given))
    return [given] if all(type(each) is float for each in given) else []


def join(parts: Sequence[Segmentations]) -> Segmentations:
    offsets = np.cumsum([0, *(len(part.words) for part in parts)])
    starts = [part.starts[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
    return Segmentations(
        np.concatenate([np.zeros(0, np.int32), *(part.words for part in parts)]),
        np.concatenate([*starts, offsets[-1:]]),
        np.concatenate([np.zeros(0, bool), *(part.is_missing for part in parts)]),
    )
