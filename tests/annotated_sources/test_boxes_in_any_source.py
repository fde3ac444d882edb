"""Boxes in records, tables and arrays."""

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from annotated import write_images
from helpers import encode
from sample_scenes import SCENES
from tfrecord.writer import TFRecordWriter

from turboloader import COCO, Boxes, DataError, Image, Keypoints, Loader, Table, TFRecord
from turboloader import transforms as T

CUT = T.CenterCrop(50) | T.SanitizeBoundingBoxes()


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


def test_labels_that_do_not_match_their_boxes_are_bad():
    image = encode(PIL.Image.new("RGB", (9, 9)), "PNG")
    table = pa.table({"x": [image], "b": [[[1, 1, 5, 5]]], "n": [[1, 2]], "s": [["a", "b"]]})
    for name in "ns":
        with pytest.raises(DataError, match=r"it has 2 item\(s\), but there are 1 box"):
            list(Loader(table, fields=[Image("x"), Boxes("b", labels=name), name]))
