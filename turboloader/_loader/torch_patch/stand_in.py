"""Runs the epochs of a patched `DataLoader` on a `Loader`.

The `DataLoader` keeps its samplers, and its seed is drawn when and where torch would draw it. So
the order of the samples, and the script's own random numbers, are those of the unpatched script.
Only the draws of a dataset without workers no longer move the global generators.
"""

import itertools
from typing import Any, NoReturn

import torch
from torch.utils.data import IterableDataset, default_collate, default_convert

from turboloader._loader.iterator import LoaderIterator
from turboloader._loader.loader import Loader
from turboloader._loader.plan import LoaderPlan
from turboloader._sampling import generator_states
from turboloader._sampling.epochs import Batching, Epochs
from turboloader._sampling.loops import Loop
from turboloader._sampling.ranks import Sharding
from turboloader._sampling.schedule import Progress
from turboloader._sampling.seeding import Seeding
from turboloader._sampling.user_sampler import UserSampler
from turboloader._util import seeds

_ATTRIBUTE = "_turboloader"  # Frameworks that copy a DataLoader leave private attributes behind.
_TORCH_PREFETCH_FACTOR = 2


def of(loader: Any) -> "StandIn":
    """Returns the stand-in of a `DataLoader`, which is a new one if its attributes have changed."""
    arguments = _arguments(loader)
    kept: StandIn | None = vars(loader).get(_ATTRIBUTE)
    if kept is None or kept.dataset is not loader.dataset or kept.arguments != arguments:
        kept = vars(loader)[_ATTRIBUTE] = StandIn(loader.dataset, arguments)
    return kept


def _arguments(loader: Any) -> dict[str, Any]:
    """Translates the attributes of a `DataLoader` to the arguments of a `Loader`."""
    batches = loader.batch_sampler
    default = default_convert if batches is None else default_collate
    arguments = {
        "batch_size": None if batches is None else _batch_size(loader),
        # 0 is torch's default. None also starts no process, but lets the core use its threads.
        "num_workers": loader.num_workers or None,
        "collate_fn": None if loader.collate_fn is default else loader.collate_fn,
        "pin_memory": loader.pin_memory,
        "timeout": loader.timeout,
        "worker_init_fn": loader.worker_init_fn,
    }
    if isinstance(loader.dataset, IterableDataset):
        arguments["drop_last"] = loader.drop_last
    else:
        arguments["sampler"] = ()  # Each epoch brings its own.
    if loader.num_workers:
        if loader.prefetch_factor != _TORCH_PREFETCH_FACTOR:
            arguments["prefetch_factor"] = loader.prefetch_factor
        arguments["multiprocessing_context"] = loader.multiprocessing_context
        arguments["persistent_workers"] = loader.persistent_workers
    return arguments


def _batch_size(loader: Any) -> int:
    """Returns the likely size of a batch. For a map-style dataset it only tunes the prefetching."""
    sizes = (getattr(loader.batch_sampler, "batch_size", None), loader.batch_size)
    return next((size for size in sizes if isinstance(size, int) and size > 0), 1)


class StandIn(Loader):
    """A `Loader` whose order and seeds come from a `DataLoader`."""

    def __init__(self, dataset: Any, arguments: dict[str, Any]) -> None:
        super().__init__(dataset, **arguments)
        self.arguments = arguments
        self._plan.options.tracks_dataset_state = False
        self._key = 0
        self._persistent: EpochIterator | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves None in a copy of the `DataLoader`, which then builds a stand-in of its own."""
        return type(None), ()

    def begin_epoch(self, loader: Any) -> "EpochIterator":
        """Does the job of `iter(loader)`. As in torch, persistent workers have one iterator."""
        iterator = self._persistent or EpochIterator()
        if self._persistent is None:
            self._key = self._draw_seed(loader.generator or torch.default_generator)
        else:
            iterator.batches.close()
        self._key = seeds.derive(self._key, "next epoch")
        sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
        length = self.__len__ if self._plan.is_iterable else lambda: len(sampler)
        epoch = _SingleEpoch(self._plan, sampler, self._key)
        iterator.batches = LoaderIterator(self._plan, epoch, self._stats, length)
        if self.persistent_workers:
            self._persistent = iterator
        if loader.num_workers:
            iterator.batches.start()
        return iterator

    def _draw_seed(self, generator: torch.Generator) -> int:
        """Draws torch's base seed, and arranges for the worker processes to get the same."""
        state = generator_states.of_torch(generator).get_bytes()
        self._plan.options.worker_generator_state = state
        return seeds.choose_seed(None, generator)


class _SingleEpoch(Epochs):
    """Gives one loop the indices of a sampler, and draws that depend on nothing but the key.

    The rank has no part in them, because ranks that split a model rely on getting the same batch
    from the same seed and indices.
    """

    def __init__(self, plan: LoaderPlan, sampler: Any, key: int) -> None:
        sharding = Sharding(False, None, None, "pad", shuffles=False)
        # The chain hides the sampler's epoch and state, which are the script's business.
        indices = UserSampler(
            itertools.chain(sampler), None if plan.options.is_batched else 1, False
        )
        super().__init__(
            plan,
            Batching(False, plan.options.batch_size or 1, plan.options.drop_last),
            sharding,
            None if plan.is_iterable else indices,
            Seeding(key, None, sharding, None),
        )
        self._key = key >> 1  # That of an iterable dataset must fit into an int64.

    def begin(self, earlier_claims: int, checks_indices: bool) -> tuple[Loop, Progress]:
        loop, progress = super().begin(earlier_claims, checks_indices)
        progress.key = self._key
        return loop, progress


class EpochIterator:
    """The iterator of a patched `DataLoader`.

    Scripts end workers early through two private names of torch's iterator, so it has those. It has
    no `__dict__`, so that setting any other is an error instead of having no effect.
    """

    __slots__ = ("__weakref__", "batches")

    batches: LoaderIterator
    _workers = ()

    def __iter__(self) -> "EpochIterator":
        return self

    def __next__(self) -> Any:
        return next(self.batches)

    def __len__(self) -> int:
        return len(self.batches)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"the iterator of a DataLoader that turboloader has patched has no attribute {name!r}; "
            "code that needs torch's own iterator must be in a subclass of DataLoader"
        )

    def _shutdown_workers(self) -> None:
        self.batches.close()
