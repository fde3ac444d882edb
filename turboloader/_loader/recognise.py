"""Finds the native source in a torch dataset, where that is sure to give the same samples."""

import copy
import dataclasses
import itertools
import sys
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import PIL.Image

from turboloader._fields.declarations import FieldsArgument
from turboloader._sources.arrays.source import Arrays
from turboloader._sources.base import Source
from turboloader._sources.combine.concat import Concat, Unlike
from turboloader._sources.images.source import ImageFiles
from turboloader._util import patches, tensors
from turboloader._util.tensors import is_exactly
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose, Transform


class NotNative(Exception):
    """The core cannot read a dataset. There is a message if a small change would let it."""


@dataclasses.dataclass(frozen=True)
class NativeDataset:
    """A source that gives the same samples as the user's dataset."""

    source: Source
    # The source may stand for one of torch's datasets, whose batches have other forms than ours.
    stands_for: Literal["tensors", "image folder"] | None = None
    transform: Compose | None = None  # This is the dataset's own transform.
    gives_pil: bool = False
    tensor_datasets: tuple[Any, ...] = dataclasses.field(default=(), compare=False)


def is_image_folder(dataset: object) -> bool:
    """Says whether this is torchvision's ImageFolder, or a subclass of it."""
    folder = sys.modules.get("torchvision.datasets.folder")
    return folder is not None and isinstance(dataset, folder.ImageFolder)


def _check_methods(dataset: Any) -> None:
    """Raises NotNative if a dataset that the core could read has replaced a method for reading."""
    if isinstance(dataset, Source):
        package = "turboloader"
    elif is_image_folder(dataset):
        package = "torchvision"
    elif any(is_exactly(dataset, name) for name in ("Subset", "ConcatDataset", "TensorDataset")):
        package = "torch"
    else:
        return
    if (method := patches.replaced_method(dataset, package)) is not None:
        raise NotNative(f"{type(dataset).__name__} has its own {method}")


def recognise(dataset: Any, fields: FieldsArgument | None = None) -> NativeDataset:
    _check_methods(dataset)
    if is_exactly(dataset, "Subset"):
        whole = recognise(dataset.dataset, fields)
        try:
            return dataclasses.replace(whole, source=whole.source.subset(dataset.indices))
        except TypeError:
            raise NotNative("the Subset's indices are not plain integers") from None
    if is_exactly(dataset, "ConcatDataset"):
        if not _has_true_sizes(dataset):
            raise NotNative("a part of the ConcatDataset has changed its length")
        return _concatenated([recognise(part, fields) for part in dataset.datasets])
    native = _innermost(dataset)
    if fields is None:
        return native
    return dataclasses.replace(native, source=native.source._with_fields(fields))


def _innermost(dataset: Any) -> NativeDataset:
    if isinstance(dataset, Source):
        return NativeDataset(dataset)
    if (
        is_exactly(dataset, "TensorDataset")
        and dataset.tensors
        and all(map(_is_plain, dataset.tensors))
    ):
        arrays = {str(number): tensor for number, tensor in enumerate(dataset.tensors)}
        return NativeDataset(
            Arrays(**arrays, fields=list(arrays)), "tensors", tensor_datasets=(dataset,)
        )
    if is_image_folder(dataset):
        paths, labels, transform, gives_pil = _contents(dataset)
        source = ImageFiles(paths, np.array(labels, np.int64))
        return NativeDataset(source, "image folder", transform, gives_pil)
    raise NotNative


def _is_plain(tensor: Any) -> bool:
    try:
        return is_exactly(tensor, "Tensor", "torch") and tensors.is_numeric(tensor.numpy().dtype)
    except (TypeError, RuntimeError):
        return False  # It is on a GPU, is sparse, has a gradient, or has a type that NumPy lacks.


def _has_true_sizes(concatenation: Any) -> bool:
    sizes = itertools.accumulate(map(len, concatenation.datasets))
    return list(sizes) == list(concatenation.cumulative_sizes)


def _concatenated(parts: list[NativeDataset]) -> NativeDataset:
    first = parts[0]
    if any(dataclasses.replace(part, source=first.source) != first for part in parts):
        raise NotNative("the parts of the ConcatDataset differ in kind or in their transforms")
    try:
        source = Concat([part.source for part in parts])
    except Unlike as why:
        raise NotNative(f"the ConcatDataset cannot be read as one: {why}") from None
    tensor_datasets = tuple(each for part in parts for each in part.tensor_datasets)
    return dataclasses.replace(first, source=source, tensor_datasets=tensor_datasets)


def _check_loader(loader: Any) -> None:
    """Raises NotNative unless an ImageFolder's loader is Pillow's `open(path).convert("RGB")`."""
    folder, torchvision = sys.modules["torchvision.datasets.folder"], sys.modules["torchvision"]
    called: list[tuple[Any, str, str]] = [
        (PIL.Image, "open", "PIL"),
        (PIL.Image.Image, "convert", "PIL"),
    ]
    is_torchvisions = patches.is_from(loader, folder.__name__)
    name = getattr(loader, "__name__", type(loader).__name__)
    if is_torchvisions and name == "default_loader" and torchvision.get_image_backend() == "PIL":
        called.append((folder, "pil_loader", folder.__name__))
    elif not (is_torchvisions and name == "pil_loader"):
        raise NotNative(f"the ImageFolder has its own loader, {name}")
    for owner, function, package in called:
        if not patches.is_original(owner, function, package):
            raise NotNative(f"{owner.__name__}.{function} has been replaced")


def _contents(dataset: Any) -> tuple[list[Any], list[int], Compose, bool]:
    """Returns an ImageFolder's paths, labels and transform, and whether it gives PIL images."""
    if type(dataset).__module__ != "torchvision.datasets.folder":
        raise NotNative(f"{type(dataset).__name__} is a subclass of ImageFolder")
    _check_loader(dataset.loader)
    if dataset.target_transform is not None:
        raise NotNative("the ImageFolder has a target_transform")
    labels = [sample[-1] for sample in dataset.samples]
    if set(map(type, labels)) != {int}:
        raise NotNative("the ImageFolder's labels are not plain integers")
    try:
        transform, gives_pil = _steps_of(dataset.transform)
    except _torchvision.Unknown as unknown:
        raise NotNative(_torchvision.no_step_like(unknown)) from None
    return [path for path, _ in dataset.samples], labels, transform, gives_pil


def _steps_of(transform: Any) -> tuple[Compose, bool]:
    if transform is None:
        return Compose([]), True
    if isinstance(transform, Transform):
        return Compose([transform]), False
    steps, kind = _torchvision.translate(transform)
    return Compose(steps), kind == _torchvision.ImageKind.PIL


def memory_of(tensor_dataset: Any) -> list[object]:
    """Returns where and how the tensors of a TensorDataset lie in memory."""
    return [
        (x.data_ptr(), x.shape, x.stride(), x.dtype) if _is_plain(x) else None
        for x in tensor_dataset.tensors
    ]


def snapshot(dataset: Any, transform: Any) -> object:
    """Returns a value that equals an earlier one only if what was recognised then is still true."""
    functions = transform if isinstance(transform, Mapping) else {None: transform}
    steps = [(name, id(each), _torchvision.readings(each)) for name, each in functions.items()]
    return _snapshot(dataset), steps


def _snapshot(dataset: Any) -> object:
    try:
        _check_methods(dataset)
        if is_image_folder(dataset):
            return _contents(dataset)
    except NotNative as why:
        return why.args
    if is_exactly(dataset, "Subset"):
        indices = dataset.indices
        kept = (
            np.asarray(indices).tobytes() if hasattr(indices, "__array__") else copy.copy(indices)
        )
        return _snapshot(dataset.dataset), kept if isinstance(kept, bytes | range) else list(kept)
    if is_exactly(dataset, "ConcatDataset"):
        return list(map(_snapshot, dataset.datasets)), list(dataset.cumulative_sizes)
    if is_exactly(dataset, "TensorDataset"):
        return id(dataset), memory_of(dataset)
    return id(dataset), dataset._update() if isinstance(dataset, Source) else None
