"""Chooses who is to make a data set's batches, and says so if that is slow."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from turboloader._batch.executor import Executor
from turboloader._batch.options import LoaderOptions
from turboloader._loader.recognise import Found, NotNative, recognise
from turboloader._loader.tensor_executor import TensorExecutor
from turboloader._native.batch_plan import BatchOptions
from turboloader._native.executor import NativeExecutor, NativeFetcher
from turboloader._util import devices
from turboloader._util.errors import require, warn
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose
from turboloader.transforms._torchvision_classes import is_torchvision

if TYPE_CHECKING:
    from turboloader._workers.iterable import IterableExecutor


@dataclasses.dataclass
class Choice:
    dataset: Any
    arguments: LoaderOptions
    said: set[str]  # A loader gives each warning once, however often it chooses.

    def indexed(self) -> Executor:
        try:
            found = recognise(self.dataset, self.arguments.fields)
            executor = self._native_executor(found)
        except NotNative as why:
            if why.args:
                self._say_slow(str(why))
            return self._worker_executor()
        self._say_if_wasteful(executor)
        if (step := executor.assembly.unknown_step) is None:
            return executor
        self._say_slow(_torchvision.no_step_like(step))
        return self._executor_in_processes(executor)

    def _native_executor(self, found: Found) -> NativeExecutor:
        if not found.tensor_datasets:
            return NativeExecutor(self._recipe(found), self.arguments)
        return TensorExecutor(
            found,
            lambda: self._recipe(recognise(self.dataset, self.arguments.fields)),
            self.arguments,
        )

    def _recipe(self, found: Found) -> BatchOptions:
        arguments, source, transform = self.arguments, found.source, self.arguments.transform
        if found.stands_for is not None:
            functions = transform.values() if isinstance(transform, Mapping) else [transform]
            follows = found.stands_for == "tensors" or not found.gives_pil
            if follows and any(map(is_torchvision, functions)):
                raise NotNative("a torchvision transform follows a data set that gives tensors")
            if not len(source) or (arguments.has_sampler and not arguments.is_batched):
                raise NotNative  # The sampler may give lists, for the data set to make batches of.
            if found.gives_pil and transform is None:
                raise NotNative("the ImageFolder gives PIL images, and not tensors")
        if found.transform is not None and found.transform.transforms:
            transform = _after(found.transform, transform)
        return BatchOptions(
            source,
            transform,
            arguments.sample_transform,
            arguments.collate_fn,
            arguments.output,
            arguments.is_batched,
            arguments.max_sample_bytes,
            found.stands_for if arguments.fields is None else None,
            devices.is_cuda(arguments.device),
            as_pillow=found.stands_for == "image folder",
        )

    def say_once(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            warn(message)

    def _say_slow(self, why: str) -> None:
        hint = "" if self.arguments.num_workers else "; num_workers=N gives it N processes"
        self.say_once(f"this loader runs in Python, at torch's speed, because {why}{hint}")

    def _say_if_uncached(self) -> None:
        if self.arguments.cache_bytes:
            self.say_once("cache_bytes has no effect, since this loader runs in Python")

    def _say_if_wasteful(self, executor: Executor) -> None:
        shuffle, chunking = self.arguments.shuffle, executor.chunking()
        if shuffle and shuffle != "chunks" and chunking is not None and chunking.is_wasteful:
            self.say_once(
                f"each compressed chunk of this data holds about {chunking.waste:,.0f} samples, so "
                f"where the chunks outgrow their cache, shuffle=True decodes up to "
                f"{chunking.waste:,.0f}x the data in an epoch; shuffle='chunks' decodes it once"
            )

    def _check_for_python(self) -> None:
        require("torch", "a data set that is written in Python")
        arguments = self.arguments
        self._say_if_uncached()
        if arguments.fields is not None:
            raise ValueError(
                f"fields are for data that the core reads, and {type(self.dataset).__name__} runs "
                "in Python; shape its samples with sample_transform"
            )
        if not arguments.num_workers:
            arguments.check_no_processes_needed()
            if arguments.timeout:
                raise ValueError("timeout needs worker processes; pass num_workers=1 or more")

    def _worker_executor(self) -> Executor:
        self._check_for_python()
        from turboloader._workers.executor import WorkerExecutor
        from turboloader._workers.fetcher import DatasetFetcher

        return WorkerExecutor(
            self.dataset, DatasetFetcher(self.dataset, self.arguments), self.arguments
        )

    def _executor_in_processes(self, threaded: NativeExecutor) -> Executor:
        """torchvision's steps draw from a global generator, which threads cannot share."""
        from turboloader._workers.executor import WorkerExecutor

        arguments = self.arguments
        if not arguments.num_workers:
            arguments = dataclasses.replace(arguments, prefetch_factor=None)
        self._say_if_uncached()
        alone = dataclasses.replace(
            arguments,
            num_workers=0,
            cache_bytes=0,
            prefetch_factor=1,
            pin_memory=False,
            device=None,
        )
        inner = NativeExecutor(dataclasses.replace(threaded.assembly.recipe, has_gpu=False), alone)
        return WorkerExecutor(self.dataset, NativeFetcher(inner), arguments, like=inner)

    def streamed(self) -> "IterableExecutor":
        self._check_for_python()
        from turboloader._workers.iterable import IterableExecutor

        arguments = self.arguments
        if arguments.shuffle or arguments.has_sampler:
            raise ValueError(
                "an iterable data set has its own order: it takes no shuffle or sampler"
            )
        if arguments.on_error != "raise":
            raise ValueError(
                "an iterable data set cannot go on after an error, so on_error must be 'raise'"
            )
        return IterableExecutor(self.dataset, arguments)


def _after(own: Compose, given: Any) -> Any:
    """The loader's transform, after the data set's."""
    if isinstance(given, Mapping):
        return {**given, "image": _after(own, given.get("image"))}
    try:
        given = _torchvision.as_ours(given)
    except ValueError as why:
        raise NotNative(*why.args) from None
    return own if given is None else own | given
