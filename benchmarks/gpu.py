"""What `turboloader bench --device cuda` does not measure: training, kernels and memory.

python benchmarks/gpu.py PHOTOS [training] [convert] [kernels] [memory]
"""

import argparse
import collections
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torchvision

from turboloader import Arrays, Image, Loader
from turboloader import transforms as T
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._gpu.gpu import gpu_of

BATCH = 256
CROP = T.RandomResizedCrop(224) | T.RandomHorizontalFlip()
FINISH = T.ToTensor() | T.Normalize(MEAN, STD)


def loader_of(photos: str, transform: Any = CROP | FINISH, **more: Any) -> Loader:
    return Loader(photos, BATCH, True, drop_last=True, transform=transform, device="cuda", **more)


def endless(loader: Loader) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))


def rate(batches: Iterable[Any], count: int, step: Callable[[Any], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for batch in itertools.islice(batches, count):
        step(batch)
    torch.cuda.synchronize()
    return count * BATCH / (time.perf_counter() - start)


def trainer(name: str) -> Callable[[Any], torch.Tensor]:
    model = torchvision.models.get_model(name).cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, fused=True)

    def step(batch: Any) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return step


def training(photos: str) -> None:
    """Against the same loop on a batch that is on the GPU already, in alternating rounds."""
    torch.backends.cudnn.benchmark = True
    transform = CROP | T.ToTensor("bfloat16", channels_last=True) | T.Normalize(MEAN, STD)
    fed = endless(loader_of(photos, transform))
    resident = itertools.repeat(next(fed))
    for name, steps in (("resnet50", 30), ("resnet18", 80)):
        step = trainer(name)
        rate(fed, 5, step)
        for loop, each in (("", step), (", with loss.item()", lambda x, step=step: step(x).item())):
            rounds = [[rate(x, steps, each) for x in (resident, fed)] for _ in range(3)]
            alone, ours = np.median(rounds, axis=0)
            print(f"{name}{loop}: {ours:,.0f} of {alone:,.0f} images/s, {ours / alone:.1%}")


def gpu_times(run: Callable[[], object]) -> dict[str, list[float]]:
    """In microseconds, by the name of the kernel or copy."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    times = collections.defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name].append(event.device_time)
    return times


def convert(photos: str) -> None:
    """Bytes read and written over time, beside a device copy that moves as many.

    Each launch and each copy has its own output, and starts with other data in the L2 cache.
    """
    gpu = gpu_of(torch.device("cuda"))
    launch, other = gpu.launch, torch.zeros(2**28, dtype=torch.uint8, device="cuda")
    gpu.launch = lambda *arguments: (other.max(), launch(*arguments))
    pixels = np.random.default_rng(0).integers(256, size=(BATCH, 224, 224, 3), dtype=np.uint8)
    source = Arrays(x=pixels).subset(np.arange(12 * BATCH) % BATCH)
    # A step that makes an image makes it in the layout of the result.
    layouts = {
        "H,W,C to C,H,W": ([], False),
        "H,W,C": ([], True),
        "C,H,W": ([T.Grayscale(3)], False),
    }
    for dtype, layout in itertools.product(("float32", "bfloat16"), layouts):
        before, channels_last = layouts[layout]
        steps = T.Compose([*before, T.ToTensor(dtype, channels_last), T.Normalize(MEAN, STD)])
        loader = Loader(source, BATCH, fields=Image("x"), transform=steps, device="cuda")
        moved = pixels.size + max(batch.nbytes for batch in loader)
        times = gpu_times(lambda loader=loader: list(loader))["convert_levels"]
        ours = statistics.fmean(times[-6:])  # A pass's first batches may come in two waves.
        buffers = torch.randint(256, (13, moved // 2), dtype=torch.uint8, device="cuda")
        copies = gpu_times(
            lambda x=buffers: [(other.max(), x[n].copy_(x[n - 6])) for n in range(13)]
        )
        [copy] = (statistics.fmean(each) for name, each in copies.items() if "DtoD" in name)
        print(f"{dtype}, {layout}: {moved / ours / 1e6:.2f} TB/s, {copy / ours:.0%} of a copy")
    del gpu.launch


def kernels(photos: str) -> None:
    """The GPU's time for a batch, and the rate, of some recipes."""
    view = CROP | T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8) | T.RandomGrayscale(0.2)
    for name, transform, mix in (
        ("training", CROP | FINISH, None),
        ("evaluation", T.Resize(256) | T.CenterCrop(224) | FINISH, None),
        ("RandAugment", CROP | T.RandAugment() | FINISH | T.RandomErasing(0.25), None),
        (
            "TrivialAugment, MixUp",
            CROP | T.TrivialAugmentWide() | FINISH,
            T.MixUp(num_classes=1000),
        ),
        ("two views", T.Views(*[view | T.RandomApply([T.GaussianBlur(23)]) | FINISH] * 2), None),
    ):
        loader = loader_of(photos, transform, batch_transform=mix)
        rates = [rate(loader, len(loader), id) for _ in range(4)]
        times = gpu_times(lambda loader=loader: rate(loader, 20, id))
        each = {kernel[:20]: round(sum(spent) / 20) for kernel, spent in times.items()}
        print(f"{name}: {statistics.median(rates[1:]):,.0f} images/s; microseconds a batch: {each}")


def memory(photos: str) -> None:
    """All that the GPU has less of after three epochs, and how much of that is batches."""
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info()
    loader = loader_of(photos)
    rate(endless(loader), 3 * len(loader), id)
    used = free - torch.cuda.mem_get_info()[0]
    batch = BATCH * 3 * 224 * 224 * 4
    sizes = (segment["total_size"] for segment in torch.cuda.memory_snapshot())
    batches = [size for size in sizes if batch <= size < batch + 2**21]
    print(
        f"{len(batches)} batches of {batch / 1e6:.0f} MB, and {(used - sum(batches)) / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    measures = {each.__name__: each for each in (memory, kernels, convert, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(measures))
    arguments = parser.parse_args()
    for measure in arguments.measures or measures:
        measures[measure](arguments.photos)
