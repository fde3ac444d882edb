"""Fine-tunes torchvision's SSDlite to find circles and squares, in a dataset that it generates."""

import argparse
import json
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

from turboloader import COCO, Loader
from turboloader import transforms as T

SHAPES = {1: "ellipse", 2: "rectangle"}  # To torchvision's detectors, label 0 is the background.
RECIPE = (
    T.RandomPhotometricDistort()
    | T.RandomZoomOut(fill=114, side_range=(1, 2))
    | T.RandomIoUCrop()
    | T.RandomHorizontalFlip()
    | T.Resize((320, 320))
    | T.SanitizeBoundingBoxes()
    | T.ToTensor()
)


def write_shapes(folder: Path, count: int) -> None:
    rng, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        image = PIL.Image.fromarray(rng.integers(0, 80, (240, 320, 3), np.uint8))
        for label in rng.choice(list(SHAPES), rng.integers(1, 4)).tolist():
            side = int(rng.integers(50, 120))
            left, top = rng.integers(0, (320 - side, 240 - side)).tolist()
            draw = getattr(PIL.ImageDraw.Draw(image), SHAPES[label])
            draw((left, top, left + side - 1, top + side - 1), tuple(rng.integers(120, 256, 3)))
            box = [left, top, side, side]
            annotations.append({"image_id": number, "category_id": label, "bbox": box})
        image.save(folder / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": 320, "height": 240})
    categories = [{"id": label, "name": name} for label, name in SHAPES.items()]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(document))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the dataset is written here")
    parser.add_argument("--images", type=int, default=512)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--scratch", action="store_true", help="download no pretrained backbone")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    write_shapes(arguments.folder, arguments.images)

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dataset = COCO(arguments.folder, arguments.folder / "instances.json")
    loader = Loader(
        dataset, arguments.batch_size, True, drop_last=True, transform=RECIPE, device=device
    )
    model = ssdlite320_mobilenet_v3_large(
        num_classes=len(dataset.classes), weights_backbone=None if arguments.scratch else "DEFAULT"
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

    for epoch in range(arguments.epochs):
        total = 0.0
        for images, targets in loader:
            loss = sum(model(list(images), targets).values())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
