"""Says what a loader loads and how, and keeps the executor that fits that."""

import dataclasses
import sys
from typing import Any, NamedTuple

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions, TransformArgument
from turboloader._fields.chunking import Chunking
from turboloader._loader import digest, mixing_checks
from turboloader._loader.choice import choose_executor
from turboloader._loader.jax_output import JaxOutput
from turboloader._loader.recognise import snapshot
from turboloader._sources import opening
from turboloader._sources.base import Source
from turboloader._util import tensors
from turboloader._util.errors import warn
from turboloader.transforms._base import Compose
from turboloader.transforms._values import gives_hwc


class ExecutorSummary(NamedTuple):
    """Describes the latest executor, so that reading a loader's properties never builds one."""

    is_native: bool
    default_workers: int
    split: dict[str, dict[str, list[str]]]


class LoaderPlan:
    """Holds a loader's dataset and options, and refuses at once what could not be loaded."""

    summary: ExecutorSummary

    def __init__(
        self,
        dataset: Any,
        options: LoaderOptions,
        batch_transform: Compose | None = None,
        jax_output: JaxOutput | None = None,
    ) -> None:
        self.is_iterable = _is_iterable_dataset(dataset)
        self.dataset = dataset if self.is_iterable else _opened(dataset, options)
        is_source = isinstance(self.dataset, Source)  # If so, it has taken the fields.
        self.options = dataclasses.replace(options, fields=None) if is_source else options
        self.batch_transform = batch_transform
        self.jax_output = jax_output
        self._executor: Executor[Any] | None = None
        self._snapshot: object = None  # The executor was chosen for the dataset in this state.
        self._warnings: set[str] = set()
        if is_source:
            self.dataset._count()  # This raises if its arrays differ in length.
        self._check()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_executor": None, "_snapshot": None}

    @property
    def num_workers(self) -> int:
        given = self.options.num_workers
        return self.summary.default_workers if given is None else given

    @property
    def gives_hwc(self) -> bool:
        own = getattr(self.dataset, "transform", None)
        return gives_hwc(self.options.transform) or gives_hwc(own)

    def executor(self) -> Executor[Any]:
        """Returns an executor for the dataset as it is now, which the script may have changed."""
        now = None if self.is_iterable else snapshot(self.dataset, self.options.transform)
        if self._executor is None or self._snapshot != now:
            self.close()
            new = choose_executor(self.dataset, self.is_iterable, self.options, self._warn_once)
            self.summary = ExecutorSummary(new.is_native, new.default_workers, new.split())
            self._executor, self._snapshot = new, now
        return self._executor

    def chunking(self) -> Chunking | None:
        return (self._executor or self.executor()).chunking()

    def shares(self) -> list[tuple[int, int]] | None:
        return self.dataset._shares() if isinstance(self.dataset, Source) else None

    def size(self) -> int | None:
        return len(self.dataset) if hasattr(self.dataset, "__len__") else None

    def digest(self) -> str:
        return digest.digest(self.dataset, None if self.is_iterable else self.size())

    def differs_from_torch(self) -> bool:
        """Says whether a `DataLoader` with the same attributes would give other batches."""
        given = self.options
        extras = (given.fields, given.transform, given.sample_transform, given.device)
        return (
            any(each is not None for each in (*extras, self.batch_transform))
            or (given.on_error, given.output) != ("raise", "torch")
            or holds_source(self.dataset)
        )

    def change(self, **options: Any) -> None:
        """Sets options for later epochs. A running one keeps its executor, but gets the timeout."""
        changed = dataclasses.replace(self.options, **options)
        self.options.timeout = changed.timeout
        self.close()
        self.options, self._executor = changed, None

    def change_transform(self, transform: TransformArgument) -> None:
        """Sets the transform, or raises and keeps the old one."""
        before, summary = self.options.transform, self.summary
        if before is None and transform is not None and _has_transform(self.dataset):
            raise ValueError(
                "the dataset has a transform of its own, which this one would follow and not "
                "replace; set that one, as in dataset.transform = ..."
            )
        try:
            self.change(transform=transform)
            self._check()
        except Exception:
            self.change(transform=before)
            self.summary = summary
            raise

    def close(self) -> None:
        if self._executor is not None:
            self._executor.close()

    def _check(self) -> None:
        if self.shares() and self.options.has_sampler:
            raise ValueError("a Mix decides which samples an epoch has, so it takes no sampler")
        mixing_checks.check(self.batch_transform, self.executor(), self.options)

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)


def _is_iterable_dataset(dataset: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(dataset, data.IterableDataset)


def _opened(dataset: Any, options: LoaderOptions) -> Any:
    """Returns a source with the requested fields, or else a map-style dataset as it is."""
    if isinstance(dataset, Source):
        return dataset if options.fields is None else dataset._with_fields(options.fields)
    if opening.can_open(dataset):
        return opening.open(dataset, options.fields)
    if not hasattr(dataset, "__getitem__"):
        raise TypeError(
            "dataset must be a path, a list of paths, a source or a torch dataset, "
            f"not {type(dataset).__module__}.{type(dataset).__qualname__}"
        )
    if options.num_workers == 0:
        options.check_no_processes_needed()
    if options.shuffle and not len(dataset):
        raise ValueError("the dataset is empty, so there is nothing to shuffle")
    return dataset


def holds_source(dataset: Any) -> bool:
    """Looks for a source, which gives images as H,W,C by itself but as C,H,W in a `Loader`."""
    if tensors.is_exactly(dataset, "ConcatDataset"):
        return any(map(holds_source, dataset.datasets))
    if tensors.is_exactly(dataset, "Subset"):
        return holds_source(dataset.dataset)
    return isinstance(dataset, Source)


def _has_transform(dataset: Any) -> bool:
    inner = [*getattr(dataset, "datasets", []), getattr(dataset, "dataset", None)]
    own = getattr(dataset, "transform", None)
    return own is not None or any(_has_transform(each) for each in inner if each is not None)
