"""Writes pickles of transforms, and their results, for `test_released_transforms.py`.

Run it with a released version installed, from outside the repository.
"""

import pickle
from pathlib import Path

import numpy as np
import torch
from torchvision import tv_tensors

from turboloader import transforms as T

FOLDER = Path(__file__).with_suffix("")
SEEDS = range(4)


def pipelines():
    fill = {"image": (10, 20, 30), "mask": 300}
    return {
        "fills": T.Pad(2, fill=fill)
        | T.RandomRotation(30, T.InterpolationMode.BILINEAR, fill=fill)
        | T.RandomCrop(8, padding=3, fill=7),
        "policies": T.RandAugment(fill=128)
        | T.TrivialAugmentWide()
        | T.AutoAugment(T.AutoAugmentPolicy.CIFAR10),
        "views": T.RandomApply([T.ColorJitter(0.4, hue=0.1), np.invert], p=0.8)
        | T.Views(T.RandomResizedCrop(6), T.Resize(5) | T.GaussianBlur(3) | T.RandomInvert())
        | T.ToTensor(channels_last=True)
        | T.Normalize((0.4, 0.5, 0.6), 0.2),
        "mixing": T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(alpha=2, num_classes=3)]),
    }


def results(name, transform):
    """Returns every value that a transform makes from fixed inputs, in one flat array."""
    image = (np.arange(10 * 12 * 3) * 37 % 256).astype(np.uint8).reshape(10, 12, 3)
    inputs = [image, tv_tensors.Mask(torch.from_numpy(image[..., 0] % 5))]
    if name == "mixing":
        inputs = [(image.reshape(3, 1, 10, 12).astype(np.float32), np.arange(3))]
    made = [transform(given, seed) for given in inputs for seed in SEEDS]
    arrays = [x for each in made for x in (each if isinstance(each, tuple) else [each])]
    return np.concatenate([np.asarray(x, np.float32).ravel() for x in arrays])


if __name__ == "__main__":
    for name, transform in pipelines().items():
        np.savez_compressed(FOLDER / f"{name}.npz", results(name, transform))
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(transform))
