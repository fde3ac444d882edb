"""torch's and torchvision's data sets and transforms on the native path, and when they are not."""

import numpy as np
import PIL.Image
import pytest
import timm
import torch
from helpers import SMALL, TRAIN, assert_same, encode, flat, picture, write
from torch.utils import data
from torchvision import datasets, models
from torchvision import transforms as v1
from torchvision.transforms import v2
from writers import write_hdf5, write_tar

from turboloader import (
    HDF5,
    Array,
    Arrays,
    DataError,
    Image,
    ImageFolder,
    Index,
    Loader,
    WebDataset,
)
from turboloader import transforms as T

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TO_FLOAT = v2.ToDtype(torch.float32, scale=True)


def shared_recipes(t):
    return [
        [t.Resize(40, max_size=50), t.CenterCrop((30, 20)), t.ToTensor(), t.Normalize(MEAN, STD)],
        [t.Resize((9, 30), PIL.Image.NEAREST, antialias=False), t.PILToTensor()],
        [
            t.Compose([t.CenterCrop(20), t.RandomHorizontalFlip(1)]),
            t.RandomVerticalFlip(1),
            t.ToTensor(),
        ],
        [
            t.CenterCrop(9),
            t.Pad([1, 2, 3, 4], (9, 8, 7)),
            t.Pad(2, padding_mode="reflect"),
            t.ToTensor(),
        ],
        [t.CenterCrop(9), t.RandomCrop((15, 13), [1, 2, 3, 4], fill=7), t.ToTensor()],
        [t.CenterCrop(60), t.RandomResizedCrop(20, (1, 1), (1, 1)), t.ToTensor()],
        [t.PILToTensor(), t.Resize((20, 30)), t.ConvertImageDtype(torch.float32)],
        [t.ToTensor(), t.Resize((50, 200), t.InterpolationMode.BICUBIC), t.Pad(1, 0.5)],
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The transform `ToTensor", "ignore:Anti-alias option")
@pytest.mark.parametrize("t", [v1, v2])
def test_known_recipes_run_natively_with_torchvisions_result(folder, t):
    modern = [
        [
            v2.ToImage(),
            v2.Resize((20, 30), v2.InterpolationMode.BICUBIC),
            TO_FLOAT,
            v2.ToPureTensor(),
        ],
        [v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.Identity()],
    ]
    for steps in shared_recipes(t) + modern:
        dataset = datasets.ImageFolder(folder, t.Compose(steps))
        [(expected, labels)] = data.DataLoader(dataset, 21)
        level = (
            1 if expected.dtype == torch.uint8 else 1 / 255 / (0.22 if expected.min() < -1 else 1)
        )
        for loader in (Loader(dataset, 21), Loader(folder, 21, transform=dataset.transform)):
            [(found, found_labels)] = loader
            assert loader.stats()["native"]
            assert_same(found_labels, labels)
            torch.testing.assert_close(found, expected, rtol=0, atol=2.01 * level)
            assert (found.float() - expected.float()).abs().mean() < 0.3 * level


@pytest.mark.parametrize(
    "make",
    [
        models.ResNet50_Weights.IMAGENET1K_V2.transforms,
        lambda: models.EfficientNet_B0_Weights.DEFAULT.transforms(crop_size=40, resize_size=33),
        lambda: models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=30),
        lambda: models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=None),
        models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms,
        lambda: timm.data.create_transform(48, interpolation="bicubic", crop_pct=0.9),
        lambda: timm.data.create_transform((3, 48, 32), crop_mode="squash"),
        lambda: timm.data.create_transform(48, use_prefetcher=True),
    ],
)
def test_the_transforms_that_come_with_models_run_natively(folder, make):
    dataset = datasets.ImageFolder(folder, make())
    expected = [images for images, _ in data.DataLoader(dataset)]
    for loader in (Loader(dataset), Loader(folder, transform=dataset.transform)):
        assert_same([images for images, _ in loader], expected)
        assert loader.stats()["native"]


def test_a_patched_step_of_timms_runs_in_python(folder, monkeypatch):
    monkeypatch.setattr(timm.data.MaybeToTensor, "__call__", lambda *_: torch.zeros(3, 2, 2))
    dataset = datasets.ImageFolder(folder, timm.data.create_transform(48))
    with pytest.warns(UserWarning, match="exactly MaybeToTensor"):
        assert_same(list(Loader(dataset, 21)), list(data.DataLoader(dataset, 21)))


@pytest.mark.filterwarnings("ignore:some samples have no native decoder")
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_rgb_converts_as_pillow_does(tmp_path, mode):
    image = picture(mode=mode)
    expected = v2.functional.pil_to_tensor(image.convert("RGB"))
    assert_same(T.RGB()(image), expected.numpy())
    path = write(tmp_path / "a.tif", encode(image, "TIFF"))
    after_callable = [] if mode in ("CMYK", "YCbCr") else [np.copy | T.RGB()]  # It loses the mode.
    for step in (T.RGB(), v2.RGB(), T.RandomChoice([T.RGB()]), *after_callable):
        loader = Loader([path], fields=Image("image", mode), transform=step)
        assert_same(list(loader), [expected[None]])
        assert loader.stats()["native"]


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("before", [[v2.ToImage()], [v2.ToImage(), TO_FLOAT]])
def test_torchvisions_rgb_drops_no_channel_of_a_tensor(channels, before):
    images = np.random.default_rng(0).integers(0, 256, (2, 6, 7, channels), np.uint8)
    steps = v2.Compose([*before, v2.RGB()])
    [found] = Loader(Arrays(x=images), 2, transform=steps)
    torch.testing.assert_close(found, torch.stack([*map(steps, images)]))


def test_rgb_refuses_channels_that_it_cannot_name():
    with pytest.raises(ValueError, match="colours of 5 channels"):
        T.RGB()(np.zeros((6, 6, 5), np.uint8))


class Cropper(v2.CenterCrop):
    def forward(self, image):
        return super().forward(image).transpose(PIL.Image.FLIP_TOP_BOTTOM)


@pytest.mark.parametrize(
    ("steps", "culprit"),
    [
        ([v2.CenterCrop(9), v1.Lambda(lambda image: image.rotate(90)), v1.ToTensor()], "Lambda"),
        ([v2.CenterCrop(9), v1.ToTensor(), v1.Grayscale()], "Grayscale.* on floats"),
        ([Cropper(9), v1.ToTensor()], "Cropper"),
        ([v2.CenterCrop(9), v2.ToImage(), v2.ToDtype(torch.float32)], "ToDtype"),
        ([v2.ToImage(), v2.Resize((9, 9), antialias=False)], "Resize.*antialias=False"),
        ([v2.ToImage(), v2.Resize((9, 9), v2.InterpolationMode.NEAREST)], "Resize"),
        ([v1.ToTensor(), v1.Resize((9, 9), v1.InterpolationMode.NEAREST)], "Resize"),
    ],
)
def test_an_unknown_step_runs_unchanged_and_is_named_once(folder, steps, culprit):
    dataset = datasets.ImageFolder(folder, v1.Compose(steps))
    [expected] = data.DataLoader(dataset, 21)
    for given, transform in ((dataset, None), (folder, dataset.transform)):
        with pytest.warns(UserWarning, match=f"exactly {culprit}"):
            loader = Loader(given, 21, transform=transform)
        assert not loader.stats()["native"]
        assert_same([list(batch) for batch in [*loader, *loader]], [expected] * 2)


@pytest.mark.filterwarnings("ignore:this loader runs in Python")
def test_an_unknown_random_step_follows_the_seed_and_bad_files_are_still_named(folder, tmp_path):
    transform = v2.Compose([v2.CenterCrop(9), v2.RandomPhotometricDistort(), v2.ToImage()])

    def batches(source, **arguments):
        return list(Loader(source, 4, True, transform=transform, seed=0, **arguments))

    before = torch.get_rng_state()
    assert_same(batches(folder), batches(folder, num_workers=2))
    assert torch.equal(torch.get_rng_state(), before)
    (tmp_path / "bad.jpg").touch()
    with pytest.raises(DataError, match=r"bad\.jpg") as raised:
        batches(tmp_path, num_workers=1)
    assert raised.value.index == 0


def test_wide_pixels_are_scaled_as_torchvision_scales_them():
    images = np.full((2, 5, 6, 1), 32767, np.int16)
    with pytest.warns(UserWarning, match="exactly ToDtype"):
        [found] = Loader(Arrays(x=images), 2, transform=TO_FLOAT)
    assert_same(found, torch.ones(2, 1, 5, 6))


def test_other_image_folders_run_in_python(folder):
    steps = v1.Compose([v1.CenterCrop(9), v1.ToTensor()])
    for dataset, why in [
        (datasets.ImageFolder(folder, steps, loader=lambda path: picture()), "its own loader"),
        (datasets.ImageFolder(folder, steps) + datasets.ImageFolder(folder, TRAIN), "transforms"),
    ]:
        with pytest.warns(UserWarning, match=why):
            assert_same(next(iter(Loader(dataset, 9))), next(iter(data.DataLoader(dataset, 9))))
    [(image, _)] = next(iter(Loader(datasets.ImageFolder(folder), collate_fn=list)))
    assert isinstance(image, PIL.Image.Image)


def test_an_image_folders_own_samples_count_and_may_change_between_passes(folder):
    dataset = datasets.ImageFolder(folder, v1.Compose([v1.CenterCrop(9), v1.ToTensor()]))
    dataset.samples = [(path, 100 + n) for n, (path, _) in enumerate(dataset.samples[::-4])]
    subset = data.Subset(dataset, [0, 1, 5])
    loader = Loader(subset, 9)
    assert_same(list(loader), list(data.DataLoader(subset, 9)))
    dataset.transform.transforms[0] = v1.CenterCrop(4)
    assert_same(list(loader), list(data.DataLoader(subset, 9)))
    subset.indices.append(2)
    dataset.samples[0] = dataset.samples[3]
    assert_same(list(loader), list(data.DataLoader(subset, 9)))
    assert loader.stats()["native"]


def test_our_transforms_go_with_torchvisions_image_folder(folder):
    expected = [list(batch) for batch in Loader(folder, 4, transform=TRAIN, seed=0)]
    for loader in (
        Loader(datasets.ImageFolder(folder, TRAIN), 4, seed=0),
        Loader(datasets.ImageFolder(folder), 4, transform=TRAIN, seed=0),
    ):
        assert_same(list(loader), expected)


def test_sources_stay_native_inside_torchs_wrappers(folder, tmp_path):
    members = [("a.png", encode(picture(), "PNG")), ("a.cls", b"77")]
    shard = WebDataset(write_tar(tmp_path / "a.tar", members), fields=["png", "cls"])
    loader = Loader(
        data.Subset(data.ConcatDataset([ImageFolder(folder), shard]), [21, 20]), 2, transform=SMALL
    )
    [(images, labels)] = loader
    assert (images.shape, labels.tolist(), loader.stats()["native"]) == (
        (2, 3, 8, 8),
        [77, 2],
        True,
    )

    stored = HDF5(write_hdf5(tmp_path / "a.h5", x=np.arange(5), y=np.zeros(5)))
    part, _ = data.random_split(data.ConcatDataset([stored, Arrays(x=np.arange(5, 9))]), [6, 3])
    with pytest.warns(UserWarning, match="different fields"):
        Loader(part)
    [(values, indices)] = Loader(part, 9, fields=[Array("x", "f4"), Index()])
    assert (values.tolist(), indices.tolist()) == (part.indices, list(range(6)))

    with pytest.raises(IndexError, match="9 is out of range"):
        Loader(data.Subset(stored, [9]))


def test_a_fault_inside_a_concatenation_names_its_file(folder, tmp_path):
    (tmp_path / "class/bad.jpg").parent.mkdir()
    (tmp_path / "class/bad.jpg").touch()
    both = data.ConcatDataset([ImageFolder(folder), ImageFolder(tmp_path)])
    with pytest.raises(DataError, match=r"bad\.jpg \(sample 21"):
        list(Loader(both, 4, transform=SMALL))


def test_parts_of_different_types_run_in_python():
    both = data.ConcatDataset([Arrays(x=np.arange(2)), Arrays(x=np.arange(2.0))])
    with pytest.warns(UserWarning, match="hold 'x' in different ways"):
        assert flat(Loader(both, 2)) == [0, 1, 0, 1]
