"""What the examples share: their arguments, recipes and a small model."""

import argparse

from torch import nn

from turboloader import transforms as T

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAIN = T.RandomResizedCrop(64) | T.RandomHorizontalFlip() | T.ToTensor() | T.Normalize(MEAN, STD)
EVAL = T.Resize(72) | T.CenterCrop(64) | T.ToTensor() | T.Normalize(MEAN, STD)


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("train", help="a folder of class folders")
    parser.add_argument("validation", help="likewise")
    parser.add_argument("checkpoints", help="a folder; a run goes on from what it finds there")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="for each rank")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    return parser.parse_args()


def small_model(classes: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 5, stride=4),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(64, classes),
    )
