"""Finds the faults in a COCO or YOLO dataset, of which some would not stop a loader."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import YOLO, DataError
from turboloader._cli.validation import ProgressBar
from turboloader._loader.validation import Validation
from turboloader._sources.annotated.base import AnnotatedImages
from turboloader._util.errors import bad_file
from turboloader._util.urls import plain

_BATCH_SIZE = 8


def errors(
    source: AnnotatedImages, names: list[str], max_sample_bytes: int, bar: ProgressBar
) -> Iterator[DataError]:
    """Yields an error for each bad sample, and for each box that is unfit for training."""
    fields = {name: name for name in ("image", *names)}
    validation = Validation(source, _BATCH_SIZE, fields, None, max_sample_bytes)
    for batch in validation.batches(keeps_samples=True):
        yield from batch.errors
        for index, sample in batch.loaded.items():
            for fault in _faults(sample.get("boxes", ()), *sample["image"].shape[1:]):
                yield source._error(index, "boxes", fault)
        bar.advance(batch.samples)


def _faults(boxes: NDArray[Any], height: int, width: int) -> Iterator[str]:
    for number, box in enumerate(boxes):
        left, top, right, bottom = box
        if right < left or bottom < top:
            fault = "is inverted"
        elif right == left or bottom == top:
            fault = "is empty"
        elif max(-left, -top, right - width, bottom - height) > 0:
            is_beyond = min(right, bottom, width - left, height - top) <= 0
            fault = f"{'lies' if is_beyond else 'reaches'} outside the {width}x{height} image"
            fault += "" if is_beyond else ", so sanitizing removes it unless it is clamped first"
        else:
            continue
        corners = np.round(box.astype(float), 3).tolist()
        yield f"box {number} {fault}: its corners are {corners}"


def labels_without_images(source: object) -> list[DataError]:
    paths = source._unpaired if isinstance(source, YOLO) else []
    return [bad_file(plain(path), "the image for these labels is missing") for path in paths]
