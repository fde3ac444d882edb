"""Draws the pictures of docs/guides/gallery.md with `Loader.preview`, from a generated scene."""

import tempfile
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import torch

from turboloader import ImageFiles, Loader
from turboloader import transforms as T

OUTPUT = Path(__file__).parent.parent / "docs/images/gallery"
SIDE = 224
COLUMNS = 4

PIPELINES = {
    "original": T.CenterCrop(SIDE),
    "random-resized-crop": T.RandomResizedCrop(SIDE) | T.RandomHorizontalFlip(),
    "random-crop": T.RandomCrop(SIDE, padding=48),
    "random-affine": T.RandomAffine(30, scale=(0.7, 1.1), shear=10, interpolation="bilinear"),
    "random-perspective": T.RandomPerspective(p=1),
    "color-jitter": T.ColorJitter(0.5, 0.5, 0.5, 0.2),
    "gaussian-blur": T.GaussianBlur(23, sigma=(0.5, 6)),
    "random-erasing": T.RandomErasing(p=1),
    "rand-augment": T.RandAugment(magnitude=15),
    "trivial-augment": T.TrivialAugmentWide(),
}


def draw_scene(sky: tuple[int, int, int], wall: str) -> tuple[PIL.Image.Image, PIL.Image.Image]:
    """Returns a picture of a house and a tree, and a mask in which they are classes 1 and 2."""
    side = 4 * SIDE  # Drawing large and then shrinking smooths the edges.
    gradient = np.linspace(sky, (250, 235, 215), side).astype(np.uint8)
    image = PIL.Image.fromarray(gradient[:, None].repeat(side, axis=1))
    mask = PIL.Image.new("L", image.size)
    shapes = [
        ("ellipse", (650, 70, 810, 230), "gold", 0),
        ("ellipse", (-400, 600, 1100, 1400), "#6aa84f", 0),
        ("rectangle", (140, 440, 480, 730), wall, 1),
        ("polygon", (95, 440, 310, 240, 525, 440), "#a63d2f", 1),
        ("rectangle", (190, 560, 280, 730), "#4a3426", 1),
        ("rectangle", (335, 510, 430, 605), "#2f5d8a", 1),
        ("rectangle", (680, 560, 725, 770), "#6b4a2b", 2),
        ("ellipse", (590, 350, 815, 600), "#27632a", 2),
    ]
    for shape, points, colour, label in shapes:
        getattr(PIL.ImageDraw.Draw(image), shape)(points, fill=colour)
        getattr(PIL.ImageDraw.Draw(mask), shape)(points, fill=label)
    return image.reduce(4), mask.resize((SIDE, SIDE), PIL.Image.Resampling.NEAREST)


def save_preview(name: str, loader: Loader) -> None:
    """Saves the preview's square grid as one row, which takes less of the page."""
    grid = loader.preview(count=COLUMNS)
    half = grid.height // 2
    row = PIL.Image.new("RGB", (2 * grid.width, half))
    row.paste(grid, (0, 0))
    row.paste(grid, (grid.width, -half))
    row.resize((row.width * 2 // 3, half * 2 // 3)).save(OUTPUT / f"{name}.webp", quality=80)


def main() -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        day, night, mask = (f"{folder}/{name}.png" for name in ("day", "night", "mask"))
        image, labels = draw_scene((70, 140, 220), "#f2e3c6")
        image.save(day)
        labels.save(mask)
        image, _ = draw_scene((40, 10, 70), "#d98cb3")
        image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT).save(night)

        days = ImageFiles([day] * COLUMNS)
        for name, pipeline in PIPELINES.items():
            save_preview(name, Loader(days, transform=pipeline))

        masked = ImageFiles([day] * COLUMNS, masks=[mask] * COLUMNS)
        geometry = T.RandomResizedCrop(SIDE, scale=(0.4, 1)) | T.RandomRotation(20)
        save_preview("masks", Loader(masked, transform=geometry))

        both = ImageFiles([day, night] * 2, labels=[0, 1] * 2)
        for name, step in [("mixup", T.MixUp), ("cutmix", T.CutMix)]:
            mix = step(alpha=8, num_classes=2)
            save_preview(name, Loader(both, COLUMNS, transform=T.ToTensor(), batch_transform=mix))


if __name__ == "__main__":
    main()
