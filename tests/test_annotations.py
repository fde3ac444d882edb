"""Masks, boxes and other images in a Python dataset's sample follow its image, or are an error."""

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import assert_same
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from turboloader import Loader
from turboloader import transforms as T

LEVELS = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
IMAGE = PIL.Image.fromarray(LEVELS).convert("RGB")
MASK = tv_tensors.Mask(LEVELS)
BOXES = tv_tensors.BoundingBoxes([[1, 2, 8, 9]], format="XYXY", canvas_size=(20, 30))
POINTS = tv_tensors.KeyPoints([[3, 4]], canvas_size=(20, 30))
OTHERS = {
    "BoundingBoxes": BOXES,
    "KeyPoints": POINTS,
    "Image": PIL.Image.fromarray(LEVELS),
    "Tensor": torch.from_numpy(LEVELS),
    "ndarray": LEVELS,
}


def load(sample, transform):
    dataset = data.Subset([sample], [0])
    return next(iter(Loader(dataset, transform=transform, collate_fn=lambda samples: samples[0])))


class Flip(v2.RandomHorizontalFlip):
    pass


@pytest.mark.parametrize("flip", [v2.RandomHorizontalFlip(1), Flip(1), v2.Compose([Flip(1)])])
@pytest.mark.parametrize("form", [tuple, list, lambda items: dict(zip("ab", items, strict=True))])
def test_a_v2_transform_gets_the_whole_sample(flip, form):
    sample = form([IMAGE, {"boxes": BOXES, "more": [MASK, POINTS], "label": 3}])
    assert_same(load(sample, flip), flip(sample))


def test_labels_are_kept_from_a_v2_transform():
    steps = v2.Compose([v2.ToImage(), lambda image: image[:1], v2.CenterCrop(2)])
    assert_same(load((IMAGE, np.ones(5)), steps), (steps(IMAGE), np.ones(5)))


def test_an_array_that_v2_would_pass_over_is_refused():
    with pytest.raises(TypeError, match="ToImage"):
        load((np.array(IMAGE), 3), v2.Compose([v2.CenterCrop(2), v2.ToImage()]))


def test_masks_follow_our_steps_however_deep():
    steps = T.RandomCrop(9) | T.RandomHorizontalFlip() | np.invert
    image, target = load((IMAGE, {"masks": [MASK], "label": 3}), steps)
    assert_same(target, {"masks": [255 - image[0]], "label": 3})
    found = load({"label": 3, "image": IMAGE, "mask": MASK}, {"label": abs, "image": steps})
    assert_same(found["mask"], 255 - found["image"][0])


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize(
    "flip",
    [
        T.RandomHorizontalFlip(),
        T.RandomApply([T.RandAugment()]),
        v1.Compose([v1.RandomApply([v1.RandomHorizontalFlip()]), v1.ToTensor()]),
    ],
)
def test_what_a_step_would_leave_behind_is_an_error(flip, name):
    with pytest.raises(ValueError, match=f"leave the sample's {name} behind"):
        load((IMAGE, {"deep": [OTHERS[name]]}), flip)
    with pytest.raises(ValueError, match=f"leave the sample's {name} behind"):
        load({"image": IMAGE, "other": OTHERS[name]}, {"image": flip})


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v1.RandomHorizontalFlip(), "leave the sample's Mask behind"),
        (T.ToTensor() | v2.RandomHorizontalFlip(), "leave the sample's Mask behind"),
        (v1.functional.hflip, "may move the image"),
        (v1.Compose([v1.Lambda(v1.functional.hflip)]), "may move the image"),
        (T.CenterCrop(8) | (lambda image: image[::2]), "changed an image's size"),
        (T.Lambda(lambda image: image.reduce(2)), "changed an image's size"),
    ],
)
def test_a_mask_that_cannot_follow_is_an_error(transform, message):
    with pytest.raises(ValueError, match=message):
        load((IMAGE, MASK), transform)


def test_a_mask_of_another_size_cannot_follow_a_crop():
    with pytest.raises(ValueError, match=r"size \(20, 30\) cannot follow"):
        load((IMAGE.reduce(2), MASK), T.RandomCrop(5))


@pytest.mark.parametrize(
    "transform",
    [
        T.ColorJitter(0.5) | T.ToTensor(),
        v1.Compose([v1.ColorJitter(0.5), v1.ToTensor()]),
        T.Lambda(v1.functional.to_tensor),
    ],
)
def test_steps_that_move_nothing_go_with_anything(transform):
    image, *rest = load((IMAGE, *OTHERS.values()), transform)
    assert image.shape == (3, 20, 30)
    assert_same(rest, list(OTHERS.values()))


def test_a_dict_of_transforms_must_keep_its_fields_aligned():
    sample = {"image": IMAGE, "mask": OTHERS["Image"]}
    crops = {"image": T.CenterCrop(8) | T.RandomInvert(1), "mask": v2.CenterCrop((8, 8))}
    found = load(sample, crops)
    assert_same(np.array(found["mask"]), 255 - found["image"][0].numpy())
    for transform in (
        {"image": T.RandomCrop(8), "mask": T.RandomCrop(8)},
        {"image": T.CenterCrop(8), "mask": T.Resize((8, 8))},
        {"image": T.RandomHorizontalFlip(), "mask": np.array},
    ):
        with pytest.raises(ValueError, match="no longer line up"):
            load(sample, transform)
    views = load({"a": IMAGE, "b": IMAGE}, {"a": T.RandomCrop(8), "b": T.RandomCrop(4)})
    assert (views["a"].shape, views["b"].shape) == ((3, 8, 8), (3, 4, 4))


PHOTO = PIL.Image.new("RGB", (24, 20))
PLAIN = {
    "boxes by their key": {"boxes": torch.tensor([[0, 0, 1, 4]]), "labels": torch.tensor([1])},
    "COCO's objects": [{"bbox": [0, 0, 1, 4], "category_id": 1}],
    "a tensor": torch.ones(20, 24, dtype=torch.int64),
    "a smaller array": np.ones((10, 12), np.uint8),
    "a PIL mask": PIL.Image.new("L", (24, 20), 7),
}


def first_sample(sample, transform):
    return next(iter(Loader([sample], transform=transform, collate_fn=lambda batch: batch[0])))


@pytest.mark.parametrize("name", PLAIN)
def test_annotations_of_no_special_type_are_refused_or_left_untouched(name):
    for flip in (T.RandomHorizontalFlip(), v2.RandomHorizontalFlip()):
        with pytest.raises(ValueError, match="tv_tensors"):
            first_sample((PHOTO, PLAIN[name]), flip)
    with pytest.raises(ValueError, match="tv_tensors"):
        first_sample({"image": PHOTO, "target": PLAIN[name]}, v2.RandomHorizontalFlip())
    scaling = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    assert first_sample((PHOTO, PLAIN[name]), scaling)[1] is PLAIN[name]


def test_a_numpy_image_in_a_dict_is_not_passed_through_v2():
    with pytest.raises(TypeError, match="ToImage"):
        first_sample({"image": np.asarray(PHOTO), "label": 1}, v2.RandomHorizontalFlip())
