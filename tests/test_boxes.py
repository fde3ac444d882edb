"""Boxes and keypoints go where torchvision takes them, and stay on their objects."""

import numpy as np
import PIL.Image
import pytest
import torch
from annotated import scenes, write_coco
from gpus import check_like_cpu
from helpers import assert_same, picture
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from turboloader import COCO, Array, Arrays, Boxes, Image, Keypoints, Loader, Mask
from turboloader import transforms as T

WIDTH, HEIGHT = 101, 74
RNG = np.random.default_rng(0)
IMAGE = np.asarray(picture((WIDTH, HEIGHT)))
CORNERS = np.sort(RNG.uniform(0, (WIDTH, HEIGHT), (30, 2, 2)), axis=1).reshape(-1, 4)
BOXES = np.vstack([CORNERS, [0, 0, WIDTH, HEIGHT]]).astype(np.float32)
# The first four points show the parameters that a random step has drawn.
FRAME = [(0, 0), (WIDTH - 1, 0), (WIDTH - 1, HEIGHT - 1), (0, HEIGHT - 1)]
POINTS = np.vstack([FRAME, RNG.uniform(0, (WIDTH, HEIGHT), (20, 2))]).astype(np.float32)
EVERYTHING = ["image", {name: name for name in ("boxes", "labels", "masks", "keypoints")}]
RECIPE = (
    T.RandomPhotometricDistort()
    | T.RandomZoomOut(fill=114)
    | T.RandomIoUCrop()
    | T.RandomHorizontalFlip()
    | T.Resize((60, 60))
    | T.SanitizeBoundingBoxes()
    | T.ToTensor()
)


def ours(transform, count=1, boxes=BOXES):
    columns = {"x": IMAGE, "boxes": boxes, "labels": np.arange(len(boxes)), "points": POINTS}
    data = Arrays(**{name: np.stack([each] * count) for name, each in columns.items()})
    fields = [Image("x"), Boxes("boxes", labels="labels"), "labels", Keypoints("points")]
    return list(Loader(data, None, fields=fields, transform=transform, seed=1, output="numpy"))


def theirs(transform, boxes=BOXES):
    size = (HEIGHT, WIDTH)
    return transform(
        {
            "image": PIL.Image.fromarray(IMAGE),
            "boxes": tv_tensors.BoundingBoxes(boxes.copy(), format="XYXY", canvas_size=size),
            "labels": torch.arange(len(boxes)),
            "points": tv_tensors.KeyPoints(POINTS.copy(), canvas_size=size),
        }
    )


def assert_agree(found, expected, levels=0):
    image, boxes, labels, points = found
    assert image.shape[:0:-1] == expected["image"].size
    difference = np.abs(image.transpose(1, 2, 0).astype(int) - np.asarray(expected["image"]))
    assert np.mean(difference > levels) < 0.002
    assert (boxes.dtype, points.dtype) == (np.float32, np.float32)
    assert labels.tolist() == expected["labels"].tolist()
    np.testing.assert_allclose(boxes, expected["boxes"], atol=0.01, rtol=0)
    np.testing.assert_allclose(points, expected["points"], atol=0.01, rtol=0)


def applying(function, *arguments, **options):
    return lambda sample: {
        key: value if key == "labels" else function(value, *arguments, **options)
        for key, value in sample.items()
    }


FIXED = [
    lambda t: t.Resize((40, 150)),
    lambda t: t.Resize(50, max_size=60),
    lambda t: t.CenterCrop((31, 52)),
    lambda t: t.CenterCrop((80, 121)),
    lambda t: t.Pad((1, 2, 3, 4)),
    lambda t: t.RandomHorizontalFlip(1),
    lambda t: t.RandomVerticalFlip(1),
    lambda t: t.RandomRotation((33, 33)),
    lambda t: t.RandomRotation((-20, -20), center=(10, 30)),
    lambda t: t.RandomRotation((33, 33), expand=True),
    lambda t: t.RandomRotation((90, 90), expand=True),
    lambda t: t.RandomAffine((12, 12), scale=(1.3, 1.3), shear=(9, 9, -5, -5)),
    lambda t: t.ScaleJitter((90, 40), (1.5, 1.5)),
    lambda t: t.RandomShortestSize(120),
    lambda t: t.RandomShortestSize([120], max_size=133),
    lambda t: t.ConvertBoundingBoxFormat("XYWH"),
    lambda t: t.Compose([t.ConvertBoundingBoxFormat("CXCYWH"), t.CenterCrop(40)]),
    lambda t: t.Compose([t.CenterCrop(40), t.SanitizeBoundingBoxes()]),
    lambda t: t.Compose([t.CenterCrop(40), t.SanitizeBoundingBoxes(5, 90)]),
    # A box that a crop has clipped stays clipped, and two warps widen it twice.
    lambda t: t.Compose([t.CenterCrop(40), t.Pad(20), *[t.RandomRotation((10, 10))] * 2]),
]


@pytest.mark.parametrize("make", FIXED, ids=lambda make: repr(make(T)))
def test_steps_move_boxes_and_points_as_torchvision_does(make):
    expected = theirs(make(v2))
    assert_agree(*ours(make(T)), expected)
    assert_agree(*ours(make(v2)), expected)


def test_the_comparison_can_fail():
    with pytest.raises(AssertionError):
        assert_agree(*ours(T.Pad((1, 0, 0, 0))), theirs(v2.Pad((0, 0, 1, 0))), levels=255)


@pytest.mark.parametrize("t", [T, v2])
def test_boxes_outside_are_removed_unless_they_are_clamped_first(t):
    boxes = np.float32([[-3, 5, 20, 30], [10, 10, 200, 20], [30, 30, 20, 40], [5, 5, 9, 9]])
    for steps, kept in (([], [3]), (["ClampBoundingBoxes"], [0, 1, 3])):
        names = [*steps, "SanitizeBoundingBoxes"]
        [found] = ours(t.Compose([getattr(t, name)() for name in names]), boxes=boxes)
        assert_agree(found, theirs(v2.Compose([getattr(v2, name)() for name in names]), boxes))
        assert found[2].tolist() == kept


def test_a_box_on_the_edge_survives_any_resize():
    for size in range(20, 60):
        [(_, _, labels, _)] = ours(T.Resize((size, size)) | T.SanitizeBoundingBoxes())
        assert labels[-1] == len(BOXES) - 1


def test_random_crops_pads_and_perspectives_agree_given_their_parameters():
    for found in ours(T.RandomCrop(90, padding=3, pad_if_needed=True), 10):
        left, top = -found[3][0].astype(int)
        assert_agree(found, theirs(applying(F.crop, int(top), int(left), 90, 90)))
    for found in ours(T.RandomZoomOut(fill=114, p=1), 10):
        (left, top), (_, height, width) = found[3][0].astype(int).tolist(), found[0].shape
        assert width / WIDTH == pytest.approx(height / HEIGHT, abs=0.02)
        padding = [left, top, width - WIDTH - left, height - HEIGHT - top]
        assert_agree(found, theirs(v2.Pad(padding, fill=114)))
    for found in ours(T.RandomPerspective(p=1), 10):
        ends = found[3][:4].round().astype(int).tolist()
        assert_agree(found, theirs(applying(F.perspective, FRAME, ends)), levels=1)


def test_an_iou_crop_empties_the_boxes_whose_centres_it_cuts_off():
    for found in ours(T.RandomIoUCrop(sampler_options=[0.5]), 20):
        (left, top), (_, height, width) = (-found[3][0]).astype(int).tolist(), found[0].shape
        centres = (BOXES[:, :2] + BOXES[:, 2:]) / 2 - (left, top)
        is_inside = ((centres > 0) & (centres < (width, height))).all(axis=1)
        expected = theirs(applying(F.crop, top, left, height, width))
        expected["boxes"][~is_inside] = 0
        assert_agree(found, expected)


def test_iou_crops_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    count, few = 1500, BOXES[:3]
    own = np.array([found[0].shape[:0:-1] for found in ours(T.RandomIoUCrop(), count, few)])
    other = np.array([theirs(v2.RandomIoUCrop(), few)["image"].size for _ in range(count // 3)])
    np.testing.assert_allclose(own.mean(axis=0), other.mean(axis=0), rtol=0.05)
    assert np.mean(own[:, 0] == WIDTH) == pytest.approx(np.mean(other[:, 0] == WIDTH), abs=0.06)


def test_photometric_distortion_is_one_of_torchvisions_results():
    step = T.RandomPhotometricDistort((1.1, 1.1), (0.7, 0.7), (1.4, 1.4), (0.04, 0.04), p=1)
    image = F.adjust_brightness(PIL.Image.fromarray(IMAGE), 1.1)
    colours = lambda image: F.adjust_hue(F.adjust_saturation(image, 1.4), 0.04)  # noqa: E731
    either = colours(F.adjust_contrast(image, 0.7)), F.adjust_contrast(colours(image), 0.7)
    orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]]
    expected = {
        np.asarray(x).transpose(2, 0, 1)[order].tobytes() for x in either for order in orders
    }
    assert {step(IMAGE, seed).tobytes() for seed in range(120)} == expected


def test_a_letterbox_keeps_the_ratio_and_gives_masks_no_class():
    data = Arrays(x=np.full((1, 20, 40, 3), 7, np.uint8), y=np.ones((1, 20, 40), np.uint8))
    fields = [Image("x"), Mask("y")]
    [(image, mask)] = Loader(data, None, fields=fields, transform=T.LetterBox(10), output="numpy")
    assert image[0, :, 0].tolist() == [114] * 2 + [7] * 5 + [114] * 3
    assert mask[:, 9].tolist() == [0] * 2 + [1] * 5 + [0] * 3


def test_a_grid_mask_erases_regular_squares():
    offsets = set()
    for seed in range(20):
        is_erased = T.GridMask(10, 0.6, p=1, value=9)(np.ones((40, 50, 3), np.uint8), seed) == 9
        rows, columns = is_erased[0].any(axis=1), is_erased[0].any(axis=0)
        assert_same(is_erased, np.broadcast_to(np.outer(rows, columns), is_erased.shape))
        assert rows.tolist() == rows[:10].tolist() * 4
        assert (rows[:10].sum(), columns.sum()) == (4, 20)
        offsets.add((rows.tobytes(), columns.tobytes()))
    assert len(offsets) > 10


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return COCO(*write_coco(tmp_path_factory.mktemp("coco"), scenes()), fields=EVERYTHING)


NEAREST = {"interpolation": "nearest"}
MOVES = [
    T.Resize((70, 130), **NEAREST),
    T.RandomResizedCrop(90, (0.3, 1), **NEAREST),
    T.RandomCrop(70, pad_if_needed=True),
    T.CenterCrop((61, 151)),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomZoomOut(side_range=(1, 1.5)),
    T.RandomIoUCrop(0.6),
    T.ScaleJitter((100, 100), (0.8, 1.4), **NEAREST),
    T.RandomShortestSize([80, 100], **NEAREST),
    T.LetterBox(110, fill=0, **NEAREST),
    T.RandomRotation(40),
    T.RandomRotation(40, expand=True),
    T.RandomAffine(10, (0.2, 0.2), (0.8, 1.2), 10),
    T.RandomPerspective(0.3, **NEAREST),
    T.RandomApply([T.RandomCrop(64, padding=30)]),
    T.SanitizeBoundingBoxes(),
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(MOVES), max_size=4), st.integers(0, 8), st.integers(0, 99))
def test_a_painted_rectangle_lies_under_its_box_and_is_its_mask(painted, steps, mosaic_at, seed):
    if mosaic_at <= len(steps):
        steps.insert(mosaic_at, T.Mosaic(120, p=0.8, scale=0.8, fill=0, **NEAREST))
    drops_visible = any(isinstance(x, T.RandomIoUCrop | T.SanitizeBoundingBoxes) for x in steps)
    loader = Loader(painted, None, transform=T.Compose(steps), seed=seed, output="numpy")
    for image, target in loader:
        assert drops_visible or set(np.unique(image[0])) <= {0, *target["labels"]}
        for box, label, mask, points in zip(*target.values(), strict=True):
            assert_same(mask, (image[0] == label).astype(np.uint8))
            if box[2] > box[0] and box[3] > box[1]:
                ys, xs = np.nonzero(mask)
                margin = 1.5 * len(steps)
                assert (np.stack([xs, ys], axis=1) + 0.5 >= box[:2] - margin).all()
                assert (np.stack([xs, ys], axis=1) + 0.5 <= box[2:] + margin).all()
                seen = points[points[:, 2] > 0, :2]
                assert ((seen >= box[:2] - margin) & (seen <= box[2:] + margin)).all()


def test_without_warps_a_box_is_tight(painted):
    transform = T.Mosaic(120, fill=0, **NEAREST) | T.RandomHorizontalFlip()
    for _, target in Loader(painted, None, transform=transform, output="numpy", seed=0):
        for box, mask in zip(target["boxes"], target["masks"], strict=True):
            if mask.any():
                ys, xs = np.nonzero(mask)
                around = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
                np.testing.assert_allclose(box, around, atol=1)


def test_a_mirror_trades_left_for_right_and_two_mirrors_do_not(painted):
    def points(transform):
        return list(Loader(painted, None, transform=transform, output="numpy"))[1][1]["keypoints"]

    plain, width = points(None), painted[1][0].shape[1]
    expected = plain[:, [1, 0, 2]] * (-1, 1, 1) + (width - 1, 0, 0)
    np.testing.assert_allclose(points(T.RandomHorizontalFlip(1)), expected)
    turned = points(T.RandomHorizontalFlip(1) | T.RandomVerticalFlip(1))
    np.testing.assert_allclose(turned[..., 0], width - 1 - plain[..., 0])


def test_a_point_that_is_cut_off_stays_invisible():
    data = Arrays(x=np.zeros((1, 20, 20, 3), np.uint8), p=np.array([[[3, 10, 2], [10, 10, 1]]]))
    fields, transform = [Image("x"), Keypoints("p")], T.CenterCrop(10) | T.Pad(5)
    [(_, points)] = Loader(data, None, fields=fields, transform=transform)
    assert points.tolist() == [[3, 10, 0], [10, 10, 1]]


def test_a_mosaic_joins_four_samples_and_repeats_on_any_rank_and_after_a_resume(painted):
    source = painted.subset(range(1, 12))
    owner = {int(x): n for n in range(len(source)) for x in source[n][1]["labels"]}

    def make(**options):
        return Loader(source, None, transform=T.Mosaic(64, scale=0.25), seed=5, **options)

    whole = list(make(num_workers=0))
    for index, (_, target) in enumerate(whole):
        samples = {owner[label] for label in target["labels"].tolist()}
        assert len(samples) == 4
        assert index in samples
    assert_same(list(make(cache_bytes=2**24)), whole)
    assert_same(list(make(rank=1, world_size=2, tail="exact")), whole[1::2])
    first, resumed = make(), make()
    next(iterator := iter(first)), next(iterator)
    resumed.load_state_dict(first.state_dict())
    assert_same(list(resumed), whole[2:])


def test_a_bad_partner_costs_no_good_sample(tmp_path):
    images, annotations = write_coco(tmp_path, scenes(6))
    (images / "003.png").write_bytes(b"broken")
    source, mosaic = COCO(images, annotations), T.Mosaic(32)
    loader = Loader(source, None, transform=mosaic, on_error="skip", seed=0)
    with pytest.warns(UserWarning, match="003.png"):
        assert len(list(loader)) == 5
    assert [error.index for error in loader.errors] == [3]
    with pytest.raises(ValueError, match=r"003\.png \(sample 3"):
        list(Loader(source, None, transform=mosaic, seed=0))


def test_a_mosaic_takes_no_partner_that_a_sampler_holds_out(painted):
    with pytest.raises(ValueError, match=r"dataset\.subset"):
        Loader(painted, sampler=torch.utils.data.SubsetRandomSampler([1, 2]), transform=T.Mosaic(8))
    part = torch.utils.data.Subset(painted, [1, 2])
    allowed = {*painted[1][1]["labels"], *painted[2][1]["labels"]}
    for _, target in Loader(part, None, transform=T.Mosaic(32), output="numpy"):
        assert set(target["labels"]) <= allowed


def test_class_masks_follow_a_mosaic_and_an_iou_crop():
    levels = RNG.integers(1, 200, (6, 30, 40), np.uint8)
    data = Arrays(x=levels[..., None], y=levels.astype(np.int32), b=np.tile([5, 5, 30, 25], (6, 1)))
    transform = T.Mosaic(48, scale=0.6, fill=0, **NEAREST) | T.RandomIoUCrop()
    fields = [Image("x"), Mask("y"), Boxes("b")]
    for image, mask, _ in Loader(data, None, fields=fields, transform=transform, output="numpy"):
        assert_same(mask, image[0].astype(np.int32))


def test_caches_callables_and_views_change_no_box(painted):
    def epoch(transform, **options):
        return list(Loader(painted, 5, transform=transform, seed=2, **options))

    first, last = T.Resize(50) | T.RandomIoUCrop(), T.RandomHorizontalFlip() | T.Resize((9, 9))
    expected = epoch(first | last)
    assert_same(epoch(first | last, cache_bytes=2**24), expected)
    assert_same(epoch(first | (lambda image: image) | last), expected)
    assert_same(epoch(first | last, sample_transform=lambda sample, rng: sample), expected)
    (small, _), targets = epoch(first | T.Views(T.Resize((9, 9)), T.Resize((18, 18))))[0]
    assert small.shape == (5, 3, 9, 9)
    torch.testing.assert_close(2 * targets[1]["boxes"][0], targets[1]["boxes"][1])


def test_images_of_unequal_size_come_as_a_list_or_padded(painted):
    images, targets = next(iter(Loader(painted, 3, transform=T.ToTensor())))
    assert [x.shape[1:] for x in images] == [painted[n][0].shape[:2] for n in range(3)]
    assert targets[0]["boxes"].shape == (0, 4)
    assert targets[0]["masks"].shape == (0, *images[0].shape[1:])
    assert targets[0]["keypoints"].shape == (0, 3, 3)

    fields = [Boxes("boxes", pad=-1), "labels", Image("image", pad=-2)]
    for transform in (T.ToTensor(), T.ToTensor(channels_last=True), T.ToTensor() | (lambda x: x)):
        boxes, labels, padded = next(iter(Loader(painted, 3, fields=fields, transform=transform)))
        for row, (image, target) in enumerate(zip(images, targets, strict=True)):
            count, (_, height, width) = len(target["labels"]), image.shape
            assert_same(padded[row, :, :height, :width], image)
            assert (padded[row] == -2).sum() == padded[row].numel() - image.numel()
            assert_same(boxes[row, :count], target["boxes"])
            assert labels[row].tolist() == [*target["labels"], *[-1] * (boxes.shape[1] - count)]


@pytest.mark.parametrize(
    ("transform", "image"),
    [
        (RECIPE, "image"),
        (T.RandomShortestSize([40, 50]) | T.ToTensor("float16", channels_last=True), "image"),
        (T.RandomIoUCrop() | T.ToTensor(channels_last=True), Image("image", pad=-1)),
        (T.Mosaic(64, p=0.7) | T.RandomAffine(10) | T.GridMask((5, 20), p=1), "image"),
        (T.Mosaic(64) | (lambda x: 255 - x) | T.LetterBox((30, 40)) | T.ToTensor(), "image"),
    ],
)
def test_the_gpu_gives_the_cpus_batches(any_gpu, painted, transform, image):
    check_like_cpu(painted, 5, epochs=2, fields=[image, EVERYTHING[1]], transform=transform)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (T.Pad(2, padding_mode="reflect"), "would repeat objects"),
        (T.Pillow(lambda image: image), "cannot follow"),
        (v2.ElasticTransform(), "can follow only native steps"),
        ({"image": T.Resize(9)}, "only one pipeline"),
        ((lambda image: image) | T.RandomIoUCrop(), "before any callable"),
        ((lambda image: image) | T.Mosaic(9), "only native steps can come before Mosaic"),
        (T.RandomApply([T.Mosaic(9)]), "its own p"),
        (T.RandomApply([T.ConvertBoundingBoxFormat("xywh")]), "left to chance"),
    ],
)
def test_what_boxes_cannot_follow_is_refused(painted, transform, message):
    with pytest.raises(ValueError, match=message):
        Loader(painted, transform=transform)


def test_steps_that_need_more_than_an_image_say_so(painted):
    for step in (T.RandomIoUCrop(), T.SanitizeBoundingBoxes(), T.Mosaic(8)):
        with pytest.raises(ValueError, match="only in the transform= of a Loader"):
            step(IMAGE)
    with pytest.raises(TypeError, match="call it inside such a function"):
        Loader(painted, sample_transform=v2.RandomHorizontalFlip())
    with pytest.raises(ValueError, match="needs boxes"):
        Loader(painted, fields="image", transform=RECIPE)
    with pytest.raises(ValueError, match="not their boxes"):
        Loader(painted, batch_transform=T.CutMix(num_classes=3), fields=["image", "boxes"])


def test_labels_that_would_be_left_behind_are_refused():
    data = Arrays(x=IMAGE[None], b=BOXES[None], names=np.arange(len(BOXES))[None])

    def make(labels):
        fields = [Image("x"), Boxes("b", labels=labels), Array("names", "int16")]
        return Loader(data, None, fields=fields, transform=T.SanitizeBoundingBoxes(9))

    with pytest.raises(ValueError, match=r"labels=\['names'\]"):
        make(())
    with pytest.raises(ValueError, match="name 'nmaes'; add that"):
        make("nmaes")
    [(_, boxes, names)] = make("names")
    assert len(boxes) == len(names) < len(BOXES)
    assert names.dtype == torch.int16
    assert len(next(iter(make(None)))[2]) == len(BOXES)
