"""Masks keep their class numbers, and follow their images."""

import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import MEAN, STD, assert_same, encode, picture, write
from torch.utils import data
from torchvision import tv_tensors
from torchvision.transforms import v2
from writers import write_tar

from turboloader import Arrays, DataError, ImageFiles, Loader, Mask
from turboloader import transforms as T

CLASSES = np.random.default_rng(0).integers(0, 21, (30, 41), np.uint8)


def with_palette(classes, **options):
    image = PIL.Image.fromarray(classes).convert("P")
    image.putpalette(np.random.default_rng(1).bytes(768))
    return encode(image, options.pop("file_format", "PNG"), **options)


@pytest.fixture
def pairs(tmp_path):
    """Each image is its own mask, in grey."""
    for n in range(6):
        classes = np.asarray(picture((60 + 7 * n, 80 - 5 * n), n, "L"))
        write(tmp_path / f"images/{n}.png", encode(PIL.Image.fromarray(classes), "PNG"))
        write(tmp_path / f"masks/{n}.png", with_palette(classes))
    return ImageFiles(tmp_path / "images", masks=tmp_path / "masks")


GEOMETRY = (
    T.RandomResize(40, 90, "nearest")
    | T.RandomRotation(30, expand=True, fill=7)
    | T.RandomChoice(
        [T.RandomAffine(9, (0.1, 0.1)), T.RandomPerspective(p=1, interpolation="nearest")]
    )
    | T.RandomCrop(70, pad_if_needed=True, padding_mode="reflect")
    | T.RandomHorizontalFlip()
    | T.RandomResizedCrop(32, interpolation="nearest")
)


def test_a_mask_gets_its_images_geometry(pairs):
    for source in (
        pairs,
        pickle.loads(pickle.dumps(pairs.subset([5, 0]))),
        data.ConcatDataset([pairs] * 2),
    ):
        [(images, masks)] = Loader(source, 12, transform=GEOMETRY)
        assert masks.shape == (len(source), 32, 32)
        assert_same(masks, images[:, 0])


def test_a_mask_is_sampled_at_the_nearest_pixel_and_takes_no_other_step(pairs):
    def recipe(how, *steps):
        turn = T.RandomApply([*steps, T.RandomRotation(40, how)], 0.7)
        return T.Compose([*steps, T.RandomResizedCrop(32, interpolation=how), turn])

    spoil = [
        T.ColorJitter(1, 1),
        T.GaussianBlur(5),
        T.GaussianNoise(),
        np.invert,
        T.RandomErasing(1),
    ]
    still = [T.ColorJitter()] * 4  # They keep the numbers of the steps that follow.
    smooth = (
        recipe("bicubic", *spoil) | T.Grayscale(3) | T.ToTensor("float16") | T.Normalize(MEAN, STD)
    )
    [(_, masks)] = Loader(pairs, 6, seed=0, transform=smooth)
    [(expected, _)] = Loader(pairs, 6, seed=0, transform=recipe("nearest", *still))
    assert_same(masks, expected[:, 0])


def test_a_mask_follows_the_geometry_of_a_policy():
    source = Arrays(x=np.full((200, 20, 20, 1), 200, np.uint8), y=np.ones((200, 20, 20), np.uint8))
    policy = T.TrivialAugmentWide(fill={"image": 13, "mask": 255})
    [(images, masks)] = Loader(source, 200, fields=["x", Mask("y")], transform=policy, seed=0)
    moved = (masks == 255).flatten(1).any(1)
    assert 40 < moved.sum() < 100
    assert_same((images[moved, 0] == 13), masks[moved] == 255)
    assert masks.unique().tolist() == [1, 255]


@pytest.mark.parametrize(
    "fill",
    [
        {"image": (1, 2, 3), "mask": 255},
        {tv_tensors.Mask: 255, "others": (1, 2, 3)},
        {PIL.Image.Image: (1, 2, 3), Mask: 255},
    ],
)
def test_padding_takes_a_fill_for_each(pairs, fill):
    [(images, masks)] = Loader(pairs, 6, transform=T.RandomCrop(100, pad_if_needed=True, fill=fill))
    is_padding = (images == torch.tensor([1, 2, 3])[:, None, None]).all(1)
    assert is_padding.any()
    assert (masks[is_padding] == 255).all()
    assert_same(masks[~is_padding], images[:, 0][~is_padding])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "f2", "f4", "f8", ">i4", "?"])
@pytest.mark.parametrize("shape", [(30, 41), (1, 30, 41), (30, 41, 1)])
def test_masks_in_arrays_keep_their_type_and_every_bit(dtype, shape):
    values = (
        np.array([2**53 + 1, 2**24 + 1, 3, 0] * 6).astype(dtype)[CLASSES]
        if "i" in dtype
        else CLASSES.astype(dtype)
    )
    fill = 1 if dtype in "u2?" else -100
    steps = T.Pad(2, {"mask": fill}) | T.RandomRotation((90, 90), expand=True) | T.Resize((90, 68))
    source = Arrays(y=values.reshape(1, *shape), fields=Mask("y"))
    expected = np.rot90(np.pad(values, 2, constant_values=fill)).repeat(2, 0).repeat(2, 1)
    [found] = Loader(source, transform=steps, output="numpy")
    assert_same(found[0], expected.astype(found.dtype))
    assert found.dtype == values.dtype.newbyteorder("=")
    assert source[0].shape == (30, 41)


@pytest.mark.filterwarnings("ignore:.*Pillow")
def test_encoded_masks_keep_their_numbers(tmp_path):
    grey = PIL.Image.fromarray(CLASSES)
    wide = CLASSES.astype(np.uint16) * 999
    for content, expected, is_native in [
        (with_palette(CLASSES, transparency=3), CLASSES, True),
        (with_palette(CLASSES % 4, bits=2), CLASSES % 4, True),
        (encode(grey, "PNG"), CLASSES, True),
        (encode(PIL.Image.fromarray(CLASSES > 9), "PNG"), np.uint8(CLASSES > 9), True),
        (encode(PIL.Image.fromarray(wide), "PNG"), wide, True),
        (encode(grey.convert("RGB"), "PNG"), CLASSES, False),
        (with_palette(CLASSES, file_format="BMP"), CLASSES, False),
        (encode(PIL.Image.fromarray(CLASSES > 9), "TIFF"), np.uint8(CLASSES > 9), False),
        (encode(PIL.Image.fromarray(wide * np.int32(999)), "TIFF"), wide * np.int32(999), False),
    ]:
        path = write(tmp_path / "mask", content)
        loader = Loader(
            ImageFiles([path]), fields=Mask("image"), transform=T.CenterCrop(28), output="numpy"
        )
        assert_same(list(loader), [expected[None, 1:-1, 6:-7]])
        assert loader.stats()["fallback_samples"] == (not is_native)


def test_every_kind_of_one_channel_png_gives_pillows_numbers(public_data):
    paths = sorted((public_data / "formats/png/pngsuite").glob("*.png"))
    chosen = [path for path in paths if path.name[4:6] in ("0g", "3p")]
    assert len(chosen) > 50
    for path in chosen:
        found = ImageFiles([path], fields=Mask("image"))[0]
        np.testing.assert_array_equal(found, np.array(PIL.Image.open(path)).astype(int), str(path))


def test_masks_come_from_shards_too(tmp_path):
    members = {"a.jpg": encode(picture((41, 30)), "JPEG"), "a.seg.png": with_palette(CLASSES)}
    path = write_tar(tmp_path / "a.tar", members.items())
    [(masks, _)] = Loader(path, fields=[Mask("seg.png"), "jpg"], transform=T.RandomVerticalFlip(1))
    assert_same(masks[0].numpy(), CLASSES[::-1])


def test_bad_masks_are_named(pairs, tmp_path):
    for content, cause in [
        (with_palette(CLASSES), "it has 41x30 pixels, but the field before it has 74x70"),
        (encode(picture((74, 70)), "PNG"), "found RGB colours; save it as a palette or grey PNG"),
        (with_palette(CLASSES)[:-40], "truncated"),
    ]:
        path = write(tmp_path / "masks/2.png", content)
        with pytest.raises(DataError, match=cause) as raised:
            list(Loader(pairs, 6, transform=T.CenterCrop(20)))
        assert (raised.value.path, raised.value.index, raised.value.field) == (str(path), 2, "mask")


def test_a_fill_that_a_mask_might_not_hold_makes_it_int64(pairs):
    for source in (
        pairs,
        Arrays(x=CLASSES[None], y=-CLASSES[None].astype("i1"), fields=["x", Mask("y")]),
    ):
        _, masks = next(
            iter(Loader(source, transform=T.RandomApply([T.Pad(1, {"mask": -300})], 1)))
        )
        assert_same(
            masks[0].numpy(), np.pad(source[0][1].astype(np.int64), 1, constant_values=-300)
        )


@pytest.mark.parametrize("t", [T, v2])
def test_torchvisions_masks_follow_in_a_python_data_set(t):
    sample = tv_tensors.Image(CLASSES), 5, tv_tensors.Mask(CLASSES.astype(np.int64))
    steps = t.Compose([t.RandomCrop(20), t.RandomHorizontalFlip(), t.RandomInvert(1)])
    [(images, _, masks)] = Loader(data.Subset([sample], [0] * 8), 8, transform=steps)
    assert torch.equal(masks, 255 - images[:, 0].long())


def test_what_would_part_a_mask_from_its_image_is_not_silent(pairs):
    with pytest.raises(ValueError, match="changed an image's size"):
        list(Loader(pairs, transform=lambda image: image[::2]))
    for transform, message in [
        ({"image": T.RandomHorizontalFlip()}, "no longer line up"),
        ({"image": T.RandomCrop(9), "mask": T.RandomCrop(9)}, "no longer line up"),
        ({"image": T.CenterCrop(9), "mask": T.Resize((9, 9))}, "no longer line up"),
        (T.Pad(1, (1, 2, 3)), "give the mask its own"),
        (v2.ElasticTransform(), "none is exactly ElasticTransform"),
        (T.Pad(1, {"mask": 2.5}), "no class number"),
        (T.ToTensor() | v2.RandomHorizontalFlip(), "masks cannot follow"),
        (v2.Pad(1, {tv_tensors.Image: 1, "others": 0}), "before any ToImage"),
        ({"mask": np.invert}, "would never run"),
    ]:
        with pytest.raises(ValueError, match=message):
            Loader(pairs, transform=transform)
    with pytest.raises(ValueError, match="holds no masks"):
        Arrays(y=np.zeros((2, 5, 5, 3)), fields=Mask("y"))


def test_a_dict_of_transforms_that_keeps_masks_aligned_is_taken(pairs):
    crop = T.Resize(30) | T.CenterCrop(20)
    [(_, expected)] = Loader(pairs, 6, transform=crop)
    [(_, masks)] = Loader(pairs, 6, transform={"image": crop | T.ColorJitter(0.5), "mask": crop})
    assert_same(masks, expected)
    _, masks = next(iter(Loader(pairs, transform={"image": T.ColorJitter(0.5) | T.Resize(9)})))
    assert_same(masks[0].numpy(), pairs[0][1])


def test_torchvisions_segmentation_recipe_runs_natively(pairs):
    def geometry(t, fill):
        return [t.RandomResize(30, 60), t.RandomCrop(50, pad_if_needed=True, fill=fill)]

    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    steps = geometry(v2, {tv_tensors.Mask: 255, "others": 0})
    theirs = v2.Compose([v2.ToImage(), *steps, v2.ToDtype(types, scale=True)])
    ours = T.Compose(geometry(T, {"mask": 255})) | T.ToTensor()
    [found], [(images, masks)] = (Loader(pairs, 6, seed=0, transform=x) for x in (theirs, ours))
    assert_same(found, (images, masks.long()))


def paired(root, images, masks, *given):
    for name in (*images, *masks):
        write(root / name, b"")
    source = ImageFiles(root / given[0], masks=root / given[1])
    places = [
        [source._locate(n, field).path for field in ("image", "mask")] for n in range(len(source))
    ]
    return [tuple(path.removeprefix(f"{root}/") for path in pair) for pair in places]


@pytest.mark.parametrize(
    ("images", "masks", "given"),
    [
        (["i/a.b.jpg", "i/a.jpg"], ["m/a.b.png", "m/a.png", "m/spare.png"], ("i", "m")),
        (
            ["i/x/1.jpg", "i/y/1.jpg", "i/y/2.jpg"],
            ["m/x/1.png", "m/y/1.png", "m/2.png"],
            ("i", "m"),
        ),
        (["d/1.jpg", "d/2.jpg"], ["d/1.png", "d/2.png"], ("d/*.jpg", "d")),
        (["i/val/1.jpg"], ["m/val/1.png", "m/train/1.png"], ("i/val", "m/**/*.png")),
    ],
)
def test_masks_are_paired_by_name(tmp_path, images, masks, given):
    assert paired(tmp_path, images, masks, *given) == list(zip(images, masks, strict=False))


def test_an_image_without_one_mask_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"names like one.png.*i/1\.jpg"):
        paired(tmp_path / "a", ["i/1.jpg"], ["m/one.png"], "i", "m")
    with pytest.raises(ValueError, match=r"mask of .*i/1\.jpg is among"):
        paired(tmp_path / "b", ["i/1.jpg"], ["m/1.png", "m/1.bmp"], "i", "m")
    with pytest.raises(ValueError, match="used more than once"):
        paired(tmp_path / "c", ["i/x/1.jpg", "i/y/1.jpg"], ["m/1.png"], "i", "m")
    with pytest.raises(ValueError, match="each of 2 paths, found 1"):
        ImageFiles(["a", "b"], masks=["c"])
    assert ImageFiles(["a"], [5], ["b"])._fields.names == ["image", "label", "mask"]
