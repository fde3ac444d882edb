"""COCO, YOLO and boxes in other formats give what their own readers and writers mean."""

import io
import json
import pickle
import shutil
import zipfile

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pycocotools.coco
import pycocotools.mask
import pytest
import torch
from annotated import scenes, write_coco, write_images, write_yolo
from helpers import assert_same, encode
from tfrecord.writer import TFRecordWriter

import turboloader
from turboloader import COCO, YOLO, Boxes, DataError, Image, Keypoints, Loader, Table, TFRecord
from turboloader import transforms as T
from turboloader._cli import main

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # It is pycocotools'.

SCENES = scenes()
CUT = T.CenterCrop(50) | T.SanitizeBoundingBoxes()


def assert_holds_scenes(source, made=SCENES):
    assert len(source) == len(made)
    loaded = Loader(source, None, output="numpy")
    for index, (scene, (image, target)) in enumerate(zip(made, loaded, strict=True)):
        assert_same(image.transpose(1, 2, 0), scene.image)
        assert_same(source[index][1], target)
        assert_same(target["labels"], scene.labels)
        assert target["boxes"].dtype == np.float32
        np.testing.assert_allclose(target["boxes"], scene.boxes, atol=0.01)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    return write_coco(tmp_path_factory.mktemp("coco"), SCENES)


@pytest.fixture
def yolo(tmp_path):
    return write_yolo(tmp_path, SCENES)


def test_coco_gives_targets_as_detectors_take_them(coco):
    source = COCO(*coco)
    assert_holds_scenes(source)
    assert_holds_scenes(turboloader.open(coco[1]))
    assert_holds_scenes(pickle.loads(pickle.dumps(source.subset([4, 2]))), [SCENES[4], SCENES[2]])
    assert_holds_scenes(
        torch.utils.data.ConcatDataset([source, source.subset([1])]), [*SCENES, SCENES[1]]
    )
    assert source.classes[:3] == ["N/A", "thing 1", "thing 2"]
    images, targets = next(iter(Loader(source, 4, transform=T.LetterBox(32))))
    assert images.shape == (4, 3, 32, 32)
    assert [list(target) for target in targets] == [["boxes", "labels"]] * 4


def test_cocos_other_fields(coco):
    names = ["image_id", "size", "iscrowd", "area", "keypoints", "path"]
    batch = next(iter(Loader(COCO(*coco), 5, fields={x: x for x in names}, output="numpy")))
    assert batch["image_id"].tolist() == [7, 17, 27, 37, 47]
    for row, scene in enumerate(SCENES[:5]):
        assert tuple(batch["size"][row]) == scene.image.shape[:2]
        assert batch["iscrowd"][row].tolist() == (scene.labels % 5 == 0).tolist()
        assert (
            batch["area"][row].tolist()
            == (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1).tolist()
        )
        assert batch["keypoints"][row].tolist() == scene.keypoints.tolist()
        assert batch["path"][row].endswith(f"{row:03}.png")


def test_coco_picks_classes_and_leaves_out_crowds(coco):
    source = COCO(*coco, classes=["background", "thing 5", "thing 2"], fields="labels")
    assert np.concatenate(list(source)).tolist() == [2, 1]
    assert (np.concatenate(list(COCO(*coco, crowds=False, fields="labels"))) % 5 != 0).all()
    with pytest.raises(ValueError, match="no category named 'thing'"):
        COCO(*coco, classes=["thing"])


def test_captions_text_ids_a_byte_order_mark_and_zipped_images(tmp_path, coco):
    images = [{"id": name, "file_name": f"{name}.png"} for name in ("001", "000")]
    captions = [{"image_id": "001", "caption": text} for text in ("a café", "two")]
    document = json.dumps({"images": images, "annotations": captions})
    (path := tmp_path / "captions.json").write_text(document, "utf-8-sig")
    with zipfile.ZipFile(tmp_path / "train2017.zip", "w") as archive:
        for image in coco[0].iterdir():
            archive.write(image, f"train2017/{image.name}")
    source = COCO(tmp_path / "train2017.zip", path)
    assert [source[n][1] for n in range(2)] == [[], ["a café", "two"]]
    assert_same(source[1][0], SCENES[1].image)
    assert next(iter(Loader(source, 2, fields="image_id"))) == ["000", "001"]


def test_masks_equal_those_of_pycocotools(tmp_path):
    rng = np.random.default_rng(0)

    def runs_of(mask):
        flat = mask.ravel("F")
        edges = np.flatnonzero(np.diff(flat, prepend=0, append=1 - flat[-1]))
        return np.diff(edges, prepend=0).tolist()

    def segmentation(kind, height, width):
        if kind < 4:  # Few decimals make ties, and many vertices lie outside.
            reach = np.array([width, height]) * rng.choice([0.1, 1.4])
            corners = (
                rng.uniform(-0.2, 1, (rng.integers(3, 12), 2)) * reach for _ in range(kind or 1)
            )
            return [each.round(rng.integers(3)).ravel().tolist() for each in corners]
        mask = np.asfortranarray(
            rng.random((height, width)) < rng.choice([0.002, 0.5, 1]), np.uint8
        )
        counts = runs_of(mask) if kind == 4 else pycocotools.mask.encode(mask)["counts"].decode()
        return {"size": [height, width], "counts": counts}

    def change(document):
        document["annotations"] = [
            {"id": 100 * image["id"] + n, "image_id": image["id"], "category_id": 1}
            | {
                "bbox": [0, 0, 1, 1],
                "segmentation": segmentation(n % 6, image["height"], image["width"]),
            }
            for image in document["images"]
            for n in range(43)
        ]

    images, path = write_coco(tmp_path, SCENES, change)
    reference, source = (
        pycocotools.coco.COCO(path),
        COCO(images, path, fields=["image_id", "masks"]),
    )
    cropped = Loader(
        source, None, fields=["image", "masks"], transform=T.CenterCrop(30), output="numpy"
    )
    for (image_id, masks), (_, middle) in zip(source, cropped, strict=True):
        assert_same(
            masks, np.stack([reference.annToMask(x) for x in reference.imgToAnns[image_id]])
        )
        top, left = (round((side - 30) / 2) for side in masks.shape[1:])
        assert_same(middle, masks[:, top : top + 30, left : left + 30])


@pytest.mark.parametrize("form", ["{!r}", "{:.2f}", "{:.15g}", "{:.25f}", "{:E}", '"{!r}"'])
def test_coordinates_are_rounded_as_pycocotools_rounds_them(form):
    ties = np.arange(-2001, 9999, 2) / 10
    near = [ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf), ties * 1e-9, ties * 1e9]
    texts = [form.format(each) for each in np.concatenate(near).tolist()]
    records = turboloader._core.polygon_records(f"[{', '.join(texts)}]".encode())
    fifths = np.array([float(each.strip('"')) for each in texts]) * 5 + 0.5
    assert_same(np.frombuffer(records, "i4")[2:], fifths.clip(1 - 2**31, 2**31 - 1).astype("i4"))


def test_polygons_may_be_indented_lone_or_beside_empty_ones(tmp_path):
    def masks(polygons):
        images, path = write_coco(tmp_path, SCENES, first_object(segmentation=polygons))
        path.write_text(json.dumps(json.loads(path.read_text()), indent="\t"), newline="\r\n")
        return COCO(images, path, fields="masks")[1]

    triangle = [2, 3.5, 20, 4, 9, 17.25]
    assert masks([triangle]).any()
    for twin in (triangle, [[], triangle, []]):
        assert_same(masks(twin), masks([triangle]))


@pytest.mark.parametrize("polygons", [[[[1, 2], [3, 4]]], [[1, None]], [1, [2]], [[1], 2], ["a"]])
def test_what_is_no_list_of_polygons_is_refused_by_its_place(tmp_path, polygons):
    files = write_coco(tmp_path, SCENES, first_object(segmentation=polygons))
    with pytest.raises(DataError, match=r"2017.json.*annotations\[0\].*a list of polygons"):
        COCO(*files, fields="masks")


def first_object(**values):
    return lambda document: document["annotations"][0].update(values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (first_object(bbox=[1, 2, 3]), "box 0 has a coordinate that is missing"),
        (first_object(segmentation=[]), "has no segmentation"),
        (first_object(segmentation={"size": [2, 3], "counts": [6]}), "has 3x2 pixels"),
        (first_object(segmentation={"size": SCENES[1].image.shape[:2], "counts": "o"}), "damaged"),
        (
            first_object(segmentation={"size": SCENES[1].image.shape[:2], "counts": [9**9]}),
            "not fit",
        ),
        (lambda document: document["images"][-2].update(width=9), "annotations are for 9x"),
    ],
)
def test_a_bad_annotation_makes_its_sample_bad(tmp_path, change, message):
    source = COCO(*write_coco(tmp_path, SCENES, change), fields=["image", "boxes", "masks"])
    with pytest.raises(
        DataError, match=rf"instances_train2017.json, image 17, 001.png .*{message}"
    ):
        list(Loader(source, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (first_object(bbox="wide"), r"annotations\[0\]: Expected .*\$.bbox"),
        (first_object(category_id=None), "has no category_id"),
        (lambda document: document.pop("images"), "missing required field `images`"),
        (lambda document: document["images"][0].update(id=7), "several images have the id 7"),
    ],
)
def test_a_malformed_annotation_file_is_refused(tmp_path, change, message):
    with pytest.raises(DataError, match=f"instances_train2017.json: .*{message}"):
        COCO(*write_coco(tmp_path, SCENES, change))


def test_a_wrong_folder_of_images_is_refused(coco, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"such as '000\.png'"):
        COCO(tmp_path, coco[1])


def turn_by_exif(path):
    """Stores the image on its side, with the orientation that shows it as it was."""
    (exif := PIL.Image.Exif())[0x0112] = 6
    PIL.Image.open(path).transpose(PIL.Image.Transpose.ROTATE_90).save(path, exif=exif)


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


def png(scene):
    return encode(PIL.Image.fromarray(scene.image), "PNG")


def assert_cut_like_coco(coco, source):
    fields = ["image", "boxes", "labels", "keypoints"]
    for transform in (CUT, T.Mosaic(50)):
        options = {"batch_size": 5, "transform": transform, "seed": 1}
        expected = list(Loader(COCO(*coco), fields=fields, **options))
        for found, batch in zip(Loader(source, **options), expected, strict=True):
            torch.testing.assert_close(found[:4], batch, atol=0.01, rtol=0)
            for names, labels in zip(found[4], batch[2], strict=True):
                assert [int(name.split()[1]) for name in names] == labels.tolist()


def test_boxes_in_records_of_the_object_detection_api(coco, tmp_path):
    writer = TFRecordWriter(str(tmp_path / "train.tfrecord"))
    for scene in SCENES:
        size = np.array(scene.image.shape[1::-1])
        values = {
            **dict(
                zip(
                    ["bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax"],
                    (scene.boxes / [*size, *size]).T,
                    strict=True,
                )
            ),
            **dict(
                zip(
                    ["keypoint/x", "keypoint/y", "keypoint/visibility"],
                    (scene.keypoints / [*size, 1]).reshape(-1, 3).T,
                    strict=True,
                )
            ),
        }
        features = {f"image/object/{name}": (x.tolist(), "float") for name, x in values.items()}
        features["label"] = (scene.labels.tolist(), "int")
        features["text"] = ([b"thing %d" % label for label in scene.labels], "byte")
        writer.write(
            {"image/encoded": (png(scene), "byte"), **(features if len(scene.boxes) else {})}
        )
    writer.close()
    fields = [
        Image("image/encoded"),
        Boxes("image/object/bbox", normalized=True, labels=["label", "text"]),
        "label",
        Keypoints("image/object/keypoint", normalized=True, shape=(3, 3)),
        "text",
    ]
    assert_cut_like_coco(coco, TFRecord(tmp_path / "train.tfrecord", fields=fields))


@pytest.mark.parametrize("as_structs", [False, True])
def test_boxes_in_parquet_columns(coco, tmp_path, as_structs):
    def objects(scene):
        columns = {
            "bbox": scene.boxes[:, [1, 0, 3, 2]].tolist(),
            "category": scene.labels.tolist(),
            "points": scene.keypoints.tolist(),
            "name": [f"thing {label}" for label in scene.labels],
        }
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows] if as_structs else columns

    table = pa.Table.from_pylist([{"image": png(x), "objects": objects(x)} for x in SCENES])
    pq.write_table(table, tmp_path / "train.parquet")
    labels = ["objects.category", "objects.name"]
    fields = [Image("image"), Boxes("objects.bbox", "yxyx", labels=labels), labels[0]]
    fields += [Keypoints("objects.points"), labels[1]]
    assert_cut_like_coco(coco, Table(tmp_path / "train.parquet", fields=fields))


def test_one_box_in_four_columns_of_a_csv_file(tmp_path):
    write_images(tmp_path, SCENES[:1])
    (tmp_path / "boxes.csv").write_text("file,x,y,w,h,kind\n000.png,1,2,3,4.5,7\n")
    fields = [Image("file"), {"boxes": Boxes(["x", "y", "w", "h"], "xywh"), "labels": "kind"}]
    [(_, [target])] = Loader(tmp_path / "boxes.csv", fields=fields)
    assert {key: x.tolist() for key, x in target.items()} == {
        "boxes": [[1, 2, 4, 6.5]],
        "labels": [7],
    }


def test_the_key_labels_counts_beside_other_labels():
    image = encode(PIL.Image.new("RGB", (9, 9)), "PNG")
    table = pa.table(
        {"x": [image], "b": [[[1, 1, 1, 1], [1, 1, 5, 5]]], "n": [[1, 2]], "a": [[0, 16]]}
    )
    for labels, more in ((None, {}), ("a", {"area": "a"})):
        fields = [Image("x"), {"boxes": Boxes("b", labels=labels), "labels": "n", **more}]
        [(_, [target])] = Loader(table, fields=fields, transform=T.SanitizeBoundingBoxes())
        assert target["labels"].tolist() == [2]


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


def test_labels_that_do_not_match_their_boxes_are_bad():
    image = encode(PIL.Image.new("RGB", (9, 9)), "PNG")
    table = pa.table({"x": [image], "b": [[[1, 1, 5, 5]]], "n": [[1, 2]], "s": [["a", "b"]]})
    for name in "ns":
        with pytest.raises(DataError, match=r"it has 2 item\(s\), but there are 1 box"):
            list(Loader(table, fields=[Image("x"), Boxes("b", labels=name), name]))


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
