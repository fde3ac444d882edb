"""Speeds up torchvision's ToTensor and Normalize. Their results are real tensors at once.

The arithmetic is torch's, one rounded operation after another, so the bits are the same.
"""

import ctypes
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image

from turboloader import _core
from turboloader._workers.deferred.images import is_large, pixels_of
from turboloader._workers.deferred.recorders.base import V1, V2, records

_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _memory_of(tensor: torch.Tensor) -> NDArray[np.float32]:
    """Borrows a contiguous tensor's floats. After `numpy()` it could no longer be resized."""
    memory = (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
    return np.ndarray(tuple(tensor.shape), np.float32, memoryview(memory))


@records(f"{V1}:to_tensor", probe=lambda image: [sys.modules[V1].to_tensor(image)])
def _to_tensor(pic: Any) -> Any:
    # With an axis of length 1, torchvision's result has strides of its own.
    if not isinstance(pic, Image) or pic.mode != "RGB" or min(pic.size) < 2:
        return NotImplemented
    is_single = torch.get_default_dtype() == torch.float32
    if not is_single or (pixels := pixels_of(pic, adopt=is_large(pic.size))) is None:
        return NotImplemented
    tensor = torch.empty((3, pic.height, pic.width), device="cpu")
    pixels.write_floats(_memory_of(tensor))
    return tensor


@functools.lru_cache(maxsize=32)
def _per_column(values: tuple[float, ...], width: int) -> torch.Tensor:
    """Repeats the channels' values to go with a row of interleaved pixels."""
    return torch.tensor(values, dtype=torch.float32, device="cpu").repeat(width)


def _normalized(image: torch.Tensor, mean: Sequence[float], std: Sequence[float]) -> Any:
    """Takes one trip over planes. On interleaved memory, it saves torch from looping by threes."""
    if (
        image.ndim != 3
        or not is_large((image.shape[2], image.shape[1]))
        or image.dtype != torch.float32
        or min(image.shape) < 2
        or image.requires_grad
        or not image.is_cpu
        or not all(isinstance(x, tuple | list) and len(x) == len(image) for x in (mean, std))
        or not all(type(x) in (float, int) for x in (*mean, *std))
        or min(map(abs, std)) < 1e-30
    ):
        return NotImplemented
    if image.is_contiguous():
        result = torch.empty_like(image)
        _core.normalize_planes(_memory_of(image), mean, std, _memory_of(result))
        return result
    if not (interleaved := image.permute(1, 2, 0)).is_contiguous():
        return NotImplemented
    height, width, _ = interleaved.shape
    rows = interleaved.view(height, -1).sub(_per_column(tuple(mean), width))
    return rows.div_(_per_column(tuple(std), width)).view(interleaved.shape).permute(2, 0, 1)


def _probe_tensors(image: Image) -> Iterator[torch.Tensor]:
    levels = torch.from_numpy(np.resize(np.asarray(image), 3 * 70 * 61) / np.float32(255))
    yield from (levels.view(3, 70, 61), levels.view(70, 61, 3).permute(2, 0, 1))


def _probe_normalize(image: Image) -> Iterator[torch.Tensor]:
    return (sys.modules[V1].normalize(x, _MEAN, _STD) for x in _probe_tensors(image))


@records(f"{V1}:normalize", probe=_probe_normalize)
def _normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
    is_plain = type(tensor) is torch.Tensor and not inplace
    return _normalized(tensor, mean, std) if is_plain else NotImplemented


def _probe_v2_normalize(image: Image) -> Iterator[torch.Tensor]:
    step, tv_tensors = (
        sys.modules[V2].Normalize(_MEAN, _STD),
        sys.modules["torchvision.tv_tensors"],
    )
    for tensor in _probe_tensors(image):
        yield from (step.transform(tensor, {}), step.transform(tv_tensors.Image(tensor), {}))


@records(
    f"{V2}:Normalize.transform", probe=_probe_v2_normalize, skips=[f"{V2}.functional:normalize"]
)
def _v2_normalize(step: Any, inpt: Any, params: Any) -> Any:
    tv_image = sys.modules["torchvision.tv_tensors"].Image
    if step.inplace or type(inpt) not in (torch.Tensor, tv_image):
        return NotImplemented
    result = _normalized(inpt.as_subclass(torch.Tensor), step.mean, step.std)
    is_wrapped = type(inpt) is tv_image and result is not NotImplemented
    return result.as_subclass(tv_image) if is_wrapped else result
