"""The data set that a loader was given, and the choice of who is to make its batches."""

import dataclasses
import hashlib
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from turboloader import _devices
from turboloader._arguments import Arguments
from turboloader._assembly import Recipe
from turboloader._errors import require, warn
from turboloader._sources import opening
from turboloader._sources.source import Source
from turboloader._supply.base import Supply
from turboloader._supply.native import NativeJob, NativeSupply
from turboloader._supply.recognise import Found, NotNative, name_sample, recognise, snapshot
from turboloader.transforms import _torchvision
from turboloader.transforms._base import Compose

if TYPE_CHECKING:
    from turboloader._supply.stream import StreamSupply

_NAMED_SAMPLES = 64


def _is_iterable_dataset(dataset: object) -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(dataset, data.IterableDataset)


class Data:
    def __init__(self, given: Any, arguments: Arguments) -> None:
        self.is_stream = _is_iterable_dataset(given)
        if isinstance(given, Source) and arguments.fields is not None:
            given = given._with_fields(arguments.fields)
        elif not (self.is_stream or isinstance(given, Source)) and opening.can_open(given):
            given = opening.open(given, arguments.fields)
        if isinstance(given, Source):
            arguments = dataclasses.replace(arguments, fields=None)
        elif not (self.is_stream or hasattr(given, "__getitem__")):
            raise TypeError(
                "dataset must be a path, a list of paths, a source or a torch data set, "
                f"not {type(given).__module__}.{type(given).__qualname__}"
            )
        elif arguments.num_workers == 0:
            arguments.check_no_processes_needed()
        if (
            arguments.shuffle
            and not isinstance(given, Source)
            and not self.is_stream
            and not len(given)
        ):
            raise ValueError("the data set is empty, so there is nothing to shuffle")
        self.dataset: Any = given
        self.arguments = arguments
        self._chosen: tuple[Any, Supply] | None = None  # With the snapshot that it was chosen for.
        self._said: set[str] = set()
        self.stream = self._stream_supply() if self.is_stream else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_chosen": None}

    def maker(self) -> "Supply | StreamSupply":
        return self.supply() if self.stream is None else self.stream

    def supply(self, afresh: bool = False) -> Supply:
        """`afresh` looks whether the data set was changed, as by giving it another transform."""
        if self._chosen is None or afresh:
            now = snapshot(self.dataset)
            if self._chosen is None or self._chosen[0] != now:
                self.close()
                self._chosen = (now, self._choose())
        return self._chosen[1]

    def change(self, **arguments: Any) -> None:
        """A live pass keeps its supply, so it gets only a new timeout."""
        changed = dataclasses.replace(self.arguments, **arguments)
        self.arguments.timeout = changed.timeout
        self.close()
        self.arguments, self._chosen = changed, None
        self.stream = self._stream_supply() if self.is_stream else None

    def change_checked(self, check: Callable[[], object], **arguments: Any) -> None:
        """As `change`, but is undone if the result is refused."""
        before = {name: getattr(self.arguments, name) for name in arguments}
        try:
            self.change(**arguments)
            self.maker()
            check()
        except Exception:
            self.change(**before)
            raise

    def close(self) -> None:
        if self._chosen is not None:
            self._chosen[1].close()
        if self.stream is not None:
            self.stream.close()

    def has_own_transform(self) -> bool:
        def has(dataset: Any) -> bool:
            inner = [*getattr(dataset, "datasets", []), getattr(dataset, "dataset", None)]
            own = getattr(dataset, "transform", None)
            return own is not None or any(has(each) for each in inner if each is not None)

        return has(self.dataset)

    def size(self) -> int | None:
        return len(self.dataset) if hasattr(self.dataset, "__len__") else None

    def digest(self) -> str:
        """Of the names of some samples. Saved states depend on it."""
        names = [type(self.dataset).__name__]
        if not self.is_stream and (size := self.size()):
            count = min(size, _NAMED_SAMPLES)
            names = [name_sample(self.dataset, n * size // count) for n in range(count)]
        return hashlib.sha256("\n".join(names).encode(errors="surrogatepass")).hexdigest()[:16]

    def _choose(self) -> Supply:
        try:
            found = recognise(self.dataset, self.arguments.fields)
            supply = NativeSupply(self._recipe(found), self.arguments)
        except NotNative as why:
            if why.args:
                self._say_slow(str(why))
            return self._python_supply()
        self._say_if_wasteful(supply)
        if (step := supply.assembly.unknown_step) is None:
            return supply
        self._say_slow(f"there is no native step that is exactly {step}")
        return self._supply_in_processes(supply)

    def _recipe(self, found: Found) -> Recipe:
        arguments, source, transform = self.arguments, found.source, self.arguments.transform
        if found.stands_for is not None:
            functions = transform.values() if isinstance(transform, Mapping) else [transform]
            follows = found.stands_for == "tensors" or not found.gives_pil
            if follows and any(map(_torchvision.is_torchvision, functions)):
                raise NotNative("a torchvision transform follows a data set that gives tensors")
            if not len(source) or (arguments.has_sampler and not arguments.is_batched):
                raise NotNative  # The sampler may give lists, for the data set to make batches of.
            if found.gives_pil and transform is None:
                raise NotNative("the ImageFolder gives PIL images, and not tensors")
        if found.transform is not None and found.transform.transforms:
            transform = _after(found.transform, transform)
        return Recipe(
            source,
            transform,
            arguments.sample_transform,
            arguments.collate_fn,
            arguments.output,
            arguments.is_batched,
            arguments.max_sample_bytes,
            found.stands_for if arguments.fields is None else None,
            _devices.is_cuda(arguments.device),
        )

    def say_if_repeating(self, epoch: int) -> None:
        if self.supply().is_random:
            self._say_once(
                f"the sampler's epoch is still {epoch}, so this pass repeats the last one's "
                "augmentation; call set_epoch before each"
            )

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warn(message)

    def _say_slow(self, why: str) -> None:
        hint = "" if self.arguments.num_workers else "; num_workers=N gives it N processes"
        self._say_once(f"this loader runs in Python, at torch's speed, because {why}{hint}")

    def _say_if_uncached(self) -> None:
        if self.arguments.cache_bytes:
            self._say_once("cache_bytes has no effect, since this loader runs in Python")

    def _say_if_wasteful(self, supply: Supply) -> None:
        shuffle, chunking = self.arguments.shuffle, supply.chunking()
        if shuffle and shuffle != "chunks" and chunking is not None and chunking.is_wasteful:
            self._say_once(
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

    def _python_supply(self) -> Supply:
        self._check_for_python()
        from turboloader._supply.python import PythonSupply
        from turboloader._supply.samples import MapJob

        return PythonSupply(self.dataset, MapJob(self.dataset, self.arguments), self.arguments)

    def _supply_in_processes(self, threaded: NativeSupply) -> Supply:
        """torchvision's steps draw from a global generator, which threads cannot share."""
        from turboloader._supply.python import PythonSupply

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
        inner = NativeSupply(dataclasses.replace(threaded.assembly.recipe, has_gpu=False), alone)
        return PythonSupply(self.dataset, NativeJob(inner), arguments, like=inner)

    def _stream_supply(self) -> "StreamSupply":
        self._check_for_python()
        from turboloader._supply.stream import StreamSupply

        arguments = self.arguments
        if arguments.shuffle or arguments.has_sampler:
            raise ValueError(
                "an iterable data set has its own order: it takes no shuffle or sampler"
            )
        if arguments.on_error != "raise":
            raise ValueError("an iterable data set cannot go on after an error, so on_error cannot")
        return StreamSupply(self.dataset, arguments)


def _after(own: Compose, given: Any) -> Any:
    """The loader's transform, after the data set's."""
    if isinstance(given, Mapping):
        return {**given, "image": _after(own, given.get("image"))}
    try:
        given = _torchvision.as_ours(given)
    except ValueError as why:
        raise NotNative(*why.args) from None
    return own if given is None else own | given
