"""The loaders that are compared."""

import functools
import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import PIL.Image

import turboloader
from turboloader._cli.bench.job import Job
from turboloader._sources import formats


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package.
        return False


@dataclass(frozen=True)
class Contender:
    name: str
    # From a job and a worker count to a loader. It is pickled, so it must be importable.
    build: Callable[[Job, int], Iterable[Any]]
    # Loaded before the clock starts and before the memory baseline is taken.
    imports: tuple[str, ...]
    # Tried in turn, to find the best.
    worker_counts: Callable[[int], Sequence[int]]

    def missing(self) -> list[str]:
        """The packages that it needs and that are not installed."""
        return [module for module in self.imports if not is_installed(module)]


def one_per_cpu(cpus: int) -> list[int]:
    return [cpus]


def only_one(cpus: int) -> list[int]:
    return [1]


def around_cpu_count(cpus: int) -> list[int]:
    return sorted({max(cpus * 3 // 4, 1), cpus, (cpus * 3 + 1) // 2, cpus * 2})


def build_turboloader(job: Job, workers: int) -> Iterable[Any]:
    transforms = turboloader.transforms
    transform = job.steps(transforms, [transforms.ToTensor()]) if any(job.are_images) else None
    return turboloader.Loader(
        job.source(),
        job.batch_size,
        job.shuffle,
        num_workers=workers,
        transform=transform,
        cache_bytes=job.cache_bytes,
        device=job.device,
    )


@dataclass
class FileDataset:
    """What torchvision's ImageFolder does for a sample, over a list that may have no classes."""

    files: list[tuple[str, int]]
    decode: Callable[[str], Any]
    transform: Callable[[Any], Any]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.files[index]
        return self.transform(self.decode(path)), label


def data_loader(dataset: Any, job: Job, workers: int) -> Iterable[Any]:
    from torch.utils.data import DataLoader

    return DataLoader(
        dataset,
        job.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=job.device is not None,
    )


def _decode_with_pillow(path: str) -> PIL.Image.Image:
    with open(path, "rb") as file:
        return PIL.Image.open(file).convert("RGB")


def build_torch(job: Job, workers: int) -> Iterable[Any]:
    from torchvision import transforms

    transform = job.steps(transforms, [transforms.ToTensor()])
    return data_loader(FileDataset(job.files(), _decode_with_pillow, transform), job, workers)


class _DecodingAlone:
    """The files are in memory already, and the images are left as they come."""

    def __init__(self, job: Job, workers: int) -> None:
        from torchvision import io

        self._decode = functools.partial(
            io.decode_jpeg, mode=io.ImageReadMode.RGB, device=job.device
        )
        files = [io.read_file(path) for path, _ in job.files()]
        self._batches = [
            files[n : n + job.batch_size] for n in range(0, len(files), job.batch_size)
        ]

    def __iter__(self) -> Iterator[Any]:
        return ((self._decode(files),) for files in self._batches)


NVJPEG = Contender("nvJPEG, decoding alone", _DecodingAlone, ("torch", "torchvision"), only_one)
TURBOLOADER = Contender("turboloader", build_turboloader, ("torch",), one_per_cpu)
TORCH = Contender("torch DataLoader", build_torch, ("torch", "torchvision"), around_cpu_count)


def _build_by_hand(job: Job, workers: int) -> Iterable[Any]:
    from turboloader._cli.bench import by_hand

    loader: Iterable[Any] = by_hand.data_loader(job, workers)
    return loader


def _with_or_without_workers(cpus: int) -> list[int]:
    return [0, *around_cpu_count(cpus)]


def ours(job: Job) -> Contender:
    return replace(TURBOLOADER, imports=("torch", "cuda.core")) if job.device else TURBOLOADER


def usual_peers(job: Job) -> list[Contender]:
    are_jpegs = all(path.lower().endswith((".jpg", ".jpeg")) for path in job.paths)
    if job.format == "images":
        return [TORCH, NVJPEG] if job.device and are_jpegs else [TORCH]
    if (package := formats.named(job.format).peer) is None:
        return []
    name, imports = f"DataLoader with {package}", ("torch", "torchvision", package)
    return [Contender(name, _build_by_hand, imports, _with_or_without_workers)]
