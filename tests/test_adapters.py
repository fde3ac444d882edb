"""T.Pillow and T.Albumentations give their libraries' results, and follow the loader's seed."""

import io
import pickle
import random

import albumentations as A
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import timm
import torch
from albumentations.pytorch import ToTensorV2
from helpers import MEAN, STD, assert_same, chw, encode, picture, write
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from writers import write_tar

from turboloader import Arrays, DataError, Image, ImageFiles, Loader, Mask, WebDataset
from turboloader import transforms as T

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 20, 24, 3), np.uint8)


def fitted(image):
    return PIL.ImageOps.fit(image, (20, 16))


def with_masks(*names, dtype=np.uint8):
    """Each mask is one of its image's channels."""
    masks = {name: IMAGES[..., n].astype(dtype) for n, name in enumerate(names)}
    return Arrays(x=IMAGES, **masks, fields=[Image("x"), *map(Mask, names)])


@pytest.mark.parametrize("mode", [None, "L", "RGBA", "CMYK"])
def test_pillow_gets_each_file_in_the_fields_mode(folder, mode):
    paths = sorted(folder.glob("*/*"))
    source = ImageFiles(paths, fields=Image("image", mode))
    step = T.Pillow(lambda image: fitted(image).convert("RGB"))
    [found] = loader = Loader(source, 21, transform=step, output="numpy")
    expected = [chw(step.lambd(PIL.Image.open(path).convert(mode or "RGB"))) for path in paths]
    assert_same(found, np.stack(expected))
    if mode in (None, "L"):
        assert loader.stats()["deferred_samples"] >= 14


def test_pillow_takes_images_from_records_and_from_arrays(tmp_path):
    jpeg = encode(picture(), "JPEG")
    shard = write_tar(tmp_path / "a.tar", [("0.jpg", jpeg)])
    expected = chw(fitted(PIL.Image.open(io.BytesIO(jpeg))))[None]
    for source in (WebDataset(shard, fields="jpg"), Arrays(x=np.frombuffer(jpeg, "u1")[None])):
        assert_same(list(Loader(source, transform=T.Pillow(fitted), output="numpy")), [expected])
    [modes] = Loader(Arrays(x=IMAGES[..., 0]), 6, transform=T.Pillow(lambda image: image.mode))
    assert modes == ["L"] * 6


def test_pillow_gets_upright_images_if_the_field_asks(tmp_path):
    (exif := PIL.Image.Exif())[274] = 6
    path = write(tmp_path / "a.jpg", encode(picture(), "JPEG", exif=exif))
    source = ImageFiles([path], fields=Image("image", exif=True))
    assert_same(list(Loader(source, transform=T.Pillow(lambda x: x))), list(Loader(source)))


def test_pillow_goes_anywhere_before_the_conversion(folder):
    mirror = T.Pillow(PIL.ImageOps.mirror)
    expected = list(Loader(folder, 21, transform=T.Resize((9, 9)) | T.RandomHorizontalFlip(1)))
    for step in (mirror, T.RandomApply([mirror], 1)):
        assert_same(list(Loader(folder, 21, transform=T.Resize((9, 9)) | step)), expected)
    views = T.Pillow(fitted) | T.Views(mirror, T.RandomHorizontalFlip(1))
    [((first, second), _)] = Loader(folder, 21, transform=views)
    assert_same(first, second)
    [found] = Loader(Arrays(x=IMAGES), 6, transform={"x": mirror}, output="numpy")
    assert_same(found, IMAGES[:, :, ::-1].transpose(0, 3, 1, 2))
    with pytest.raises(ValueError, match="before ToTensor"):
        T.ToTensor() | mirror


def test_deferral_does_not_change_what_timms_training_transform_gives(folder, monkeypatch):
    recipe = timm.data.create_transform(32, is_training=True, auto_augment="rand-m9", re_prob=0.5)
    deferred = Loader(folder, 8, transform=T.Pillow(recipe), seed=0)
    monkeypatch.setenv("TURBOLOADER_DEFER", "0")
    plain = Loader(folder, 8, transform=T.Pillow(recipe), seed=0)
    assert_same(list(deferred), list(plain))
    assert deferred.stats()["deferred_samples"] > plain.stats()["deferred_samples"] == 0


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_an_unknown_step_of_torchvisions_is_deferred_too(folder):
    steps = v1.Compose([v1.Lambda(fitted), v1.ToTensor()])
    list(loader := Loader(folder, 8, transform=steps))
    assert loader.stats()["deferred_samples"] >= 14


def test_a_bad_file_is_named_or_skipped_but_a_bad_function_raises(tmp_path):
    jpeg = encode(picture((300, 200)), "JPEG")
    paths = [write(tmp_path / f"{n}.jpg", x) for n, x in enumerate([jpeg, jpeg[:2000], b""])]
    with pytest.raises(DataError, match=r"1\.jpg.*truncated"):
        list(Loader(paths, 3, transform=T.Pillow(fitted)))
    with pytest.raises(DataError, match=r"0\.jpg.*too large"):
        list(Loader(paths, 3, transform=T.Pillow(fitted), max_sample_bytes=2 * len(jpeg)))
    with pytest.warns(UserWarning, match=r"[12]\.jpg"):
        [batch] = Loader(paths, 3, transform=T.Pillow(fitted), on_error="skip")
    assert len(batch) == 1
    with pytest.raises(ZeroDivisionError):
        list(Loader(paths, transform=T.Pillow(lambda _: 1 / 0), on_error="skip"))


def noisy(image, **_):
    return np.asarray(image) + np.uint8(random.randrange(99) + np.random.randint(99))


def random_recipe():
    steps = [A.RandomCrop(9, 9), A.OneOf([A.GaussNoise(), A.Affine(rotate=(-30, 30))], 1)]
    return T.Albumentations(A.Compose([*steps, A.Lambda(image=noisy)], seed=1))


@pytest.mark.parametrize(
    ("source", "step"),
    [
        (with_masks(), T.Pillow(v1.Compose([v1.RandomCrop(9), noisy]))),
        (with_masks(), random_recipe()),
        (with_masks("y"), random_recipe()),
    ],
)
def test_draws_depend_on_the_seed_and_the_epoch_alone(source, step):
    before = random.getstate()
    loader = Loader(source, 2, transform=step, seed=0)
    first, second = list(loader), list(loader)
    assert random.getstate() == before
    copied = pickle.loads(pickle.dumps(step))
    assert_same(list(Loader(source, 2, transform=copied, seed=0, num_workers=2)), first)
    for others in (second, list(Loader(source, 2, transform=step, seed=1))):
        assert not any(torch.equal(a[0], b[0]) for a, b in zip(first, others, strict=True))


@pytest.mark.parametrize("last", [[], [ToTensorV2()]])
def test_albumentations_gives_its_own_values(folder, last):
    compose = A.Compose([A.Resize(12, 14), A.HorizontalFlip(1), A.Normalize(MEAN, STD)])
    step = T.Albumentations(A.Compose([*compose.transforms, *last]))
    results = [compose(image=image, mask=image[..., 0].copy()) for image in IMAGES]
    images = torch.tensor(np.stack([chw(each["image"]) for each in results]))
    masks = torch.tensor(np.stack([each["mask"] for each in results]))
    assert_same(list(Loader(with_masks(), 6, transform=step)), [(images,)])
    assert_same(list(Loader(with_masks("y"), 6, transform=step)), [(images, masks)])
    samples = [(PIL.Image.fromarray(image), 0) for image in IMAGES]
    assert_same(next(iter(Loader(samples, 6, transform=step)))[0], images)
    [(found, _)] = Loader(datasets.ImageFolder(folder, step), 21)
    assert found.shape == (21, 3, 12, 14)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize("names", [["y"], ["y", "z"]])
def test_masks_move_with_their_image_before_in_and_after_albumentations(names, dtype):
    step = T.Albumentations(A.Compose([A.CropNonEmptyMaskIfExists(12, 12), A.D4()]))
    recipe = T.RandomCrop(16) | step | T.RandomCrop(8) | T.ToTensor(channels_last=True)
    [(images, *masks)] = Loader(with_masks(*names, dtype=dtype), 6, transform=recipe)
    assert images.is_contiguous(memory_format=torch.channels_last)
    levels = (255 * images).round().numpy().astype(dtype)
    assert_same([mask.numpy() for mask in masks], [levels[:, n] for n in range(len(names))])


def test_masks_are_never_left_behind():
    flip, mirror = T.Albumentations(A.Compose([A.HorizontalFlip()])), T.Pillow(PIL.ImageOps.mirror)
    for transform in (mirror, T.RandomApply([flip]), flip | flip, {"x": flip}):
        with pytest.raises(ValueError, match="mask"):
            Loader(with_masks("y"), transform=transform)
    for mask in (tv_tensors.Mask(IMAGES[0, ..., 0]), IMAGES[0, ..., 0]):
        for transform in (flip, mirror):
            with pytest.raises(ValueError, match="sample_transform"):
                list(Loader([(IMAGES[0], mask)], transform=transform))


def test_albumentations_refuses_what_it_cannot_run():
    with pytest.raises(TypeError, match=r"takes an albumentations\.Compose"):
        T.Albumentations([A.HorizontalFlip()])
    with pytest.raises(ValueError, match="expects bboxes"):
        T.Albumentations(A.Compose([A.HorizontalFlip()], A.BboxParams("coco")))
