"""The two outcomes of looking for a native source in a torch dataset."""

import dataclasses
from typing import Any, Literal

from turboloader._native.targets import Targets
from turboloader._sources.base import Source
from turboloader.transforms._base import Compose


class NotNative(Exception):
    """The core cannot read a dataset. There is a message if a small change would let it."""


@dataclasses.dataclass(frozen=True)
class NativeDataset:
    """A source that gives the same samples as the user's dataset."""

    source: Source
    # The source may stand for one of torch's datasets, whose batches have other forms than ours.
    stands_for: Literal["tensors", "images"] | None = None
    transform: Compose | None = None  # This is the dataset's own transform.
    gives_pil: bool = False
    targets: Targets | None = None
    # Callables in the loader's transform get arrays, as with a source, and not the dataset's items.
    is_like_source: bool = dataclasses.field(default=True, compare=False)
    tensor_datasets: tuple[Any, ...] = dataclasses.field(default=(), compare=False)
