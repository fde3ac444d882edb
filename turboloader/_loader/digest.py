"""Tells one dataset from another. Saved states hold the digest, so it must never change."""

import bisect
import hashlib
import os
from typing import Any

import numpy as np

from turboloader._loader.torchvision_datasets import is_image_folder
from turboloader._sources.base import Source
from turboloader._util.tensors import is_exactly

_NAMED_SAMPLES = 64


def digest(dataset: Any, size: int | None) -> str:
    """Hashes the names of some samples, or the name of the class if there is no size."""
    names = [type(dataset).__name__]
    if size:
        count = min(size, _NAMED_SAMPLES)
        names = [name_sample(dataset, n * size // count) for n in range(count)]
    if isinstance(dataset, Source) and (definition := dataset._definition()):
        names.append(definition)
    return hashlib.sha256("\n".join(names).encode(errors="surrogatepass")).hexdigest()[:16]


def _is_integer(index: Any) -> bool:
    return hasattr(index, "__index__") and np.ndim(index) == 0


def name_sample(dataset: Any, index: int) -> str:
    """Names a sample without reading it. The name stays the same if the data is moved."""
    if is_exactly(dataset, "Subset") and _is_integer(dataset.indices[index]):
        return name_sample(dataset.dataset, int(dataset.indices[index]))
    if is_exactly(dataset, "ConcatDataset"):
        index %= len(dataset)
        part = bisect.bisect_right(dataset.cumulative_sizes, index)
        before = dataset.cumulative_sizes[part - 1] if part else 0
        return name_sample(dataset.datasets[part], index - before)
    if isinstance(dataset, Source):
        index = dataset._stored_index(index % dataset._size())
        name = os.path.basename(dataset._locate(index).path.rstrip("/"))
    elif is_image_folder(dataset) and len(dataset.samples) == len(dataset):
        name = os.path.basename(str(dataset.samples[index][0]))
    elif is_exactly(dataset, "TensorDataset"):
        name = str([list(tensor.shape[1:]) for tensor in dataset.tensors])
    else:
        name = type(dataset).__name__
    return f"{name}:{index}"
