"""Turns series of frames, stacks of channels and volumes into images that can be shown."""

from typing import Any

import numpy as np

from turboloader._fields.audio import Audio
from turboloader._fields.base import BaseField, Geometry
from turboloader._fields.stack import Stack

_MOST_PANELS = 8


def pictures_of(value: Any, field: BaseField, is_volume: bool) -> list[Any]:
    """Returns C,H,W images, H,W masks, or nothing for numbers that make no picture."""
    if not isinstance(value, np.ndarray) or value.ndim < 2:
        return [value]
    if isinstance(field, Audio):  # Low frequencies go at the bottom, and channels side by side.
        planes = value.reshape(-1, 1, *value.shape[-2:])[:, :, ::-1]
        return _spread((planes - planes.min()) / (np.ptp(planes) or 1))
    if is_volume and value.ndim >= 3:
        middle = value[..., value.shape[-3] // 2, :, :]
        middle = middle.reshape(-1, *middle.shape[-2:])
        is_labels = len(middle) == 1 and value.dtype.kind in "biu" and len(np.unique(value)) <= 32
        return [middle[0]] if is_labels else _spread(middle[:, None])
    has_time_axis = any(isinstance(getattr(part, "at", None), tuple) for part in field._parts)
    frames = value if has_time_axis or value.ndim == 4 else value[None]
    if isinstance(field, Stack):
        return (
            _spread(frames[:, :, None].reshape(-1, 1, *value.shape[-2:])) if field.keep == 2 else []
        )
    is_picture = frames.ndim == 4 or field._geometry is Geometry.FOLLOWS or not has_time_axis
    return _spread(frames) if is_picture and frames.ndim <= 4 else []


def _spread(items: Any) -> list[Any]:
    """Takes them evenly from the first to the last."""
    count = min(len(items), _MOST_PANELS)
    return list(items[np.linspace(0, len(items) - 1, count).round().astype(int)])
