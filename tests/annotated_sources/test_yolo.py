"""YOLO's folders and label files."""

import pickle
import shutil

import numpy as np
import pytest
import torch
from annotated import write_coco, write_images, write_yolo
from helpers import assert_same
from sample_scenes import SCENES, assert_holds_scenes, turn_by_exif

import turboloader
from turboloader import COCO, YOLO, DataError, Loader
from turboloader import transforms as T


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
def test_a_turned_image_is_never_given_with_boxes_that_miss_it(tmp_path, yolo):
    images, path = write_coco(tmp_path, SCENES)
    turn_by_exif(images / "002.png")
    with pytest.raises(DataError, match="change the option exif"):
        list(Loader(COCO(images, path)))
    assert_holds_scenes(COCO(images, path, exif=True))
    turn_by_exif(tmp_path / "images/train/002.png")
    assert_holds_scenes(YOLO(yolo, "train"))


def test_yolo_opens_by_its_file_or_its_folder(yolo):
    root = yolo.parent
    assert_holds_scenes(source := YOLO(yolo, "train"))
    assert_holds_scenes(pickle.loads(pickle.dumps(source)))
    assert_holds_scenes(turboloader.open(root, split="valid"), SCENES[:2])
    assert source.classes[3] == YOLO(yolo, "train", first_label=1).classes[4] == "thing 3"
    assert_same(YOLO(yolo, "train", first_label=1)[1][1]["labels"], SCENES[1].labels + 1)
    with pytest.raises(ValueError, match="has the splits train, val; pass split="):
        YOLO(yolo)
    yolo.unlink()
    assert_holds_scenes(YOLO(root, "train"))
    with pytest.raises(ValueError, match="pass split="):
        Loader(root)
    shutil.rmtree(root / "labels")
    with pytest.raises(FileNotFoundError, match="Expected label files"):
        YOLO(root, "train")


def test_yolo_as_roboflow_and_darknet_lay_it_out(yolo):
    root = yolo.parent
    (root / "train").mkdir()
    for kind in ("images", "labels"):
        (root / kind / "train").rename(root / "train" / kind)
    assert_holds_scenes(turboloader.open(root / "train"))
    yolo.write_text("train: ../train/images\nval: list.txt\nnc: 40\ntest:\n")
    assert_holds_scenes(YOLO(yolo, "train"))
    write_images(root / "obj", SCENES)
    shutil.copytree(root / "train/labels", root / "obj", dirs_exist_ok=True)
    (root / "obj/003.txt").rename(root / "obj/003.TXT")
    (root / "list.txt").write_text("./obj/003.png\r\n\r\nobj\\001.png\r\n")
    assert_holds_scenes(YOLO(yolo, "val"), [SCENES[3], SCENES[1]])


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ", "),
        lambda text: text.replace(" ", ";"),
        lambda text: "\ufeff" + text,
        lambda text: "\n \n" + text.replace("\n", "  \n\n"),
        str.rstrip,
    ],
)
def test_label_files_read_alike_however_they_were_saved(yolo, rewrite):
    for path in yolo.parent.glob("labels/train/*.txt"):
        path.write_bytes(rewrite(path.read_text()).encode())
    assert_holds_scenes(YOLO(yolo, "train"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 0.5 0.5 0.2", "expected class, x, y, width and height"),
        ("1 0.5 0.5 0.2 0.2 0.9", "expected class, x, y, width and height"),
        ("cat 0.5 0.5 0.2 0.2", "expected only numbers"),
        ("1 0,5 0,5 0,2 0,2", "a point before the decimals"),
        ("1;0,5;0,5;0,2;0,2", "a point before the decimals"),
        ("1 50 50 20 20", "shares of the image's sides"),
        ("1 nan 0.5 0.2 0.2", "shares of the image's sides"),
        ("1 .2 .2 .3 .3 .1 .1 2 .2 .2 2", "has a kpt_shape"),
        ("999 0.5 0.5 0.2 0.2", "whole number below"),
    ],
)
def test_a_malformed_label_file_is_named_with_its_line(yolo, line, message):
    (yolo.parent / "labels/train/002.txt").write_text(f"1 0.5 0.5 0.1 0.1\n\n{line}\n")
    with pytest.raises(DataError, match=rf"labels/train/002\.txt .*line 3, .*{message}"):
        list(Loader(YOLO(yolo, "train"), 4))


def test_yolo_polygons_poses_and_boxes_on_the_edge(tmp_path, yolo):
    text = "1 0.1 0.2 0.5 0.2 0.3 0.7\n2 0.833334 0.5 0.333334 1\n"
    (yolo.parent / "labels/train/000.txt").write_text(text)
    loader = Loader(
        YOLO(yolo, "train"), None, transform=T.Resize((30, 30)) | T.SanitizeBoundingBoxes()
    )
    np.testing.assert_allclose(
        next(iter(loader))[1]["boxes"], [[3, 6, 15, 21], [20, 0, 30, 30]], atol=1e-3
    )

    poses = YOLO(write_yolo(tmp_path / "poses", SCENES, has_keypoints=True), "train")
    fields = ["image", "boxes", "keypoints"]
    expected = Loader(
        COCO(*write_coco(tmp_path, SCENES)), 12, fields=fields, transform=T.RandomHorizontalFlip(1)
    )
    found = Loader(poses, 12, fields=fields, transform=T.RandomHorizontalFlip(1))
    torch.testing.assert_close(list(found), list(expected), atol=0.01, rtol=0)


def test_datasets_that_number_their_classes_differently_are_not_joined(coco, yolo):
    join = torch.utils.data.ConcatDataset
    with pytest.raises(ValueError, match="the same classes="):
        Loader(join([COCO(*coco), COCO(*coco, classes=["thing 2"])]))
    with pytest.raises(ValueError, match="the same format"):
        Loader(join([COCO(*coco), YOLO(yolo, "train")]))


def test_a_folder_without_labels_is_not_taken_for_background(yolo):
    yolo.write_text("train: [images/train, images/val]\n")
    (yolo.parent / "labels/val").rename(yolo.parent / "labels/vall")
    with pytest.raises(FileNotFoundError, match="images/val"):
        YOLO(yolo)
    (yolo.parent / "labels/val").mkdir()
    assert len(YOLO(yolo)) == len(SCENES) + 2


def test_yolo_as_cvat_exports_it(yolo):
    root = yolo.parent
    (root / "train.txt").write_text("data/images/train/002.png\n")
    (root / "obj.names").write_text("".join(f"name {n}\n" for n in range(40)))
    assert_holds_scenes(source := YOLO(root / "train.txt"), [SCENES[2]])
    assert source.classes[2] == "name 2"
