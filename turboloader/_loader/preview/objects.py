"""Finds a sample's boxes, labels, keypoints and instance masks among its values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turboloader._fields.box_labels import InstanceMasksReader
from turboloader._fields.boxes import BoxesReader
from turboloader._fields.keypoints import KeypointsReader
from turboloader._fields.output import Output
from turboloader._native.object_output import ObjectOutput
from turboloader._util import tensors
from turboloader._util.errors import printable

_NO_CLASSES = ("iscrowd", "area")


class Objects(NamedTuple):
    boxes: NDArray[Any] = np.zeros((0, 4))  # They are left, top, right and bottom.
    names: Sequence[str] = ()
    points: NDArray[Any] = np.zeros((0, 0, 2))  # The first axis is that of the objects.
    masks: NDArray[Any] | None = None


def take_objects(
    values: Sequence[Any], outputs: Sequence[Output], classes: Sequence[str]
) -> tuple[list[Any], Objects]:
    """Returns the other values, and the objects. There is an output for each value."""
    others, found = [], dict[str, Any]()
    for value, output in zip(values, outputs, strict=True):
        if not isinstance(output, ObjectOutput):
            others.append(value)
            continue
        value = tensors.from_torch(value)
        if isinstance(output.reader, BoxesReader):
            found.setdefault("boxes", _corners(value, output.box_format))
        elif isinstance(output.reader, KeypointsReader):
            found.setdefault("points", value if value.ndim == 3 else value[None])
        elif isinstance(output.reader, InstanceMasksReader):
            found.setdefault("masks", value)
        elif output.name not in _NO_CLASSES:
            found.setdefault("names", [_name(label, classes) for label in value])
    return others, Objects(**found)


def _corners(boxes: NDArray[Any], box_format: str) -> NDArray[Any]:
    first, second = boxes[:, :2], boxes[:, 2:]
    corners = {
        "xyxy": (first, second),
        "xywh": (first, first + second),
        "cxcywh": (first - second / 2, first + second / 2),
        "yxyx": (first[:, ::-1], second[:, ::-1]),
    }
    return np.hstack(corners[box_format])


def _name(label: Any, classes: Sequence[str]) -> str:
    if isinstance(label, np.integer) and 0 <= label < len(classes):
        label = classes[int(label)]
    return printable(label.decode(errors="replace") if isinstance(label, bytes) else str(label))
