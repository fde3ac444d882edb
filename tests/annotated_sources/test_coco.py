"""COCO's annotation files, with masks that equal those of pycocotools."""

import json
import pickle
import zipfile

import numpy as np
import pycocotools.coco
import pycocotools.mask
import pytest
import torch
from annotated import write_coco
from helpers import assert_same
from sample_scenes import SCENES, assert_holds_scenes, first_object

import turboloader
from turboloader import COCO, DataError, Loader
from turboloader import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # It is pycocotools'.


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
