"""The loader: takes its arguments, and holds what outlives a pass."""

import dataclasses
import functools
import os
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar, cast

import PIL.Image

from turboloader._batch.options import LoaderOptions, TransformArgument, checked_batch_size
from turboloader._fields.declarations import FieldsArgument
from turboloader._loader import advice, mixing_checks
from turboloader._loader.data import Data
from turboloader._loader.iterator import IndexedIterator, IterableIterator, LoaderIterator, Owner
from turboloader._loader.loader_stats import LoaderStats
from turboloader._sampling import frameworks
from turboloader._sampling.epochs import Epochs
from turboloader._sampling.ranks import Sharding
from turboloader._sampling.samplers import BatchSampler, Sampler
from turboloader._sampling.seeding import Seeding
from turboloader._sampling.user_sampler import UserSampler
from turboloader._sources.base import MAX_SAMPLE_BYTES, Source
from turboloader._util import devices, tensors
from turboloader._util.cpus import default_workers
from turboloader._util.errors import DataError
from turboloader.transforms._run import batch_transforms

V = TypeVar("V")


@dataclasses.dataclass
class _Argument(Generic[V]):
    """An argument as an attribute. As in torch, some may be set between passes."""

    is_fixed: bool = False

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loader: "Loader | None", owner: type | None = None) -> V:
        return cast(V, self if loader is None else getattr(loader._data.arguments, self._name))

    def __set__(self, loader: "Loader", value: V) -> None:
        if self.is_fixed:
            raise AttributeError(f"{self._name} cannot be changed; build another Loader")
        loader._data.change(**{self._name: value})


def _holds_source(dataset: Any) -> bool:
    """A source gives images as H,W,C by itself, and as C,H,W through a `Loader`."""
    if tensors.is_exactly(dataset, "ConcatDataset"):
        return any(map(_holds_source, dataset.datasets))
    if tensors.is_exactly(dataset, "Subset"):
        return _holds_source(dataset.dataset)
    return isinstance(dataset, Source)


class Loader:
    """Iterates over a data set in batches, which native threads read, decode and transform.

    The arguments up to `drop_last`, and from `timeout` on, are those of torch's `DataLoader`.

    Args:
        dataset: A folder, file, glob, brace range or list of paths; a source; or a torch data set.
        batch_size: Samples in a batch. None gives single samples.
        shuffle: True: a new uniform order in every epoch. "chunks": the stored chunks in random
            order, mixed in a window, for data whose compressed chunks hold many samples.
        sampler: Indices to follow in place of our own order.
        batch_sampler: Lists of indices to follow, one for each batch.
        num_workers: Native threads. None: one for each usable CPU. 0: the calling thread.
            For a data set that runs in Python: processes, and None is 0.
        collate_fn: Makes the batch from the list of transformed samples.
        pin_memory: Give batches in pinned memory, where there is a GPU.
        drop_last: Leave out a last batch that is short.
        fields: The form of a batch: one field, a list for a tuple, or a dict.
        transform: A pipeline for all image and mask fields, or `{field: pipeline or callable}`.
        sample_transform: `fn(sample, rng)` on NumPy values, after `transform`.
        batch_transform: `fn(batch)`, last of all, such as `T.MixUp(num_classes=1000)`.
        seed: Decides order and augmentation. None draws one at first use, from `generator` or
            else from torch.
        distributed: True: shard among the ranks of torch.distributed, or RANK and WORLD_SIZE.
        rank, world_size: Shard explicitly.
        tail: Where samples do not divide by ranks: "pad" repeats a few, "drop" leaves a few out,
            and "exact" gives each once, so that ranks may differ by a batch.
        device: Where batches arrive. With "cuda", the GPU also decodes and transforms images.
        output: "torch" or "numpy". None: torch where it is installed.
        on_error: What to do about a bad sample: "raise", "skip" it, or "replace" it by another.
        cache_bytes: Memory for decoded samples, held as before the first random step or callable.
        max_sample_bytes: A sample or chunk that would decode to more is refused as bad.
        timeout: Seconds to wait for a batch before raising RuntimeError. 0: no limit.
        prefetch_factor: Batches to prepare ahead, in all: the workers share every batch.
            For worker processes: for each, as in torch.
        worker_init_fn, multiprocessing_context, persistent_workers: For worker processes.
        pin_memory_device, in_order: Accepted, and without effect: order always holds.
    """

    __module__ = "turboloader"
    __class_getitem__: Any = classmethod(types.GenericAlias)  # As in DataLoader[Batch].

    batch_size = _Argument[int | None](is_fixed=True)
    drop_last = _Argument[bool](is_fixed=True)
    device = _Argument[Any](is_fixed=True)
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
        output: Literal["torch", "numpy"] | None = None,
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
        followed = sampler if batch_sampler is None else batch_sampler
        output_type = tensors.choose_output(output)
        arguments = LoaderOptions(
            batch_size=checked_batch_size(batch_size, shuffle, sampler, batch_sampler, drop_last),
            is_batched=batch_size is not None,
            drop_last=bool(drop_last),
            shuffle=shuffle,
            has_sampler=followed is not None,
            fields=fields,
            transform=transform,
            sample_transform=sample_transform,
            collate_fn=collate_fn,
            output=output_type,
            pin_memory=pin_memory,
            device=devices.choose_device(device, output_type),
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
        self._batch_transform = batch_transforms.prepare(batch_transform)
        sharding = Sharding(distributed, rank, world_size, tail, bool(shuffle))
        if followed is not None and (sharding.is_on or tail != "pad"):
            raise ValueError(
                "a sampler decides what each rank gets, so it cannot go with distributed=True, "
                "rank or tail; drop either"
            )
        if arguments.output == "torch":
            import torch  # noqa: F401  (so that the seed is torch's, whatever the import order)
        self._data = data = Data(dataset, arguments)
        if data.is_stream and sharding.is_on:
            raise ValueError(
                "an iterable data set has no indices to shard by; have it split itself among the "
                "ranks, and leave out distributed"
            )
        data.maker()  # This refuses now what could not be loaded.
        mixing_checks.check(self._batch_transform, data)

        size = None if batch_sampler is not None else arguments.batch_size or 1
        self._epochs = Epochs(
            data,
            sharding,
            None if followed is None else UserSampler(followed, size, arguments.drop_last),
            Seeding(seed, generator, sharding, data.size() if sharding.is_on else None),
        )
        self._sampler: Any = Sampler(self._epochs) if sampler is None else sampler
        self._batches: Any = batch_sampler
        if size is not None:
            self._batches = BatchSampler(self._sampler, size, arguments.drop_last)
        self._generator = generator
        self.pin_memory_device, self.in_order = pin_memory_device, in_order
        self._ledger = LoaderStats(on_error)
        self._passes: weakref.WeakSet[LoaderIterator] = weakref.WeakSet()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this, which is the only sign that Accelerate prepares a loader."""
        if frameworks.is_preparing(frameworks.calling_module()):
            self._epochs.is_prepared = True
        return type(self)

    @property
    def dataset(self) -> Any:
        """The given data set, or the source that a path was opened as."""
        frameworks.refuse_rebuilding(frameworks.calling_module(), self._does_more_than_torch())
        return self._data.dataset

    @property
    def num_workers(self) -> int:
        return self._data.maker().num_workers

    @num_workers.setter
    def num_workers(self, count: int | None) -> None:
        self._data.change(num_workers=count)

    @property
    def transform(self) -> TransformArgument:
        """It can be set, as for progressive resizing. A pass under way keeps its own."""
        return self._data.arguments.transform

    @transform.setter
    def transform(self, transform: TransformArgument) -> None:
        if self.transform is None and transform is not None and self._data.has_own_transform():
            raise ValueError(
                "the data set has a transform of its own, which this one would follow and not "
                "replace; set that one, as in dataset.transform = ..."
            )
        check = functools.partial(mixing_checks.check, self._batch_transform, self._data)
        self._data.change_checked(check, transform=transform)

    @property
    def sampler(self) -> Any:
        """The given sampler, or our own order, which has `set_epoch`."""
        return self._sampler

    @property
    def batch_sampler(self) -> Any:
        return self._batches if self._data.arguments.is_batched else None

    @property
    def generator(self) -> Any:
        """Only the seed was taken from it."""
        return self._generator

    @property
    def seed(self) -> int:
        """Without a given seed, reading this draws one, as the first batch would."""
        return self._epochs.seeding.seed

    @property
    def errors(self) -> list[DataError]:
        """The first 1,000 bad samples met. `stats()` counts them all."""
        return self._ledger.errors

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return len(self._batches if self._data.stream is None else self._data.stream)

    def __iter__(self) -> Iterator[Any]:
        """A new pass. It claims its epoch, and starts work, when its first batch is asked for."""
        self._epochs.check_sharded(frameworks.calling_module())
        stream = self._data.stream
        owner = Owner(self._data, self._epochs, self._ledger, self._batch_transform, self.__len__)
        new = IndexedIterator(owner) if stream is None else IterableIterator(owner, stream)
        self._passes.add(new)
        return new

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch. Without this, each pass takes the one after the last."""
        self._epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Says where the training loop stands, by the batches delivered. It is fit for JSON."""
        return self._epochs.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Has the next pass go on from there, with any world size, batch size or workers."""
        self._epochs.load_state_dict(state_dict)

    def stats(self) -> dict[str, Any]:
        """Counts and times of the batches delivered so far. Print it to see what limits them."""
        data = self._data
        stats = advice.Stats(native=data.maker().is_native, **self._ledger.snapshot())
        stats["split"] = {} if data.is_stream else data.executor().split()
        stats["limit"] = advice.find_limit(stats)
        stats["advice"] = advice.advise(
            stats, self.num_workers, default_workers(), devices.is_cuda(self.device)
        )
        return stats

    def preview(
        self, path: str | os.PathLike[str] | None = None, *, count: int = 16
    ) -> "PIL.Image.Image":
        """A labelled grid of `count` augmented samples, which is also saved if there is a `path`.

        Normalisation is undone and masks are overlaid. It leaves the epoch and `stats()` alone.
        """
        from turboloader._loader.preview import preview

        return preview(
            functools.partial(Loader, seed=self.seed, distributed=False),
            self._data,
            self._batch_transform,
            path,
            count,
        )

    def close(self) -> None:
        """Ends the passes under way and frees what is pooled. Delivered batches stay valid."""
        for live in list(self._passes):
            live.close()
        self._data.close()

    def _does_more_than_torch(self) -> bool:
        """Whether a `DataLoader` with the same dataset and attributes would give other batches."""
        given = self._data.arguments
        extras = (given.fields, given.transform, given.sample_transform, given.device)
        return (
            any(each is not None for each in (*extras, self._batch_transform))
            or (given.on_error, given.output) != ("raise", "torch")
            or _holds_source(self._data.dataset)
        )

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_passes"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _passes=weakref.WeakSet())
