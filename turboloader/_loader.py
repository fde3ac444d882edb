"""The loader: checks its arguments, and holds what outlives a pass."""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from turboloader import _checks, _chunking, _core, _tensors
from turboloader._assembly import Assembly, Recipe
from turboloader._cpus import default_workers
from turboloader._errors import DataError, warn
from turboloader._fields import FieldsArgument
from turboloader._ledger import Ledger
from turboloader._order import BatchSampler, Order, Sampler
from turboloader._parts import TransformArgument
from turboloader._pass import Pass
from turboloader._seeds import choose_seed
from turboloader._sources.opening import as_source
from turboloader._sources.paths import Paths
from turboloader._sources.source import MAX_SAMPLE_BYTES, Source


class Loader:
    """Iterates over a data set in batches, which native threads read, decode and transform.

    The arguments up to `drop_last`, and from `timeout` on, are those of torch's `DataLoader`.

    Args:
        dataset: A folder, file, glob, brace range or list of paths; or a source.
        batch_size: Samples in a batch. None gives single samples.
        shuffle: True: a new uniform order in every epoch. "chunks": the stored chunks in random
            order, mixed in a window, for data whose compressed chunks hold many samples.
        sampler: Indices to follow in place of our own order.
        batch_sampler: Lists of indices to follow, one for each batch.
        num_workers: Native threads. None: one for each usable CPU. 0: the calling thread.
        collate_fn: Makes the batch from the list of transformed samples.
        pin_memory: Copy each batch into pinned memory, where there is a GPU.
        drop_last: Leave out a last batch that is short.
        fields: The form of a batch: one field, a list for a tuple, or a dict.
        transform: A pipeline for all image fields, or `{field: pipeline or callable}`.
        sample_transform: `fn(sample, rng)` on NumPy values, after `transform`.
        batch_transform: `fn(batch)`, last of all.
        seed: Decides order and augmentation. None draws one from `generator`, or from torch.
        output: "torch" or "numpy". None: torch where it is installed.
        on_error: What to do about a bad sample: "raise", "skip" it, or "replace" it by another.
        max_sample_bytes: A sample or chunk that would decode to more is refused as bad.
        timeout: Seconds to wait for a batch before raising RuntimeError. 0: no limit.
        prefetch_factor: Batches to prepare ahead, in all: the workers share every batch.
        worker_init_fn, multiprocessing_context, persistent_workers, pin_memory_device, in_order:
            Accepted, and without effect: there are no worker processes, and order always holds.
    """

    __module__ = "turboloader"

    def __init__(
        self,
        dataset: Source | Paths,
        batch_size: int | None = 1,
        shuffle: bool | Literal["chunks"] | None = False,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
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
        output: Literal["torch", "numpy"] | None = None,
        on_error: Literal["raise", "skip", "replace"] = "raise",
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
        _check_batching(batch_size, shuffle, sampler, batch_sampler, drop_last)
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise ValueError(f"timeout must be 0 or more seconds, not {timeout!r}")
        self.timeout = timeout
        self._on_error = _checks.one_of("on_error", on_error, _core.OnError.__members__)
        if num_workers is None:
            num_workers = default_workers()
        self._num_workers = _checks.integer("num_workers", num_workers, 0, 4096)

        output_type = _tensors.choose_output(output)
        self._recipe = Recipe(
            source=as_source(dataset, fields),
            transform=dict(transform) if isinstance(transform, Mapping) else transform,
            sample_transform=_checks.callable_or_none("sample_transform", sample_transform),
            collate_fn=_checks.callable_or_none("collate_fn", collate_fn),
            batch_transform=_checks.callable_or_none("batch_transform", batch_transform),
            output=output_type,
            batched=batch_size is not None,
            pin_memory=pin_memory and _can_pin(output_type),
            max_sample_bytes=_checks.integer("max_sample_bytes", max_sample_bytes, 1),
        )
        assembly = Assembly(self._recipe)  # Raises now what would otherwise wait for a pass.
        self._depth = _choose_depth(
            prefetch_factor, self._num_workers, batch_size or 1, assembly.sample_bytes, shuffle
        )

        if output_type == "torch":
            import torch  # noqa: F401  (so that the seed is torch's, whatever the import order)
        self._seed = choose_seed(seed, generator)
        chunking = self.dataset._chunking()
        own = Sampler(
            len(self.dataset), bool(shuffle), self._seed, chunking if shuffle == "chunks" else None
        )
        # How a pass goes through the data. A user's sampler may go anywhere.
        self._access = shuffle or sampler is not None or batch_sampler is not None
        if shuffle and shuffle != "chunks" and chunking is not None and chunking.is_wasteful:
            warn(
                f"each compressed chunk of this data holds about {chunking.waste:,.0f} samples, so "
                f"where the chunks outgrow their cache, shuffle=True decodes up to "
                f"{chunking.waste:,.0f}x the data in an epoch; shuffle='chunks' decodes it once"
            )
        self._sampler: Any = own if sampler is None else sampler
        self._batch_size = None if batch_sampler is not None else batch_size
        self._drop_last = bool(drop_last)
        self._batches: Any = batch_sampler
        if batch_sampler is None:
            self._batches = BatchSampler(self._sampler, int(batch_size or 1), self._drop_last)
        self._order = Order(own, self._batches)

        self._ledger = Ledger(on_error)
        self._pools: dict[int, _core.BufferPool] = {}
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()

    @property
    def dataset(self) -> Source:
        return self._recipe.source

    @property
    def batch_size(self) -> int | None:
        return self._batch_size

    @property
    def drop_last(self) -> bool:
        return self._drop_last

    @property
    def num_workers(self) -> int:
        return self._num_workers

    @property
    def sampler(self) -> Any:
        """The given sampler, or our own order, which has `set_epoch`."""
        return self._sampler

    @property
    def batch_sampler(self) -> Any:
        return self._batches if self._recipe.batched else None

    @property
    def collate_fn(self) -> Callable[[Any], Any] | None:
        return self._recipe.collate_fn

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def errors(self) -> list[DataError]:
        """The first 1,000 bad samples met. `stats()` counts them all."""
        return self._ledger.errors

    def __len__(self) -> int:
        """The batches in a whole epoch."""
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        """A new pass. It claims its epoch, and starts work, when its first batch is asked for."""
        new = Pass(self)
        self._passes.add(new)
        return new

    def set_epoch(self, epoch: int) -> None:
        """Picks the next pass's epoch. Without this, each pass takes the one after the last."""
        self._order.set_epoch(epoch)

    def stats(self) -> dict[str, Any]:
        """Counts and times of all the batches delivered so far."""
        return self._ledger.snapshot()

    def close(self) -> None:
        """Ends the passes under way and frees pooled memory. Delivered batches stay valid."""
        for live in list(self._passes):
            live.close()
        self._pools.clear()

    def __enter__(self) -> "Loader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_pools", "_passes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _pools={}, _passes=weakref.WeakSet())

    def _read_options(self) -> _core.ReadOptions:
        workers = self._num_workers
        return _core.ReadOptions(
            self._recipe.max_sample_bytes,
            _chunking.cache_bytes(self.dataset._chunking(), self._access, workers),
            read_ahead=0 if self._access else workers,
        )

    def _pool(self, column: int) -> _core.BufferPool:
        if column not in self._pools:
            # Enough for the batches ahead, the one in the user's hands, and the one before it.
            self._pools[column] = _core.BufferPool(max_idle=self._depth + 2)
        return self._pools[column]


def _check_batching(
    batch_size: int | None, shuffle: object, sampler: object, batch_sampler: object, drop_last: bool
) -> None:
    _checks.one_of("shuffle", shuffle, [False, True, "chunks", None])
    if batch_size is not None:
        _checks.integer("batch_size", batch_size, 1)
    elif drop_last:
        raise ValueError("drop_last needs a batch_size")
    for name, given in (("sampler", sampler), ("batch_sampler", batch_sampler)):
        if given is not None and not isinstance(given, Iterable):
            raise TypeError(f"{name} must be iterable, not {given!r}")
    if sampler is not None and shuffle:
        raise ValueError("a sampler decides the order, so it cannot go with shuffle")
    if batch_sampler is not None and (
        batch_size != 1 or shuffle or sampler is not None or drop_last
    ):
        raise ValueError("batch_sampler cannot go with batch_size, shuffle, sampler or drop_last")


def _choose_depth(
    prefetch_factor: int | None, workers: int, batch_size: int, sample_bytes: float, shuffle: object
) -> int:
    """How many batches are with the engine at a time."""
    if prefetch_factor is not None:
        return _checks.integer("prefetch_factor", prefetch_factor, 1, 4096)
    # Every worker needs a few samples ahead. Batches of few bytes are made so quickly that workers
    # would fall asleep between them, and it costs little to hold more.
    # With "chunks" all decoding falls at the start of a window, so they should be a window ahead.
    useful = 256 if shuffle == "chunks" else 8 * max(workers, 1)
    affordable = min(2**25 // max(batch_size * sample_bytes, 1), useful)
    return max(2, math.ceil(4 * workers / batch_size), int(affordable))


def _can_pin(output: str) -> bool:
    if output == "torch":
        import torch

        if torch.cuda.is_available():
            return True
    warn("pin_memory=True needs a GPU and output='torch', so batches will not be pinned")
    return False
