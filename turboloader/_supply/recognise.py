"""Finds the native source in a torch data set, where that is sure to give the same samples."""

import copy
import dataclasses
import sys
from typing import Any, Literal

import numpy as np

from turboloader import _tensors
from turboloader._fields import FieldsArgument
from turboloader._sources.arrays import Arrays
from turboloader._sources.concat import Concat, Unlike
from turboloader._sources.images import ImageFiles
from turboloader._sources.source import Source
from turboloader._tensors import is_exactly
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose, Transform


class NotNative(Exception):
    """With a message if it very nearly was, which the user would want to know."""


@dataclasses.dataclass(frozen=True)
class Found:
    source: Source
    # Which of torch's data sets it stands for, since their batches have other forms than ours.
    stands_for: Literal["tensors", "image folder"] | None = None
    transform: Compose | None = None  # The data set's own.
    gives_pil: bool = False


def is_image_folder(dataset: object) -> bool:
    """A subclass too."""
    folder = sys.modules.get("torchvision.datasets.folder")
    return folder is not None and isinstance(dataset, folder.ImageFolder)


def recognise(dataset: Any, fields: FieldsArgument | None = None) -> Found:
    if is_exactly(dataset, "Subset"):
        whole = recognise(dataset.dataset, fields)
        try:
            return dataclasses.replace(whole, source=whole.source.subset(dataset.indices))
        except TypeError:
            raise NotNative("the Subset's indices are not plain integers") from None
    if is_exactly(dataset, "ConcatDataset"):
        return _concatenated([recognise(part, fields) for part in dataset.datasets])
    found = _innermost(dataset)
    if fields is None:
        return found
    return dataclasses.replace(found, source=found.source._with_fields(fields))


def _innermost(dataset: Any) -> Found:
    if isinstance(dataset, Source):
        return Found(dataset)
    if (
        is_exactly(dataset, "TensorDataset")
        and dataset.tensors
        and all(map(_is_plain, dataset.tensors))
    ):
        arrays = {str(number): tensor for number, tensor in enumerate(dataset.tensors)}
        return Found(Arrays(**arrays, fields=list(arrays)), "tensors")
    if is_image_folder(dataset):
        return _image_folder(dataset)
    raise NotNative


def _is_plain(tensor: Any) -> bool:
    try:
        return is_exactly(tensor, "Tensor", "torch") and _tensors.is_numeric(tensor.numpy().dtype)
    except (TypeError, RuntimeError):  # On a GPU, sparse, with a gradient, or no type of NumPy's.
        return False


def _concatenated(parts: list[Found]) -> Found:
    first = parts[0]
    if any(dataclasses.replace(part, source=first.source) != first for part in parts):
        raise NotNative("the parts of the ConcatDataset differ in kind or in their transforms")
    try:
        return dataclasses.replace(first, source=Concat([part.source for part in parts]))
    except Unlike as why:
        raise NotNative(f"the ConcatDataset cannot be read as one: {why}") from None


def _image_folder(dataset: Any) -> Found:
    folder, torchvision = sys.modules["torchvision.datasets.folder"], sys.modules["torchvision"]
    if type(dataset) is not folder.ImageFolder:
        raise NotNative(f"{type(dataset).__name__} is a subclass of ImageFolder")
    is_default = (
        dataset.loader is folder.default_loader and torchvision.get_image_backend() == "PIL"
    )
    if not (is_default or dataset.loader is folder.pil_loader):
        name = getattr(dataset.loader, "__name__", type(dataset.loader).__name__)
        raise NotNative(f"the ImageFolder has its own loader, {name}")
    if dataset.target_transform is not None:
        raise NotNative("the ImageFolder has a target_transform")
    if not dataset.samples or {type(sample[-1]) for sample in dataset.samples} != {int}:
        raise NotNative("the ImageFolder's labels are not plain integers")

    try:
        transform, gives_pil = _steps_of(dataset.transform)
    except _torchvision.Unknown as unknown:
        raise NotNative(_torchvision.no_step_like(unknown)) from None
    paths, labels = zip(*dataset.samples, strict=True)
    return Found(
        ImageFiles(paths, np.array(labels, np.int64)), "image folder", transform, gives_pil
    )


def _steps_of(transform: Any) -> tuple[Compose, bool]:
    if transform is None:
        return Compose([]), True
    if isinstance(transform, Transform):
        return Compose([transform]), False
    steps, kind = _torchvision.translate(transform)
    return Compose(steps), kind == _torchvision.Kind.PIL


def snapshot(dataset: Any) -> Any:
    """Equal to an earlier one for as long as what was recognised then is still true."""
    if is_exactly(dataset, "Subset"):
        indices = dataset.indices
        kept = (
            np.asarray(indices).tobytes() if hasattr(indices, "__array__") else copy.copy(indices)
        )
        return snapshot(dataset.dataset), kept if isinstance(kept, bytes | range) else list(kept)
    if is_exactly(dataset, "ConcatDataset"):
        return [snapshot(part) for part in dataset.datasets]
    if is_exactly(dataset, "TensorDataset"):
        return [
            (x.data_ptr(), x.shape, x.stride(), x.dtype) if _is_plain(x) else None
            for x in dataset.tensors
        ]
    if is_exactly(dataset, "ImageFolder", "torchvision.datasets"):
        try:
            steps: object = _steps_of(dataset.transform)
        except _torchvision.Unknown:
            steps = id(dataset.transform)
        return list(dataset.samples), steps, id(dataset.loader), id(dataset.target_transform)
    return id(dataset)
