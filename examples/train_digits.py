"""Trains one small network from each of write_digits.py's formats, and on torch's DataLoader."""

import argparse
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import nn

from turboloader import Image, Loader, transforms

SUFFIXES = {"folder": "", "HDF5": ".h5", "Zarr": ".zarr", "TFRecord": ".tfrecord"}
BATCH_SIZE = 32

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


def recipe(T: Any, is_training: bool) -> Any:
    """`T` is our module of transforms, or torchvision's."""
    jitter = T.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), interpolation=T.InterpolationMode.BILINEAR)
    augment = [jitter] if is_training else []
    return T.Compose([T.Resize(16), *augment, T.ToTensor(), T.Normalize([0.3], [0.3])])


def load(folder: Path, name: str, is_training: bool) -> Batches:
    path = folder / ("train" if is_training else "test")
    if name == "DataLoader":
        steps = torchvision.transforms
        grey = steps.Compose([steps.Grayscale(), recipe(steps, is_training)])
        dataset = torchvision.datasets.ImageFolder(path, grey)
        return torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=is_training)
    return Loader(
        f"{path}{SUFFIXES[name]}",
        BATCH_SIZE,
        shuffle=is_training,
        fields=[Image("image", mode="L"), "label"],
        transform=recipe(transforms, is_training),
    )


def accuracy(folder: Path, name: str, seed: int, epochs: int) -> float:
    torch.manual_seed(seed)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    train, test = load(folder, name, True), load(folder, name, False)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for images, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
    with torch.no_grad():
        right = torch.cat([model(images).argmax(1) == labels for images, labels in test])
    return 100 * right.float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=15)
    args = parser.parse_args()
    torch.set_num_threads(1)  # The network is too small for more.
    for name in [*SUFFIXES, "DataLoader"]:
        found = [accuracy(args.folder, name, seed, args.epochs) for seed in range(args.seeds)]
        each = " ".join(f"{x:.1f}" for x in found)
        print(f"{name:11} {statistics.mean(found):.2f}% right; by seed: {each}", flush=True)


if __name__ == "__main__":
    main()
