"""What check, inspect and preview make of annotated images."""

import io
import json

import PIL.Image
from annotated import write_coco
from sample_scenes import SCENES, turn_by_exif

from turboloader import COCO, Loader
from turboloader import transforms as T
from turboloader._cli import main


def test_check_lists_what_is_wrong_with_boxes_and_images(tmp_path, yolo, capsys):
    def change(document):
        boxes = ([5, 5, 0, 9], [20, 5, -9, 9], [900, 5, 9, 9], [-4, 5, 9, 9])
        for annotation, box in zip(document["annotations"], boxes, strict=False):
            annotation["bbox"] = box

    images, path = write_coco(tmp_path, SCENES, change)
    (images / "005.png").unlink()
    turn_by_exif(images / "006.png")
    assert main(["check", str(path), "--root", str(images)]) == 1
    said = capsys.readouterr().out
    for words in ("is empty", "is inverted", "lies outside", "reaches outside", "005.png", "EXIF"):
        assert words in said
    assert "12 samples read, 6 bad" in said

    assert main(["check", str(yolo), "--split", "train"]) == 0
    (tmp_path / "images/train/004.png").unlink()
    assert main(["check", str(yolo), "--split", "train"]) == 1
    assert "004.txt: the image for these labels is missing" in capsys.readouterr().out


def test_inspect_proposes_a_line_that_runs(coco, yolo, capsys):
    for arguments in ([str(coco[1])], [str(yolo), "--split", "val"]):
        assert not main(["inspect", *arguments, "--json"])
        exec(json.loads(capsys.readouterr().out)["code"], names := {})
        assert next(iter(names["loader"]))[1][1]["labels"].ndim == 1


def test_a_preview_draws_each_kind_of_annotation(coco, tmp_path):
    source = COCO(*coco).subset([1])

    def drawn(*names, transform=None):
        loader = Loader(source, fields=["image", *names], transform=transform)
        return loader.preview(count=1).tobytes()

    pictures = [
        drawn("boxes"),
        drawn("boxes", "labels"),
        drawn("masks"),
        drawn("keypoints"),
        drawn(),
    ]
    assert len(set(pictures)) == 5
    assert drawn("boxes", transform=T.ConvertBoundingBoxFormat("cxcywh")) == pictures[0]
    assert not main(["preview", str(coco[1]), "-t", "Mosaic(64)", "-o", str(tmp_path / "grid.png")])
    assert PIL.Image.open(io.BytesIO((tmp_path / "grid.png").read_bytes())).width > 400
