"""Checks and holds those arguments of a loader that say how its batches are made."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from turboloader import _core
from turboloader._fields.declarations import FieldsArgument
from turboloader._sources.base import MAX_SAMPLE_BYTES
from turboloader._util import checks, devices
from turboloader._util.errors import warn
from turboloader.transforms._base import Transform
from turboloader.transforms._torchvision_classes import is_torchvision

Function: TypeAlias = Callable[..., Any]
TransformArgument: TypeAlias = Function | Mapping[str, Function | None] | None


@dataclasses.dataclass
class LoaderOptions:
    batch_size: int | None
    is_batched: bool = True
    drop_last: bool = False
    shuffle: Any = False
    has_sampler: bool = False
    listed_indices: int | None = None  # The sampler draws from a list of so many indices.
    fields: FieldsArgument | None = None
    transform: TransformArgument = None
    sample_transform: Function | None = None
    collate_fn: Function | None = None
    output: str = "numpy"
    pin_memory: bool = False
    device: Any = None  # It is a torch.device, or None for the CPU.
    on_error: str = "raise"
    cache_bytes: int = 0
    max_sample_bytes: int = MAX_SAMPLE_BYTES
    num_workers: int | None = None
    timeout: float = 0
    prefetch_factor: int | None = None
    worker_init_fn: Function | None = None
    multiprocessing_context: Any = None
    persistent_workers: bool = False
    # A patched DataLoader sets these two. It seeds its workers as torch would from a generator in
    # that state, and since it saves no state, it never asks an iterable dataset for one.
    worker_generator_state: bytes | None = None
    tracks_dataset_state: bool = True
    defers_images: bool = dataclasses.field(
        default_factory=lambda: checks.is_switched_on("TURBOLOADER_DEFER")
    )
    built_ns: int = dataclasses.field(default_factory=time.time_ns)  # When the loader was built.

    def __post_init__(self) -> None:
        if not (isinstance(self.timeout, int | float) and self.timeout >= 0):
            raise ValueError(f"timeout must be 0 or more seconds, not {self.timeout!r}")
        checks.one_of("on_error", self.on_error, _core.OnError.__members__)
        self.cache_bytes = checks.byte_count("cache_bytes", self.cache_bytes)
        self.max_sample_bytes = checks.integer("max_sample_bytes", self.max_sample_bytes, 1)
        if self.num_workers is not None:
            self.num_workers = checks.integer("num_workers", self.num_workers, 0, 4096)
        if self.prefetch_factor is not None:
            self.prefetch_factor = checks.integer("prefetch_factor", self.prefetch_factor, 1, 4096)
        for name in ("sample_transform", "collate_fn", "worker_init_fn"):
            checks.callable_or_none(name, getattr(self, name))
        if is_torchvision(self.sample_transform):
            raise TypeError(
                "sample_transform is a function of a sample in NumPy and a generator; give a "
                "transform as transform=, or call it inside such a function"
            )
        if isinstance(self.transform, Mapping):
            self.transform = dict(self.transform)
        else:
            checks.callable_or_none("transform", self.transform)
        given = self.transform.values() if isinstance(self.transform, dict) else [self.transform]
        for step in (x for x in given if isinstance(x, Transform)):
            if mix := next((leaf for leaf in step._leaves() if leaf._takes_batches), None):
                raise ValueError(f"{mix!r} mixes whole batches; give it as batch_transform=")
        self.pin_memory = self.pin_memory and _can_pin(self.output)

    @property
    def pins(self) -> bool:
        return self.pin_memory or devices.is_cuda(self.device)

    def check_no_processes_needed(self) -> None:
        """Refuses the options that make no sense without worker processes, as torch does."""
        for name in ("prefetch_factor", "persistent_workers", "multiprocessing_context"):
            if getattr(self, name):
                raise ValueError(f"{name} needs worker processes; pass num_workers=1 or more")


def checked_batch_size(
    batch_size: Any, shuffle: object, sampler: object, batch_sampler: object, drop_last: bool
) -> int | None:
    """Checks the arguments that form batches. With a `batch_sampler` the size is None."""
    checks.one_of("shuffle", shuffle, [False, True, "chunks", None])
    for name, given in (("sampler", sampler), ("batch_sampler", batch_sampler)):
        if given is not None and not isinstance(given, Iterable):
            raise TypeError(f"{name} must be iterable, not {given!r}")
    if sampler is not None and shuffle:
        raise ValueError("a sampler decides the order, so it cannot go with shuffle")
    if batch_sampler is not None and (
        batch_size != 1 or shuffle or sampler is not None or drop_last
    ):
        raise ValueError("batch_sampler cannot go with batch_size, shuffle, sampler or drop_last")
    if batch_size is None and drop_last:
        raise ValueError("drop_last needs a batch_size")
    if batch_size is None or batch_sampler is not None:
        return None
    try:
        return checks.integer("batch_size", batch_size, 1)
    except TypeError as error:  # torch raises a ValueError here.
        raise ValueError(*error.args) from None


def count_listed_indices(sampler: Any) -> int | None:
    """Returns the length of a sampler that is a list of indices, or that shuffles such a list."""
    sampler = getattr(sampler, "sampler", sampler)
    indices = getattr(sampler, "indices", sampler)
    is_listed = isinstance(indices, Sequence) or getattr(indices, "ndim", 0) == 1
    return len(indices) if is_listed and len(indices) and hasattr(indices[0], "__index__") else None


def _can_pin(output: str) -> bool:
    if output == "torch":
        import torch

        if torch.cuda.is_available():
            return True
    warn("pin_memory=True needs a GPU and output='torch', so batches will not be pinned")
    return False
