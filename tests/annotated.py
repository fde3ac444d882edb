"""Images with a painted rectangle for each object, and their annotations as others write them."""

import json
from typing import NamedTuple

import numpy as np
import PIL.Image
import yaml

NAMES = ["left_corner", "right_corner", "middle"]


class Scene(NamedTuple):
    """An object's label is unique in the dataset, and is the red level of its rectangle."""

    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray

    @property
    def keypoints(self):
        left, top, right, bottom = self.boxes.T
        middle = (left + right - 1) / 2, (top + bottom - 1) / 2
        points = np.array([(left + 1, top + 1), (right - 2, top + 1), middle]).transpose(2, 0, 1)
        return np.concatenate([points, np.full((len(points), 3, 1), 2)], axis=2)


def scenes(count=12, seed=0, most=4):
    """The first has no objects. Rectangles lie in separate columns, so none hides another."""
    rng, made, label = np.random.default_rng(seed), [], 1
    for number in range(count):
        width, height = rng.integers(20 * most, 40 * most, 2)
        image, boxes = np.zeros((height, width, 3), np.uint8), []
        objects = rng.integers(1, most + 1) if number else 0
        for column in range(objects):
            room = width // objects
            size = rng.integers(12, (room, height))
            left, top = rng.integers(0, (room, height) - size + 1) + np.array([column * room, 0])
            boxes.append([left, top, left + size[0], top + size[1]])
            image[top : top + size[1], left : left + size[0]] = (label + column, 255, 0)
        labels = np.arange(label, label + objects)
        made.append(Scene(image, np.array(boxes, float).reshape(-1, 4), labels))
        label += objects
    return made


def write_images(folder, made):
    folder.mkdir(parents=True, exist_ok=True)
    for number, scene in enumerate(made):
        PIL.Image.fromarray(scene.image).save(folder / f"{number:03}.png")
    return folder


def coco_document(made):
    """Its images and its annotations are in no order, as in COCO's own files."""
    images, annotations = [], []
    for number, scene in enumerate(made):
        height, width, _ = scene.image.shape
        image_id = 10 * number + 7
        images.append(
            {"id": image_id, "file_name": f"{number:03}.png", "width": width, "height": height}
        )
        objects = zip(scene.boxes.tolist(), scene.labels.tolist(), scene.keypoints, strict=True)
        for place, ((left, top, right, bottom), label, points) in enumerate(objects):
            annotation = {
                "id": label,
                "image_id": image_id,
                "category_id": label,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": int(label % 5 == 0),
                "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                "keypoints": points.ravel().tolist(),
            }
            annotations.append((place, annotation))
    categories = [
        {"id": x["id"], "name": f"thing {x['id']}", "keypoints": NAMES} for _, x in annotations
    ]
    annotations = [each for _, each in sorted(annotations, key=lambda each: each[0])]
    return {"images": images[::-1], "annotations": annotations, "categories": categories}


def write_coco(root, made, change=lambda document: None):
    document = coco_document(made)
    change(document)
    images = write_images(root / "train2017", made)
    (root / "annotations").mkdir(exist_ok=True)
    (path := root / "annotations" / "instances_train2017.json").write_text(json.dumps(document))
    return images, path


def write_yolo(root, made, has_keypoints=False):
    write_images(root / "images" / "train", made)
    write_images(root / "images" / "val", made[:2])
    for split, part in (("train", made), ("val", made[:2])):
        (folder := root / "labels" / split).mkdir(parents=True)
        for number, scene in enumerate(part):
            size, lines = np.array(scene.image.shape[1::-1]), []
            for box, label, points in zip(scene.boxes, scene.labels, scene.keypoints, strict=True):
                values = [*(box[:2] + box[2:]) / 2 / size, *(box[2:] - box[:2]) / size]
                values += list((points / [*size, 1]).ravel()) if has_keypoints else []
                lines.append(" ".join([str(label), *(f"{x:.6f}" for x in values)]) + "\n")
            if lines:
                (folder / f"{number:03}.txt").write_text("".join(lines))
    names = {n: f"thing {n}" for n in range(max(made[-1].labels) + 1)}
    settings = {"path": ".", "train": "images/train", "val": "images/val", "names": names}
    if has_keypoints:
        settings |= {"kpt_shape": [3, 3], "flip_idx": [1, 0, 2]}
    (path := root / "data.yaml").write_text(yaml.safe_dump(settings))
    return path
