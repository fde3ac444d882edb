"""Datasets as training scripts write them, for handwritten.py. None of them knows of turboloader.

Each function in `CASES` takes a folder of class folders of JPEGs, and returns a dataset. The files
that a dataset needs besides the photos go into the temporary folder.
"""

import collections
import csv
import io
import os
import pickle
import random
import struct
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from recipes import write_masks
from torch.utils.data import Dataset
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import CIFAR10, MNIST, ImageFolder
from torchvision.transforms import v2

from turboloader._cli.bench.workload import MEAN, STD

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing Albumentations would use the network.
SMALL_IMAGES = 10_000


def normalised(*steps: Any) -> v1.Compose:
    return v1.Compose([*steps, v1.ToTensor(), v1.Normalize(MEAN, STD)])


def crop_and_flip() -> v1.Compose:
    return normalised(v1.RandomResizedCrop(224), v1.RandomHorizontalFlip())


class Photos(Dataset[Any]):
    """Reads a CSV of paths and labels, and makes each sample with `load(path, label)`."""

    def __init__(self, folder: str, load: Callable[[str, int], Any]) -> None:
        import pandas

        text = io.StringIO()
        csv.writer(text).writerows([("path", "label"), *ImageFolder(folder).samples])
        self.table = pandas.read_csv(io.StringIO(text.getvalue()))
        self.load = load

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Any:
        row = self.table.iloc[index]
        return self.load(row["path"], int(row["label"]))


def csv_of_paths(folder: str) -> Any:
    transform = crop_and_flip()
    return Photos(folder, lambda path, label: (transform(Image.open(path).convert("RGB")), label))


def evaluation(folder: str) -> Any:
    transform = normalised(v1.Resize(256), v1.CenterCrop(224))

    def load(path: str, label: int) -> Any:
        with open(path, "rb") as file:
            photo = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
        return {"image": transform(photo), "label": label}

    return Photos(folder, load)


def zip_archive(folder: str) -> Any:
    name, transform = Path(tempfile.mkdtemp(), "photos.zip"), crop_and_flip()
    with zipfile.ZipFile(name, "w") as archive:
        members = {path: os.path.relpath(path, folder) for path, _ in ImageFolder(folder).samples}
        for path, member in members.items():
            archive.write(path, member)
    archives = collections.defaultdict(lambda: zipfile.ZipFile(name))  # Each process has its own.

    def load(path: str, label: int) -> Any:
        content = archives[os.getpid()].read(members[path])
        return transform(Image.open(io.BytesIO(content)).convert("RGB")), label

    return Photos(folder, load)


class TrainingPreset:
    """Keeps its steps to itself, as the presets of torchvision's reference scripts do."""

    def __init__(self) -> None:
        augment = normalised(v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), v1.RandAugment())
        self.steps = v1.Compose([augment, v1.RandomErasing(0.25)])

    def __call__(self, photo: Image.Image) -> Any:
        return self.steps(photo)


def preset_class(folder: str) -> Any:
    return ImageFolder(folder, TrainingPreset())


def timm_training(folder: str) -> Any:
    import timm.data

    transform = timm.data.create_transform(
        224, is_training=True, auto_augment="rand-m7-mstd0.5", interpolation="random", re_prob=0.2
    )
    return timm.data.ImageDataset(folder, transform=transform)


def multi_crop(folder: str) -> Any:
    """Makes two large and six small views of each photo, for self-supervised training."""

    def blur(view: Image.Image) -> Image.Image:
        return view.filter(ImageFilter.GaussianBlur(radius=0.1 + 1.9 * random.random()))

    def view(size: int, scale: tuple[float, float]) -> v1.Compose:
        return normalised(
            v1.RandomResizedCrop(size, scale, interpolation=v1.InterpolationMode.BICUBIC),
            v1.RandomHorizontalFlip(),
            v1.RandomApply([v1.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v1.RandomGrayscale(p=0.2),
            v1.RandomApply([blur], p=0.5),
        )

    views = 2 * [view(224, (0.14, 1.0))] + 6 * [view(96, (0.05, 0.14))]
    return ImageFolder(folder, lambda photo: [each(photo) for each in views])


def hugging_face(folder: str) -> Any:
    import datasets

    paths, labels = zip(*ImageFolder(folder).samples, strict=True)
    features = datasets.Features(image=datasets.Image(), label=datasets.Value("int64"))
    columns = {"image": [Path(path).read_bytes() for path in paths], "label": labels}
    transform = crop_and_flip()

    def preprocess(examples: dict[str, Any]) -> dict[str, Any]:
        pixel_values = [transform(photo.convert("RGB")) for photo in examples["image"]]
        return {"pixel_values": pixel_values, "labels": examples["label"]}

    return datasets.Dataset.from_dict(columns, features).with_transform(preprocess)


def detection(folder: str) -> Any:
    geometry = [v2.RandomHorizontalFlip(), v2.RandomShortestSize([320, 352, 384, 416], 640)]
    transform = v2.Compose([*geometry, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])

    def load(path: str, label: int) -> Any:
        photo = Image.open(path).convert("RGB")
        width, height = photo.size
        corners = [[0, 0, width / 2, height / 2], [width / 4, height / 3, width, height]]
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width))
        return transform(photo, {"boxes": boxes, "labels": torch.tensor([label, label])})

    return Photos(folder, load)


def segmentation(folder: str) -> Any:
    paths = [path for path, _ in ImageFolder(folder).samples]
    masks = dict(zip(paths, write_masks(paths, Path(tempfile.mkdtemp())), strict=True))
    to_tensor, size = normalised(), 320

    def load(path: str, label: int) -> Any:
        photo, mask = Image.open(path).convert("RGB"), Image.open(masks[path])
        zoom = random.uniform(1, 2) * size / min(photo.size)
        width, height = (round(side * zoom) for side in photo.size)
        left, top = random.randint(0, width - size), random.randint(0, height - size)
        box = (left, top, left + size, top + size)
        photo = photo.resize((width, height), Image.BILINEAR).crop(box)
        mask = mask.resize((width, height), Image.NEAREST).crop(box)
        if random.getrandbits(1):
            photo, mask = ImageOps.mirror(photo), ImageOps.mirror(mask)
        return to_tensor(photo), torch.from_numpy(np.array(mask)).long()

    return Photos(folder, load)


def numpy_by_hand(folder: str) -> Any:
    """Takes the central square and scales it to [-1, 1], as diffusion models do."""

    def load(path: str, label: int) -> Any:
        square = ImageOps.fit(Image.open(path).convert("RGB"), (256, 256), Image.LANCZOS)
        return np.array(square, np.float32).transpose(2, 0, 1) * (2 / 255) - 1, label

    return Photos(folder, load)


def with_albumentations(folder: str, read: Callable[[str], Any]) -> Any:
    import albumentations
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(0)
    steps = [
        albumentations.RandomResizedCrop(size=(224, 224)),
        albumentations.HorizontalFlip(),
        albumentations.HueSaturationValue(),
        albumentations.Normalize(),
        ToTensorV2(),
    ]
    transform = albumentations.Compose(steps)
    return Photos(folder, lambda path, label: (transform(image=read(path))["image"], label))


def pillow_albumentations(folder: str) -> Any:
    return with_albumentations(folder, lambda path: np.array(Image.open(path).convert("RGB")))


def opencv_albumentations(folder: str) -> Any:
    import cv2

    return with_albumentations(folder, lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB))


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (SMALL_IMAGES, *shape), np.uint8)


def cifar10(folder: str) -> Any:
    """Fills the files of CIFAR-10 with noise, which costs as much as the real pixels do."""
    root = Path(tempfile.mkdtemp())
    (files := root / CIFAR10.base_folder).mkdir()
    parts = np.split(noise(3 * 32 * 32), len(CIFAR10.train_list))
    for (name, _), part in zip(CIFAR10.train_list, parts, strict=True):
        labels = (part[:, 0] % 10).tolist()
        (files / name).write_bytes(pickle.dumps({"data": part, "labels": labels}))
    classes = {CIFAR10.meta["key"]: list("0123456789")}
    (files / CIFAR10.meta["filename"]).write_bytes(pickle.dumps(classes))
    with mock.patch("torchvision.datasets.cifar.check_integrity"):
        return CIFAR10(root, transform=normalised(v1.RandomCrop(32, 4), v1.RandomHorizontalFlip()))


def mnist(folder: str) -> Any:
    root = Path(tempfile.mkdtemp())
    (files := root / "MNIST" / "raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        for kind, array in (("images", noise(28, 28)), ("labels", noise() % 10)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (files / f"{split}-{kind}-idx{array.ndim}-ubyte").write_bytes(header + array.tobytes())
    return MNIST(root, transform=v1.Compose([v1.ToTensor(), v1.Normalize([0.1307], [0.3081])]))


CASES = {
    make.__name__: make
    for make in (
        csv_of_paths,
        evaluation,
        zip_archive,
        preset_class,
        timm_training,
        multi_crop,
        hugging_face,
        detection,
        segmentation,
        numpy_by_hand,
        pillow_albumentations,
        opencv_albumentations,
        cifar10,
        mnist,
    )
}
COLLATE = {**dict.fromkeys(CASES), "detection": list}
