"""Writes COCO's segmentations as the records that csrc/codecs/segmentation.h paints."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from turboloader import _core

_Record = _core.SegmentationRecord
_OBJECT = np.array([_Record.object, 0], np.int32).tobytes()


class _RunLengths(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: list[int] | str


class Segmentations(NamedTuple):
    words: NDArray[np.int32]
    starts: NDArray[np.int64]  # An object's records go from its start to the next one's.
    is_missing: NDArray[np.bool_]


_decode_runs = msgspec.json.Decoder(_RunLengths | None, strict=False).decode


def records_of(segmentation: msgspec.Raw) -> bytes:
    text = bytes(segmentation)
    if text.startswith(b"["):
        return _core.polygon_records(text)
    if (runs := _decode_runs(text)) is None:
        return b""
    kind = _Record.coded_runs if isinstance(runs.counts, str) else _Record.runs
    counts = runs.counts.encode() if isinstance(runs.counts, str) else runs.counts
    words = np.array([kind, len(counts) + 2, *runs.size, *counts])
    return words.clip(-1, 2**31 - 1).astype(np.int32).tobytes()


def join(objects: Iterable[bytes]) -> Segmentations:
    words, starts = bytearray(), [0]
    for records in objects:
        words += _OBJECT + records
        starts.append(len(words))
    is_missing = np.diff(starts) == len(_OBJECT)
    return Segmentations(np.frombuffer(words, np.int32), np.array(starts) // 4, is_missing)
