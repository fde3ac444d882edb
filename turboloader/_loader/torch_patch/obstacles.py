"""Finds the reasons for which a patched `DataLoader` must stay torch's own."""

import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch.utils.data

from turboloader._loader.plan import holds_source
from turboloader._sources import opening
from turboloader._util import patches
from turboloader._util.tensors import is_exactly

# Loaders that keep their workers for ever, as timm's and ultralytics' do, use these of torch's
# internals. The first two work as before, and `stand_in.EpochIterator` has the others.
_HARMLESS = {"_DataLoader__initialized", "_get_iterator", "_shutdown_workers", "_workers"}


class Obstacle(NamedTuple):
    reason: str
    is_slow: bool = True  # A `Loader` might have been faster, so the user should be told.

    @property
    def message(self) -> str:
        return f"this DataLoader runs as torch's own, because {self.reason}"


def find(loader: Any, original_iter: Any) -> Obstacle | None:
    """Returns None if a `Loader` can stand in. `original_iter` is what the patch replaced."""
    dataset = loader.dataset
    if torch.utils.data.get_worker_info() is not None:
        return Obstacle("it is inside a worker process", is_slow=False)
    if holds_source(dataset):
        return Obstacle("a Loader would give this source's images in another layout; use a Loader")
    if type(dataset).__module__.startswith("turboloader."):
        return Obstacle("it runs the worker processes of a Loader", is_slow=False)
    if not patches.is_from(original_iter, "torch"):
        return Obstacle("another library has patched DataLoader.__iter__")
    if (name := _internal_in_use(loader)) is not None:
        return Obstacle(f"{type(loader).__name__} relies on torch's private {name}")
    if isinstance(dataset, torch.utils.data.IterDataPipe | torch.utils.data.MapDataPipe):
        return Obstacle("only torch can shard and seed a DataPipe")
    if loader.generator is not None and loader.generator.device.type != "cpu":
        return Obstacle("its generator is not on the CPU")
    if isinstance(dataset, torch.utils.data.IterableDataset):
        if not (loader.batch_sampler is None or is_exactly(loader.batch_sampler, "BatchSampler")):
            return Obstacle("it has an iterable dataset and a batch sampler of its own")
    elif not hasattr(dataset, "__getitem__") or opening.can_open(dataset):
        return Obstacle("a Loader would not take its dataset for samples", is_slow=False)
    return None


def _internal_in_use(loader: Any) -> str | None:
    """Names a private part of torch that the loader replaces, or that its class's code mentions."""
    base = patches.torch_loader_class()
    for name, value in vars(base).items():
        if _is_private(name) and (callable(value) or isinstance(value, property)):
            found = inspect.getattr_static(loader, name)
            if not patches.is_from(getattr(found, "fget", found), "torch"):
                return str(name)
    subclasses = (each for each in type(loader).__mro__ if each not in base.__mro__)
    mentioned = {name for each in subclasses for name in _names_in_class(each)}
    return min(mentioned & _torch_internals(), default=None)


@functools.cache
def _torch_internals() -> set[str]:
    """Returns the private names that the code of `DataLoader` and of its iterators uses."""
    module = torch.utils.data.dataloader
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    classes = [each for each in classes if each.__module__ == module.__name__]
    names = {name for each in classes for name in _names_in_class(each)}
    return set(filter(_is_private, names)) - _HARMLESS


def _is_private(name: str) -> bool:
    return name.startswith("_") and not name.endswith("__")


def _names_in_class(owner: type) -> Iterator[str]:
    for value in vars(owner).values():
        function = value.fget if isinstance(value, property) else value
        if isinstance(function, types.FunctionType):
            yield from _names_in_code(getattr(inspect.unwrap(function), "__code__", None))


def _names_in_code(code: object) -> Iterator[str]:
    """Yields attribute names, and also strings, which `getattr` may turn into attributes."""
    if isinstance(code, str):
        yield code
    elif isinstance(code, types.CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in_code(constant)
