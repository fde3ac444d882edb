"""Finds the native source in a torch dataset, where that is sure to give the same samples."""

import copy
import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from turboloader._fields.declarations import FieldsArgument
from turboloader._loader import hugging_face
from turboloader._loader.native_dataset import NativeDataset, NotNative
from turboloader._loader.torchvision_datasets import Contents, known_class
from turboloader._sources.arrays.source import Arrays
from turboloader._sources.base import Source
from turboloader._sources.combine.concat import Concat, Unlike
from turboloader._sources.tables import kinds
from turboloader._util import patches
from turboloader._util.tensors import is_exactly, is_plain_numbers
from turboloader.transforms import _torchvision


def _check_methods(dataset: Any) -> None:
    """Raises NotNative if a dataset that the core could read has replaced a method for reading."""
    if isinstance(dataset, Source):
        package = "turboloader"
    elif name := known_class(dataset):
        package = name.rpartition(".")[0]
    elif any(is_exactly(dataset, name) for name in ("Subset", "ConcatDataset", "TensorDataset")):
        package = "torch"
    else:
        return
    if (method := patches.replaced_method(dataset, package)) is None:
        return
    if known_class(dataset) and not type(dataset).__module__.startswith("torchvision."):
        raise NotNative  # Such a subclass is a dataset of its own, and no small change would help.
    raise NotNative(f"{type(dataset).__name__} has its own {method}")


def recognise(
    dataset: Any, fields: FieldsArgument | None = None, transform: Any = None
) -> NativeDataset:
    """`transform` is the loader's, if it is one that could run on the core's threads."""
    _check_methods(dataset)
    if is_exactly(dataset, "Subset"):
        whole = recognise(dataset.dataset, fields, transform)
        try:
            return dataclasses.replace(whole, source=whole.source.subset(dataset.indices))
        except TypeError:
            raise NotNative("the Subset's indices are not plain integers") from None
    if is_exactly(dataset, "ConcatDataset"):
        if not _has_true_sizes(dataset):
            raise NotNative("a part of the ConcatDataset has changed its length")
        return _concatenated([recognise(part, fields, transform) for part in dataset.datasets])
    if kinds.is_hugging_face(dataset):
        return hugging_face.native_dataset(dataset, fields, transform)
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
        and all(map(is_plain_numbers, dataset.tensors))
    ):
        arrays = {str(number): tensor for number, tensor in enumerate(dataset.tensors)}
        return NativeDataset(
            Arrays(**arrays, fields=list(arrays)), "tensors", tensor_datasets=(dataset,)
        )
    if known_class(dataset):
        return Contents(dataset).native()
    raise NotNative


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
        if first.source._fields.has_objects:  # In Python, nothing would move or collate them.
            raise ValueError(
                "datasets with boxes can be joined only if they have the same format and "
                f"options, but {why}"
            ) from None
        raise NotNative(f"the ConcatDataset cannot be read as one: {why}") from None
    tensor_datasets = tuple(each for part in parts for each in part.tensor_datasets)
    is_like_source = all(part.is_like_source for part in parts)
    return dataclasses.replace(
        first, source=source, tensor_datasets=tensor_datasets, is_like_source=is_like_source
    )


def memory_of(tensor_dataset: Any) -> list[object]:
    """Returns where and how the tensors of a TensorDataset lie in memory."""
    return [
        (x.data_ptr(), x.shape, x.stride(), x.dtype) if is_plain_numbers(x) else None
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
        if known_class(dataset):
            return Contents(dataset).snapshot()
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
    if kinds.is_hugging_face(dataset):
        return id(dataset), kinds.is_unformatted(dataset)
    return id(dataset), dataset._update() if isinstance(dataset, Source) else None
