"""Whole training recipes, beside torch's DataLoader with torchvision at its best settings."""

import argparse
import itertools
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
import torchvision
from torch.utils.data import DataLoader, Dataset, default_collate
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from turboloader import ImageFiles, ImageFolder, Loader
from turboloader import transforms as T
from turboloader._cli.bench.workload import MEAN, STD
from turboloader._util.cpus import usable_cpus

BATCH = 64


def crop_and_flip(t: Any) -> list[Any]:
    return [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]


def normalise(t: Any) -> list[Any]:
    to_floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)] if t is v2 else [t.ToTensor()]
    return [*to_floats, t.Normalize(MEAN, STD, inplace=True)]


def trivial_augment(t: Any) -> Any:
    erasing = t.RandomErasing(0.1, inplace=True)
    return t.Compose([*crop_and_flip(t), t.TrivialAugmentWide(), *normalise(t), erasing])


def rand_augment(t: Any) -> Any:
    return t.Compose([*crop_and_flip(t), t.RandAugment(), *normalise(t)])


def two_views(t: Any) -> Any:
    colour = [t.ColorJitter(0.4, 0.4, 0.4, 0.1), t.RandomGrayscale(0.2), t.GaussianBlur(9)]
    to_tensor = {T: [], v1: [v1.PILToTensor()], v2: [v2.ToImage()]}[t]
    view = t.Compose([*crop_and_flip(t), *colour, *to_tensor])
    return T.Views(view, view) if t is T else lambda image: (view(image), view(image))


def segmentation(t: Any) -> Any:
    fill = {tv_tensors.Mask: 255, "others": 0}
    crop = t.RandomCrop(320, pad_if_needed=True, fill=fill)
    return t.Compose([t.RandomResize(256, 640), crop, t.RandomHorizontalFlip(), *normalise(t)])


def mix(t: Any) -> Any:
    return t.RandomChoice([t.MixUp(alpha=0.2, num_classes=1000), t.CutMix(num_classes=1000)])


RECIPES = {
    "trivial-augment": trivial_augment,
    "rand-augment": rand_augment,
    "two-views": two_views,
    "segmentation": segmentation,
}


class Files(Dataset[Any]):
    def __init__(
        self, paths: list[str], masks: list[str] | None, transform: Any, as_tensors: bool
    ) -> None:
        self._paths, self._masks = paths, masks
        self._transform, self._as_tensors = transform, as_tensors

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Any:
        path = self._paths[index]
        image = (
            tv_tensors.Image(torchvision.io.decode_image(path, "RGB"))
            if self._as_tensors
            else PIL.Image.open(path).convert("RGB")
        )
        if self._masks is None:
            return self._transform(image), index % 1000
        return self._transform(image, tv_tensors.Mask(PIL.Image.open(self._masks[index])))


def write_masks(paths: list[str], folder: Path) -> list[str]:
    """Palette PNGs with regions of a few classes, which follow the photos' own shapes."""
    masks = [str(folder / f"{number}.png") for number in range(len(paths))]
    for path, mask in zip(paths, masks, strict=True):
        image = PIL.Image.open(path).convert("L")
        smooth = image.resize((8, 8), PIL.Image.BOX).resize(image.size, PIL.Image.BICUBIC)
        PIL.Image.fromarray(np.asarray(smooth) // 48).convert("P").save(mask)
    return masks


def peers(
    name: str, paths: list[str], masks: list[str] | None
) -> Iterator[tuple[str, Callable[[int], Any]]]:
    """Each makes a loader with so many workers. v1 cannot transform a mask along with its image."""
    mixing = mix(v2)
    collate = (
        (lambda samples: mixing(*default_collate(samples))) if name == "trivial-augment" else None
    )
    for title, t, as_tensors in (
        ("v1", v1, False),
        ("v2 on Pillow", v2, False),
        ("v2 on tensors", v2, True),
    ):
        if t is v2 or masks is None:
            dataset = Files(paths, masks, RECIPES[name](t), as_tensors)
            yield (
                title,
                lambda workers, dataset=dataset: DataLoader(
                    dataset,
                    BATCH,
                    True,
                    num_workers=workers,
                    collate_fn=collate,
                    persistent_workers=True,
                ),
            )


def rate(loader: Any) -> float:
    start = time.perf_counter()
    return sum(len(batch[1]) for batch in loader) / (time.perf_counter() - start)


def race(name: str, paths: list[str], masks: list[str] | None, rounds: int) -> None:
    source = ImageFiles(paths, None if masks else np.arange(len(paths)) % 1000, masks)
    mixing = mix(T) if name == "trivial-augment" else None
    ours = Loader(source, BATCH, True, transform=RECIPES[name](T), batch_transform=mixing)
    first_epoch = rate(ours)

    few = slice(None, None, max(len(paths) // (12 * BATCH), 1))
    trials = {}
    counts = (usable_cpus(), usable_cpus() + 1)
    for (title, make), workers in itertools.product(
        list(peers(name, paths[few], masks and masks[few])), counts
    ):
        rate(trial := make(workers))
        trials[title, workers] = rate(trial)
    title, workers = max(trials, key=trials.__getitem__)
    theirs = dict(peers(name, paths, masks))[title](workers)
    rate(theirs)

    pairs = [(rate(ours), rate(theirs)) for _ in range(rounds)]
    own, other = (statistics.median(each) for each in zip(*pairs, strict=True))
    lead = statistics.median(a / b for a, b in pairs)
    print(
        f"| {name} | {first_epoch:,.0f} | {own:,.0f} | {other:,.0f} | "
        f"{title}, {workers} workers | {lead:.1f}x |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of class folders")
    parser.add_argument("--only", choices=RECIPES, nargs="+", default=list(RECIPES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create")
    paths = list(ImageFolder(arguments.photos, fields="path"))
    for path in paths:  # Warms the page cache.
        Path(path).read_bytes()

    print("| Recipe | First epoch, samples/s | Later epochs | Best peer | Which | Lead |")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            masks = write_masks(paths, Path(folder)) if name == "segmentation" else None
            race(name, paths, masks, arguments.rounds)


if __name__ == "__main__":
    main()
