"""Defines `Loader`, which checks its arguments and holds what outlives an epoch."""

import copy
import dataclasses
import functools
import os
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar, cast

import PIL.Image

from turboloader._batch.options import (
    LoaderOptions,
    TransformArgument,
    checked_batch_size,
    count_listed_indices,
)
from turboloader._fields.declarations import FieldsArgument
from turboloader._loader import advice
from turboloader._loader.iterator import LoaderIterator
from turboloader._loader.jax_output import JaxOutput
from turboloader._loader.loader_stats import LoaderStats
from turboloader._loader.plan import LoaderPlan
from turboloader._sampling import frameworks
from turboloader._sampling.epochs import Batching, Epochs
from turboloader._sampling.ranks import Sharding
from turboloader._sampling.samplers import BatchSampler, Sampler
from turboloader._sampling.seeding import Seeding
from turboloader._sampling.user_sampler import UserSampler
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util import devices, tensors
from turboloader._util.cpus import default_workers
from turboloader._util.errors import DataError
from turboloader.transforms._run import batch_transforms

V = TypeVar("V")


@dataclasses.dataclass
class _Argument(Generic[V]):
    """Exposes an argument as an attribute. As in torch, some may be set between epochs."""

    is_fixed: bool = False

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loader: "Loader | None", owner: type | None = None) -> V:
        return cast(V, self if loader is None else getattr(loader._plan.options, self._name))

    def __set__(self, loader: "Loader", value: V) -> None:
        if self.is_fixed:
            raise AttributeError(f"{self._name} cannot be changed; build another Loader")
        loader._plan.change(**{self._name: value})


class Loader:
    """Iterates over a dataset in batches, which native threads read, decode and transform.

    It can stand in for torch's `DataLoader`, whose arguments are those up to `drop_last` and from
    `timeout` on. Each `for` loop over it is a new epoch.

    Args:
        dataset: A folder, file, glob, brace range or list of paths; a source; or a torch dataset.
        batch_size: The number of samples in a batch. None gives single samples.
        shuffle: True gives a new order in every epoch. "chunks" shuffles the stored chunks and
            mixes neighbouring ones, which suits data whose compressed chunks hold many samples.
        sampler: An iterable of indices, which replaces the loader's own order.
        batch_sampler: An iterable of lists of indices, one for each batch.
        num_workers: The number of native threads. None starts one for each usable CPU, and 0 uses
            the calling thread. For a Python dataset it counts processes, and None means 0.
        collate_fn: A function that makes the batch from the list of transformed samples.
        pin_memory: If true, batches come in pinned memory where there is a GPU.
        drop_last: If true, a last batch that is short is left out.
        fields: What a batch holds: one field, a list of them for a tuple, or a dict.
        transform: One pipeline for all images and masks, or `{field: pipeline or callable}`.
        sample_transform: A function `fn(sample, rng)`, which gets NumPy values after `transform`.
        batch_transform: A function `fn(batch)` that runs last, such as `T.MixUp(num_classes=10)`.
        seed: It decides the order and the augmentation. None draws one at first use.
        distributed: If true, the dataset is sharded among the ranks of torch.distributed, among
            JAX's processes if the output is JAX's, or by the variables RANK and WORLD_SIZE.
        rank: The rank to shard for, if it is not that of the process. It needs `world_size`.
        world_size: The number of ranks that go with `rank`.
        tail: If the samples do not divide among the ranks, "pad" repeats a few, "drop" leaves a
            few out, and "exact" gives each once, so that ranks may differ by a batch.
        device: Where batches arrive. With "cuda", the GPU also decodes and transforms images.
            With output="jax", it is a JAX device or a `Sharding`.
        output: "torch", "numpy" or "jax". None means torch if that is installed.
        on_error: What to do about a bad sample: "raise", "skip" it, or "replace" it by another.
        cache_bytes: The memory for caching samples, as of the first random step or callable.
        max_sample_bytes: A sample or chunk that would decode to more bytes is refused as bad.
        timeout: The seconds to wait for a batch before raising RuntimeError. 0 sets no limit.
        generator: The torch generator that the seed is drawn from, in place of the global one.
        prefetch_factor: The number of batches to prepare ahead. Threads share every batch, so it
            counts for all of them together. For processes it counts for each, as in torch.
        worker_init_fn: A function that each worker process calls with its number as it starts.
        multiprocessing_context: How worker processes are started, such as "spawn".
        persistent_workers: If true, worker processes are kept from one epoch to the next.
        pin_memory_device: It is accepted as in torch, and has no effect.
        in_order: It is accepted as in torch, and has no effect: batches always come in order.

    Example:
        ```python
        import numpy as np
        from turboloader import Arrays, Loader

        dataset = Arrays(x=np.zeros((100, 8), "float32"), y=np.arange(100))
        for x, y in Loader(dataset, batch_size=32, shuffle=True, fields=["x", "y"]):
            print(x.shape, y.shape)
        ```
    """

    __module__ = "turboloader"
    __class_getitem__: Any = classmethod(types.GenericAlias)  # It allows Loader[Batch].

    batch_size = _Argument[int | None](is_fixed=True)
    drop_last = _Argument[bool](is_fixed=True)
    persistent_workers = _Argument[bool](is_fixed=True)
    collate_fn = _Argument[Callable[[Any], Any] | None]()
    pin_memory = _Argument[bool]()
    timeout = _Argument[float]()
    prefetch_factor = _Argument[int | None]()
    worker_init_fn = _Argument[Callable[[int], None] | None]()
    multiprocessing_context = _Argument[Any]()

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | Literal["chunks"] | None = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        fields: FieldsArgument | None = None,
        transform: TransformArgument = None,
        sample_transform: Callable[[Any, Any], Any] | None = None,
        batch_transform: Callable[[Any], Any] | None = None,
        seed: int | None = None,
        distributed: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Literal["pad", "drop", "exact"] = "pad",
        device: Any = None,
        output: Literal["torch", "numpy", "jax"] | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
        cache_bytes: int = 0,
        max_sample_bytes: int = MAX_SAMPLE_BYTES,
        timeout: float = 0,
        generator: Any = None,
        prefetch_factor: int | None = None,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        user_sampler = sampler if batch_sampler is None else batch_sampler
        output_type = tensors.choose_output(output)
        is_jax = output_type == "jax"
        options = LoaderOptions(
            batch_size=checked_batch_size(batch_size, shuffle, sampler, batch_sampler, drop_last),
            is_batched=batch_size is not None,
            drop_last=bool(drop_last),
            shuffle=shuffle,
            has_sampler=user_sampler is not None,
            listed_indices=count_listed_indices(user_sampler),
            fields=fields,
            transform=transform,
            sample_transform=sample_transform,
            collate_fn=collate_fn,
            output=output_type,
            pin_memory=pin_memory,
            device=None if is_jax else devices.choose_device(device, output_type),
            on_error=on_error,
            cache_bytes=cache_bytes,
            max_sample_bytes=max_sample_bytes,
            num_workers=num_workers,
            timeout=timeout,
            prefetch_factor=prefetch_factor,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            persistent_workers=persistent_workers,
        )
        batch_transform = batch_transforms.prepare(batch_transform)
        sharding = Sharding(distributed, rank, world_size, tail, bool(shuffle), is_jax)
        if user_sampler is not None and (sharding.is_on or tail != "pad"):
            raise ValueError(
                "a sampler decides what each rank gets, so it cannot go with distributed=True, "
                "rank or tail; drop either"
            )
        if options.output == "torch":
            import torch  # noqa: F401  (The seed is then torch's, whatever the import order.)
        jax_output = JaxOutput(device, sharding, user_sampler is not None) if is_jax else None
        self._plan = plan = LoaderPlan(dataset, options, batch_transform, jax_output)
        if plan.is_iterable and sharding.is_on:
            raise ValueError(
                "an iterable dataset has no indices to shard by; have it split itself among the "
                "ranks, and leave out distributed"
            )
        size = None if batch_sampler is not None else options.batch_size or 1
        self._epochs = Epochs(
            plan,
            Batching(shuffle, size or 1, options.drop_last),
            sharding,
            None if user_sampler is None else UserSampler(user_sampler, size, options.drop_last),
            Seeding(seed, generator, sharding, plan.size() if sharding.is_on else None),
        )
        self._sampler: Any = Sampler(self._epochs) if sampler is None else sampler
        self._batches: Any = batch_sampler
        if size is not None:
            self._batches = BatchSampler(self._sampler, size, options.drop_last)
        self._generator = generator
        self.pin_memory_device, self.in_order = pin_memory_device, in_order
        self._stats = LoaderStats(on_error)
        self._iterators: weakref.WeakSet[LoaderIterator] = weakref.WeakSet()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` reads this, which is the only sign that Accelerate is preparing a loader.
        if frameworks.is_preparing(frameworks.calling_module()):
            self._epochs.is_prepared = True
        return type(self)

    @property
    def dataset(self) -> Any:
        """The given dataset, or the source that a path was opened as."""
        frameworks.refuse_rebuilding(frameworks.calling_module(), self._plan.differs_from_torch())
        return self._plan.dataset

    @property
    def device(self) -> Any:
        """Where batches arrive. None means the CPU, or JAX's default device."""
        return (self._plan.jax_output or self._plan.options).device

    @device.setter
    def device(self, device: Any) -> None:
        raise AttributeError("device cannot be changed; build another Loader")

    @property
    def num_workers(self) -> int:
        """The number of threads or processes that make batches. It can be set between epochs."""
        return self._plan.num_workers

    @num_workers.setter
    def num_workers(self, count: int | None) -> None:
        self._plan.change(num_workers=count)

    @property
    def transform(self) -> TransformArgument:
        """The transform. It can be set, as for progressive resizing, for the next epoch on."""
        return self._plan.options.transform

    @transform.setter
    def transform(self, transform: TransformArgument) -> None:
        self._plan.change_transform(transform)

    @property
    def sampler(self) -> Any:
        """The given sampler, or else the loader's own order, which has `set_epoch`."""
        return self._sampler

    @property
    def batch_sampler(self) -> Any:
        """The indices of each batch, or None if the loader gives single samples."""
        return self._batches if self._plan.options.is_batched else None

    @property
    def generator(self) -> Any:
        """The given generator. The loader draws only its seed from it."""
        return self._generator

    @property
    def seed(self) -> int:
        """The seed. If none was given, reading this draws one, as the first batch would."""
        return self._epochs.seeding.seed

    @property
    def errors(self) -> list[DataError]:
        """The errors of the first 1,000 bad samples. `stats()` counts them all."""
        return self._stats.errors

    def __len__(self) -> int:
        """Returns the number of batches that this rank gets in a whole epoch."""
        iterable = self._epochs.iterable
        return len(self._batches) if iterable is None else iterable.count_batches()

    def __iter__(self) -> Iterator[Any]:
        """Returns an iterator, which starts a new epoch when its first batch is asked for."""
        self._epochs.check_sharded(frameworks.calling_module())
        iterator = LoaderIterator(self._plan, self._epochs, self._stats, self.__len__)
        self._iterators.add(iterator)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next loop. By default it is the one after the last loop's."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last batch delivered, as a dict that JSON can hold."""
        return self._epochs.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop resume from a state, with any world size, batch size or workers."""
        self._epochs.load_state_dict(state_dict)

    def stats(self) -> dict[str, Any]:
        """Returns counts and times of the batches so far. Print it to see what limits them."""
        summary = self._plan.summary
        stats = advice.Stats(native=summary.is_native, **self._stats.snapshot())
        stats["split"] = copy.deepcopy(summary.split)
        stats["limit"] = advice.find_limit(stats)
        stats["advice"] = advice.advise(
            stats, self.num_workers, default_workers(), devices.is_cuda(self._plan.options.device)
        )
        if stats["limit"] is not None and not summary.is_native:
            seen = self._stats.forced_by, self._stats.opens_files
            stats["advice"] += advice.advise_on_python(self._plan.dataset, *seen)
        return stats

    def preview(
        self, path: str | os.PathLike[str] | None = None, *, count: int = 16
    ) -> "PIL.Image.Image":
        """Draws a labelled grid of `count` augmented samples, and saves it if there is a `path`.

        Normalisation is undone and masks are overlaid. It leaves the epoch and `stats()` alone.
        """
        from turboloader._loader.preview import preview

        return preview(functools.partial(Loader, seed=self.seed), self._plan, path, count)

    def close(self) -> None:
        """Stops all running iterators and frees pooled memory. Delivered batches stay valid."""
        for iterator in list(self._iterators):
            iterator.close()
        self._plan.close()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_iterators"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _iterators=weakref.WeakSet())
