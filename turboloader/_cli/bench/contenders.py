"""The loaders that are compared."""

import functools
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import PIL.Image

import turboloader
from turboloader._cli.bench.files import FileDataset, open_file
from turboloader._cli.bench.workload import Workload
from turboloader._sources import formats


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


@dataclass(frozen=True)
class Contender:
    """A loader that is timed.

    Attributes:
        name: What the report calls it.
        build: Makes the loader for a workload and a number of workers. It is pickled, so it must
            be importable.
        imports: Modules that are loaded before the clock starts and memory is first measured.
        worker_counts: Gives the numbers of workers to try on so many CPUs. The best one is used.
    """

    name: str
    build: Callable[[Workload, int], Iterable[Any]]
    imports: tuple[str, ...]
    worker_counts: Callable[[int], Sequence[int]]

    def missing(self) -> list[str]:
        """Names the packages that it needs and that are not installed."""
        return [module for module in self.imports if not is_installed(module)]


def one_per_cpu(cpus: int) -> list[int]:
    return [cpus]


def only_one(cpus: int) -> list[int]:
    return [1]


def around_cpu_count(cpus: int) -> list[int]:
    return sorted({max(cpus * 3 // 4, 1), cpus, (cpus * 3 + 1) // 2, cpus * 2})


def build_turboloader(workload: Workload, workers: int) -> Iterable[Any]:
    transforms = turboloader.transforms
    transform = (
        workload.steps(transforms, [transforms.ToTensor()]) if any(workload.are_images) else None
    )
    return turboloader.Loader(
        workload.source(),
        workload.batch_size,
        workload.shuffle,
        num_workers=workers,
        transform=transform,
        cache_bytes=workload.cache_bytes,
        device=workload.device,
    )


def data_loader(dataset: Any, workload: Workload, workers: int) -> Iterable[Any]:
    from torch.utils.data import DataLoader

    return DataLoader(
        dataset,
        workload.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=workload.device is not None,
    )


def _decode_with_pillow(path: str) -> PIL.Image.Image:
    with open_file(path) as file:
        return PIL.Image.open(file).convert("RGB")


def build_torch(workload: Workload, workers: int) -> Iterable[Any]:
    from torchvision import transforms

    transform = workload.steps(transforms, [transforms.ToTensor()])
    return data_loader(
        FileDataset(workload.files(), _decode_with_pillow, transform), workload, workers
    )


class _DecodingAlone:
    """Only decodes JPEGs: the files are in memory already, and the images are not transformed."""

    def __init__(self, workload: Workload, workers: int) -> None:
        from torchvision import io

        self._decode = functools.partial(
            io.decode_jpeg, mode=io.ImageReadMode.RGB, device=workload.device
        )
        files = [io.read_file(path) for path, _ in workload.files()]
        self._batches = [
            files[n : n + workload.batch_size] for n in range(0, len(files), workload.batch_size)
        ]

    def __iter__(self) -> Iterator[Any]:
        return ((self._decode(files),) for files in self._batches)


NVJPEG = Contender("nvJPEG, decoding alone", _DecodingAlone, ("torch", "torchvision"), only_one)
TURBOLOADER = Contender("turboloader", build_turboloader, ("torch",), one_per_cpu)
TORCH = Contender("torch DataLoader", build_torch, ("torch", "torchvision"), around_cpu_count)


def _build_by_hand(workload: Workload, workers: int) -> Iterable[Any]:
    from turboloader._cli.bench import by_hand

    loader: Iterable[Any] = by_hand.data_loader(workload, workers)
    return loader


def _build_for_media(workload: Workload, workers: int) -> Iterable[Any]:
    from turboloader._cli.bench import media

    return data_loader(media.dataset(workload), workload, workers)


def _with_or_without_workers(cpus: int) -> list[int]:
    return [0, *around_cpu_count(cpus)]


def ours(workload: Workload) -> Contender:
    return replace(TURBOLOADER, imports=("torch", "cuda.core")) if workload.device else TURBOLOADER


def usual_peers(workload: Workload) -> list[Contender]:
    are_jpegs = all(path.lower().endswith((".jpg", ".jpeg")) for path in workload.paths)
    if workload.format == "images":
        return [TORCH, NVJPEG] if workload.device and are_jpegs else [TORCH]
    if packages := {"video": ("torchcodec",), "audio": ("soundfile", "torchaudio")}.get(
        workload.format
    ):
        name, imports = f"DataLoader with {packages[0]}", ("torch", "torchvision", *packages)
        return [Contender(name, _build_for_media, imports, around_cpu_count)]
    if (package := formats.named(workload.format).peer) is None:
        return []
    name, imports = f"DataLoader with {package}", ("torch", "torchvision", package)
    return [Contender(name, _build_by_hand, imports, _with_or_without_workers)]
