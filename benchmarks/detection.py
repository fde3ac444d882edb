"""Detection recipes on photos with generated objects, beside torch's DataLoader at its best."""

import argparse
import itertools
import json
import statistics
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import torch
import torchvision
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision.transforms import v2

from turboloader import COCO, ImageFolder, Loader
from turboloader import transforms as T
from turboloader._util.cpus import usable_cpus

BATCH = 32
SIDE = 640


def generate_objects(rng: np.random.Generator, width: int, height: int) -> list[dict[str, Any]]:
    """As in COCO, an image has about 7 objects, most are small, and a polygon has 26 vertices."""
    objects = []
    for _ in range(1 + rng.poisson(6.3)):
        sides = np.array([width, height]) * np.exp(rng.uniform(-3, -0.1) + rng.uniform(-0.5, 0, 2))
        middle = rng.uniform(sides / 2, (width, height) - sides / 2)
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(8, 45)))
        reach = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(
            0.8, 1, (len(angles), 1)
        )
        polygon = (middle + reach * sides / 2).round(2)
        box = [*polygon.min(0), *np.ptp(polygon, axis=0).round(2)]
        objects.append(
            {"segmentation": [polygon.ravel().tolist()], "area": box[2] * box[3] * 0.7}
            | {"iscrowd": 0, "bbox": box, "category_id": int(rng.integers(1, 81))}
        )
    return objects


def write_annotations(path: Path, files: list[tuple[str, int, int]]) -> None:
    rng, images, annotations = np.random.default_rng(0), [], []
    for number, (name, width, height) in enumerate(files):
        images.append({"file_name": name, "height": height, "width": width, "id": number})
        for each in generate_objects(rng, width, height):
            annotations.append(each | {"image_id": number, "id": len(annotations)})
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def ssd(t: Any) -> list[Any]:
    first = [t.RandomPhotometricDistort(), t.RandomZoomOut(fill=114), t.RandomIoUCrop()]
    return [*first, t.RandomHorizontalFlip(), t.Resize((300, 300)), t.SanitizeBoundingBoxes()]


def jitter(t: Any) -> list[Any]:
    first = [t.ScaleJitter((SIDE, SIDE)), t.RandomCrop(SIDE, pad_if_needed=True)]
    return [*first, t.RandomHorizontalFlip(), t.SanitizeBoundingBoxes()]


def mosaic(t: Any) -> list[Any]:
    warp = t.RandomAffine(10, (0.1, 0.1), (0.5, 1.5), 2, "bilinear", fill=114)
    colour = t.ColorJitter(brightness=0.4, saturation=0.7, hue=0.015)
    return [t.Mosaic(SIDE), warp, colour, t.SanitizeBoundingBoxes()]


RECIPES = {"ssd": ssd, "jitter": jitter, "mosaic": mosaic}


def as_lists(samples: list[Any]) -> Any:
    images, targets = zip(*samples, strict=True)
    return torch.stack(images), targets


def with_torchvision(name: str, root: str, annotations: Path, as_tensors: bool) -> Any:
    steps = RECIPES[name](v2)
    steps = [v2.ToImage(), *steps] if as_tensors else [*steps, v2.ToImage()]
    transform = v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.ToPureTensor()])
    dataset = torchvision.datasets.CocoDetection(root, str(annotations), transforms=transform)
    keys = ["boxes", "labels", *["masks"] * (name == "jitter")]
    return torchvision.datasets.wrap_dataset_for_transforms_v2(dataset, keys)


class MosaicInOpenCV(Dataset[Any]):
    """Does what `mosaic` does, as YOLO's trainers would. It leaves the images as uint8."""

    def __init__(self, source: COCO) -> None:
        self._samples = list(source)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Any:
        cv2.setNumThreads(0)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        image, boxes, labels = self._join([index, *rng.integers(len(self), size=3)], rng)

        warp = cv2.getRotationMatrix2D((SIDE / 2,) * 2, rng.uniform(-10, 10), rng.uniform(0.5, 1.5))
        warp[0] += np.tan(np.radians(rng.uniform(-2, 2))) * (warp[1] - (0, 0, SIDE / 2))
        warp[:, 2] += rng.uniform(-0.1, 0.1, 2) * SIDE
        image = cv2.warpAffine(image, warp, (SIDE, SIDE), borderValue=(114,) * 3)
        corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] @ warp[:, :2].T + warp[:, 2]
        boxes = np.hstack([corners.min(1), corners.max(1)]).clip(0, SIDE).astype(np.float32)
        kept = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)

        hue, saturation, value = rng.uniform(-1, 1, 3) * (0.015, 0.7, 0.4)
        levels = np.arange(256)
        scaled = ((levels * (1 + gain)).clip(0, 255) for gain in (saturation, value))
        table = np.dstack([(levels + 180 * hue) % 180, *scaled]).astype(np.uint8)
        image = cv2.cvtColor(
            cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table), cv2.COLOR_HSV2RGB
        )
        target = {"boxes": torch.from_numpy(boxes[kept]), "labels": torch.from_numpy(labels[kept])}
        return torch.from_numpy(image).permute(2, 0, 1), target

    def _join(self, indices: list[int], rng: np.random.Generator) -> Any:
        canvas, all_boxes, all_labels = np.full((SIDE, SIDE, 3), 114, np.uint8), [], []
        middle = rng.integers(SIDE // 4, 3 * SIDE // 4, 2)
        for index, is_before in zip(indices, itertools.product([1, 0], repeat=2), strict=True):
            path, boxes, labels = self._samples[index]
            image = cv2.imread(path)
            factor = SIDE / max(image.shape[:2])
            image = cv2.resize(image, None, fx=factor, fy=factor)
            size = np.array(image.shape[1::-1])
            origin = middle - size * is_before
            (left, top), (right, bottom) = origin.clip(0), (origin + size).clip(0, SIDE)
            x, y = origin
            canvas[top:bottom, left:right] = image[top - y : bottom - y, left - x : right - x]
            all_boxes.append((boxes * factor + np.tile(origin, 2)).clip(0, SIDE))
            all_labels.append(labels)
        return canvas, np.vstack(all_boxes), np.concatenate(all_labels)


def rate(loader: Any) -> float:
    start = time.perf_counter()
    return sum(len(targets) for _, targets in loader) / (time.perf_counter() - start)


def peers(name: str, root: str, annotations: Path) -> dict[str, Any]:
    if name == "mosaic":
        return {
            "OpenCV": MosaicInOpenCV(COCO(root, annotations, fields=["path", "boxes", "labels"]))
        }
    return {
        "v2 on Pillow": with_torchvision(name, root, annotations, as_tensors=False),
        "v2 on tensors": with_torchvision(name, root, annotations, as_tensors=True),
    }


def own_loader(name: str, root: str, annotations: Path, device: str | None = None) -> Loader:
    keys = ["boxes", "labels", *["masks"] * (name == "jitter")]
    source = COCO(root, annotations, fields=["image", {key: key for key in keys}])
    steps = RECIPES[name](T) + ([] if name == "mosaic" else [T.ToTensor()])
    return Loader(source, BATCH, True, transform=T.Compose(steps), device=device)


def race(name: str, root: str, annotations: Path, rounds: int) -> None:
    ours = own_loader(name, root, annotations)
    first_epoch = rate(ours)

    def data_loader(dataset: Any, workers: int) -> Any:
        options = {"num_workers": workers, "collate_fn": as_lists, "persistent_workers": True}
        rate(loader := DataLoader(dataset, BATCH, True, **options))
        return loader

    datasets, trials = peers(name, root, annotations), {}
    for title, workers in itertools.product(datasets, (usable_cpus(), usable_cpus() + 1)):
        few = range(0, len(ours.dataset), max(len(ours.dataset) // (12 * BATCH), 1))
        trials[title, workers] = rate(data_loader(Subset(datasets[title], few), workers))
    title, workers = max(trials, key=trials.__getitem__)
    theirs = data_loader(datasets[title], workers)

    pairs = [(rate(ours), rate(theirs)) for _ in range(rounds)]
    own, other = (statistics.median(each) for each in zip(*pairs, strict=True))
    lead = statistics.median(a / b for a, b in pairs)
    print(
        f"| {name} | {first_epoch:,.0f} | {own:,.0f} | {other:,.0f} | "
        f"{title}, {workers} workers | {lead:.1f}x |",
        flush=True,
    )


def annotate(photos: str, path: Path) -> None:
    files = ImageFolder(photos, fields="path")
    write_annotations(
        path, [(str(Path(x).relative_to(photos)), *PIL.Image.open(x).size) for x in files]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="a folder of class folders")
    parser.add_argument("--only", choices=RECIPES, nargs="+", default=list(RECIPES))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "This DataLoader will create|__array__")
    with tempfile.TemporaryDirectory() as folder:
        annotate(arguments.photos, annotations := Path(folder, "instances.json"))
        print("| Recipe | First epoch, samples/s | Later epochs | Best peer | Which | Lead |")
        for name in arguments.only:
            race(name, arguments.photos, annotations, arguments.rounds)


if __name__ == "__main__":
    main()
