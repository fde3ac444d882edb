"""Chooses the executor for a dataset, and warns if that choice is slow."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions
from turboloader._loader.native_dataset import NativeDataset, NotNative
from turboloader._loader.recognise import recognise
from turboloader._loader.tensor_executor import TensorExecutor
from turboloader._native.batch_plan import BatchOptions
from turboloader._native.executor import NativeExecutor, NativeFetcher, PinnedMemoryFactory
from turboloader._util import devices
from turboloader._util.errors import require
from turboloader.transforms import _torchvision
from turboloader.transforms._alignment import is_plain_callable
from turboloader.transforms._base import Compose
from turboloader.transforms._torchvision_classes import is_torchvision

Warn: TypeAlias = Callable[[str], None]


def choose_executor(
    dataset: Any, is_iterable: bool, options: LoaderOptions, warn: Warn
) -> Executor[Any]:
    """Returns the native executor wherever it gives the same batches, and else a Python one."""
    if is_iterable:
        return _iterable_executor(dataset, options, warn)
    try:
        native = native_executor(dataset, options)
    except NotNative as why:
        if why.args:
            warn(_slowness(str(why), options))
        return _map_style_executor(dataset, options, warn)
    size = len(native.batch_options.source)
    if native.batch_plan.has_mosaic and (options.listed_indices or size) < size:
        raise ValueError(
            "Mosaic takes partners from the whole dataset, and so from the samples that this "
            "sampler holds out; give the loader dataset.subset(indices) instead"
        )
    shuffle, chunking = options.shuffle, native.chunking()
    if shuffle and shuffle != "chunks" and chunking is not None and chunking.is_wasteful:
        warn(
            f"each compressed chunk of this data holds about {chunking.waste:,.0f} samples, so "
            f"where the chunks outgrow their cache, shuffle=True decodes up to "
            f"{chunking.waste:,.0f}x the data in an epoch; shuffle='chunks' decodes it once"
        )
    if (step := native.batch_plan.unknown_step) is not None:
        warn(_slowness(_torchvision.no_step_like(step), options))
    if native.batch_plan.needs_process:
        return _native_in_processes(dataset, native, options, warn)
    return native


def native_executor(dataset: Any, options: LoaderOptions) -> NativeExecutor:
    """Raises NotNative unless the core can read this dataset."""
    native = recognise(dataset, options.fields, _transform_of_steps(options))
    if not native.tensor_datasets:
        return NativeExecutor(_batch_options(native, options), options, _pinned_memory(options))
    return TensorExecutor(
        native.tensor_datasets,
        lambda: _batch_options(recognise(dataset, options.fields), options),
        options,
        _pinned_memory(options),
    )


def _transform_of_steps(options: LoaderOptions) -> Any:
    """Returns the transform if no function of the user's will see a sample, and otherwise None."""
    transform = options.transform
    if (
        transform is None
        or options.collate_fn
        or options.sample_transform
        or not options.is_batched
    ):
        return None
    try:
        given = transform.values() if isinstance(transform, Mapping) else [transform]
        leaves = Compose([_as_ours(each) for each in given])._leaves()
    except (NotNative, TypeError, ValueError):
        return None
    return None if any(map(is_plain_callable, leaves)) else transform


def _pinned_memory(options: LoaderOptions) -> PinnedMemoryFactory | None:
    if not options.pins:
        return None
    from turboloader._gpu.pinned import PinnedMemory

    return functools.partial(PinnedMemory, options.device)


def _batch_options(native: NativeDataset, options: LoaderOptions) -> BatchOptions:
    source, transform = native.source, options.transform
    if native.stands_for is not None:
        _check_stands_in(native, options)
    if native.transform is not None and native.transform.transforms:
        transform = _chained(native.transform, transform)
    return BatchOptions(
        source,
        transform,
        options.sample_transform,
        options.collate_fn,
        options.output,
        options.is_batched,
        options.max_sample_bytes,
        native.stands_for if options.fields is None else None,
        devices.is_cuda(options.device),
        as_pillow=native.stands_for == "images",
        targets=native.targets if options.fields is None else None,
    )


def _check_stands_in(native: NativeDataset, options: LoaderOptions) -> None:
    """Raises NotNative if, under these options, the source would differ from the torch dataset."""
    transform = options.transform
    functions = transform.values() if isinstance(transform, Mapping) else [transform]
    if not native.gives_pil and any(map(is_torchvision, functions)):
        raise NotNative("a torchvision transform follows a dataset that gives tensors")
    if not len(native.source) or (options.has_sampler and not options.is_batched):
        raise NotNative  # The sampler may give lists, for the dataset to make batches of.
    if native.gives_pil and transform is None:
        raise NotNative  # It is `collate_fn` that turns the PIL images into tensors.
    is_by_field = options.fields is not None or isinstance(transform, Mapping)
    has_target_transform = native.targets is not None and native.targets.transform is not None
    if has_target_transform and (is_by_field or options.on_error != "raise"):
        raise NotNative("the dataset has a target_transform")
    if not (native.is_like_source or is_by_field or transform is None):
        leaves = Compose([_as_ours(transform)])._leaves()
        if any(map(is_plain_callable, leaves)):
            raise NotNative("the loader's transform holds a function")


def _as_ours(transform: Any) -> Any:
    try:
        return _torchvision.as_ours(transform)
    except ValueError as why:
        raise NotNative(*why.args) from None


def _chained(own: Compose, given: Any) -> Any:
    """Returns the dataset's own transform, followed by the one that the loader was given."""
    if isinstance(given, Mapping):
        return {**given, "image": _chained(own, given.get("image"))}
    return own if given is None else own | _as_ours(given)


def _map_style_executor(dataset: Any, options: LoaderOptions, warn: Warn) -> Executor[Any]:
    _check_for_python(dataset, options, warn)
    from turboloader._workers.executor import MapStyleExecutor
    from turboloader._workers.fetcher import DatasetFetcher

    return MapStyleExecutor(dataset, DatasetFetcher(dataset, options), options)


def _iterable_executor(dataset: Any, options: LoaderOptions, warn: Warn) -> Executor[Any]:
    _check_for_python(dataset, options, warn)
    from turboloader._workers.iterable import IterableExecutor

    if options.shuffle or options.has_sampler:
        raise ValueError("an iterable dataset has its own order: it takes no shuffle or sampler")
    if options.on_error != "raise":
        raise ValueError(
            "an iterable dataset cannot go on after an error, so on_error must be 'raise'"
        )
    return IterableExecutor(dataset, options)


def _native_in_processes(
    dataset: Any, threaded: NativeExecutor, options: LoaderOptions, warn: Warn
) -> Executor[Any]:
    """Gives each worker process an engine of its own, for a step that calls another library.

    Such a step draws from the global generators, which threads cannot share. The engine reads the
    source and runs the native steps, and leaves Pillow's work to deferred images.
    """
    from turboloader._workers.executor import MapStyleExecutor

    if not options.num_workers:
        options = dataclasses.replace(options, prefetch_factor=None)
    _warn_if_cache_is_unused(options, warn)
    single_threaded = dataclasses.replace(
        options, num_workers=0, cache_bytes=0, prefetch_factor=1, pin_memory=False, device=None
    )
    on_cpu = dataclasses.replace(threaded.batch_options, has_gpu=False)
    inner = NativeExecutor(on_cpu, single_threaded)
    return MapStyleExecutor(dataset, NativeFetcher(inner), options, inner)


def _check_for_python(dataset: Any, options: LoaderOptions, warn: Warn) -> None:
    require("torch", "a dataset that is written in Python")
    _warn_if_cache_is_unused(options, warn)
    if options.fields is not None:
        raise ValueError(
            f"fields are for data that the core reads, and {type(dataset).__name__} runs "
            "in Python; shape its samples with sample_transform"
        )
    if not options.num_workers:
        options.check_no_processes_needed()
        if options.timeout:
            raise ValueError("timeout needs worker processes; pass num_workers=1 or more")


def _slowness(why: str, options: LoaderOptions) -> str:
    hint = "" if options.num_workers else "; num_workers=N gives it N processes"
    return f"this loader runs in Python, which is slower than native threads, because {why}{hint}"


def _warn_if_cache_is_unused(options: LoaderOptions, warn: Warn) -> None:
    if options.cache_bytes:
        warn("cache_bytes has no effect, since this loader runs in Python")
