"""The GPU's steps give the CPU's bits, floats included."""

import numpy as np
import pytest
import torch
from gpus import check_like_cpu, to_cpu
from helpers import MEAN, STD, TRAIN, encode, picture, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from turboloader import Arrays, DataError, Image, ImageFiles, Loader, Mask
from turboloader import transforms as T
from turboloader._gpu import pinned

ANY_TYPE = [
    T.RandomResizedCrop((21, 30)),
    T.RandomResizedCrop(48, interpolation="bicubic"),
    T.Resize((17, 64), "lanczos"),
    T.Resize((50, 19), "nearest"),
    T.RandomVerticalFlip() | T.Resize((9, 40), "hamming"),
    T.CenterCrop(24),
    T.CenterCrop((12, 70)),
    T.RandomCrop(20, padding=4, pad_if_needed=True, padding_mode="reflect"),
    T.Pad((1, 2, 3, 4), fill=7),
    T.Pad(5, padding_mode="edge"),
    T.Pad((0, 3), padding_mode="symmetric"),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.GaussianBlur((5, 9), (0.3, 2)),
    T.RandomRotation(40, fill=9),
    T.RandomRotation(40, "bicubic"),
    T.RandomAffine(0, (0.2, 0.2), (0.7, 1.4)),
    T.RandomAffine(20, shear=10, interpolation="bilinear", fill=200),
    T.RandomPerspective(p=0.8),
    T.RandomErasing(0.8, value=3),
    T.RandomErasing(0.8, value="random"),
]
NOISE = [T.GaussianNoise(0.02, 0.2), T.GaussianNoise(clip=False)]
COLOR = [
    T.ColorJitter(0.6, 0.6, 0.6, 0.4),
    T.RandomGrayscale(0.5),
    T.Grayscale(),
    T.Grayscale(3),
    T.RandomAdjustSharpness(2.5),
    T.RandomAutocontrast(0.8) | T.RandomInvert(),
    T.RandomEqualize(0.8),
    T.RandomPosterize(3) | T.RandomSolarize(100),
    T.RandAugment(3, 20),
    T.TrivialAugmentWide(interpolation="bilinear"),
    T.AutoAugment(),
]
ENDINGS = [
    T.Compose([]),
    *(
        T.ToTensor(dtype, channels_last) | T.Normalize(0.4, 0.3)
        for dtype in ("float32", "float16", "bfloat16")
        for channels_last in (False, True)
    ),
]


def images(channels=3, dtype="uint8", size=(44, 36)):
    mode = {1: "L", 3: "RGB"}.get(channels, "RGBA")
    pixels = np.stack([np.atleast_3d(picture(size, seed, mode)) for seed in range(12)])
    pixels = np.concatenate([pixels] * 2, 3)[..., :channels]
    scale, offset = {"uint16": (257, 0), "int16": (200, -25000), "float32": (1 / 255, 0)}.get(
        dtype, (1, 0)
    )
    return (pixels.astype(float) * scale + offset).astype(dtype)


def check(pixels, transform, mode=None, **arguments):
    fields = Image("x", mode, "HWC")
    stats = check_like_cpu(Arrays(x=pixels), fields=fields, transform=transform, **arguments)
    assert stats["split"]["x"]["cpu"] == ["read"]
    return stats


@pytest.mark.parametrize("step", ANY_TYPE + NOISE + COLOR, ids=repr)
def test_each_step_on_grey_colour_and_alpha(any_gpu, step):
    for channels, mode in ((1, None), (3, None), (4, "RGBA")):
        check(images(channels), step, mode)


@pytest.mark.parametrize("step", ANY_TYPE + NOISE, ids=repr)
def test_each_step_on_wide_types_and_many_channels(any_gpu, step):
    for dtype in ("uint8", "float32") if step in NOISE else ("uint8", "uint16", "int16", "float32"):
        check(images(5, dtype), step)
    check(images(), T.ToTensor("float16") | step)


@pytest.mark.parametrize("ending", ENDINGS, ids=repr)
def test_every_type_and_layout_of_result(any_gpu, ending):
    for size in ((44, 36), (15, 13), (300, 200)):
        for pixels in (images(1, size=size), images(size=size), images(2, "int16", size)):
            check(pixels, ending)
    per_channel = ending | T.Normalize(MEAN, STD) if not ending.transforms else ending.transforms[0]
    for first in (T.Compose([]), T.RandomResizedCrop(20), T.RandomHorizontalFlip()):
        pipeline = first | per_channel | T.Normalize(MEAN, STD) | T.RandomErasing(value="random")
        check(images(), pipeline)
        [found, _], [expected, _] = (
            Loader(Arrays(x=images()), 8, transform=pipeline, device=x) for x in ("cuda", None)
        )
        assert found.stride() == expected.stride()


@pytest.mark.slow
@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(ANY_TYPE + NOISE + COLOR), max_size=5),
    st.sampled_from(ENDINGS),
    st.lists(st.sampled_from(ANY_TYPE + NOISE), max_size=2),
    st.sampled_from(["L", "RGB", "RGBA"]),
)
def test_any_pipeline(any_gpu, before, ending, after, mode):
    check(images(4), T.Compose([*before, ending, *after]), mode)


def test_masks_follow(any_gpu, tmp_path):
    transform = T.RandomResizedCrop(30) | T.RandomRotation(30) | T.ColorJitter(0.3) | T.ToTensor()
    for dtype in ("uint8", "int16", "int64", "float64", "bool"):
        source = Arrays(x=images(), y=(images(1)[..., 0] // 64).astype(dtype))
        stats = check_like_cpu(source, fields=[Image("x"), Mask("y")], transform=transform)
        assert len(stats["split"]["y"]["gpu"]) == 4
    files, masks = (
        [
            write(tmp_path / f"{n}.{kind}", encode(picture((99, 90), n, mode), kind))
            for n in range(5)
        ]
        for kind, mode in (("jpeg", "RGB"), ("png", "P"))
    )
    check_like_cpu(ImageFiles(files, masks=masks), fields=["image", "mask"], transform=transform)


def test_the_tail_after_the_last_callable_goes_to_the_gpu(any_gpu, folder):
    def darken(image):
        return image // 2

    crop, jitter = T.RandomResizedCrop(32), T.ColorJitter(0.4, 0.4)
    pipeline = crop | darken | T.RandomVerticalFlip() | darken | jitter | T.ToTensor()
    stats = check_like_cpu(folder, transform=pipeline)
    names = list(map(repr, pipeline.transforms))
    assert stats["split"] == {"image": {"cpu": ["read", "decode", *names[:4]], "gpu": names[4:]}}
    assert stats["bytes_uploaded"] < 21 * 32 * 32 * 3 * 4 * 0.8

    assert check_like_cpu(folder, transform=TRAIN | darken)["split"]["image"]["gpu"] == []
    check_like_cpu(folder, transform=TRAIN | darken | T.RandomErasing() | T.ToTensor("bfloat16"))
    check_like_cpu(folder, transform=crop | T.RandomApply([darken]) | jitter | T.ToTensor())
    assert check_like_cpu(folder, transform=crop | darken | jitter)["split"]["image"]["gpu"]
    by_sample = check_like_cpu(folder, transform=TRAIN, sample_transform=lambda sample, rng: sample)
    assert by_sample["split"]["image"]["gpu"] == []


def test_views_share_a_file_whichever_side_makes_them(any_gpu, folder):
    crop = T.RandomResizedCrop(20) | T.ColorJitter(0.4) | T.ToTensor()
    stats = check_like_cpu(folder, transform=T.Views(crop, TRAIN))
    assert stats["split"]["image[1]"]["gpu"] == ["decode", *map(repr, TRAIN.transforms)]
    assert stats["gpu_decoded_samples"] == 14
    with_callable = T.RandomResizedCrop(16) | np.flipud | crop
    stats = check_like_cpu(folder, transform=T.Views(with_callable, crop, crop | torch.neg))
    assert stats["gpu_decoded_samples"] == 0
    assert [len(each["gpu"]) for each in stats["split"].values()] == [3, 3, 0]


def test_a_large_image_is_made_small_before_it_is_sent(any_gpu):
    pixels = np.tile(images()[:4], (1, 25, 25, 1))
    for pipeline in (TRAIN, T.Resize(40) | T.RandAugment(), T.Resize(40, "nearest")):
        stats = check(pixels, pipeline)
        assert stats["cpu_resized_samples"] > 0
    assert stats["bytes_uploaded"] < pixels.nbytes / 100
    assert check(pixels, T.ToTensor())["cpu_resized_samples"] == 0


def test_a_batch_larger_than_a_slab_or_the_scratch_memory_comes_in_waves(any_gpu):
    check(np.tile(images()[:3], (8, 25, 25, 1)), T.RandomVerticalFlip(), batch_size=24)
    grown = T.ToTensor() | T.Resize((1500, 1500), "nearest") | T.Pad(1) | T.Resize(9, "nearest")
    check(images(), grown, batch_size=12)


def test_samples_that_take_turns_in_the_scratch_memory_share_a_slab(emulated_gpu, monkeypatch):
    sizes, allocate = [], pinned._allocate
    monkeypatch.setattr(pinned, "_allocate", lambda n, gpu: sizes.append(n) or allocate(n, gpu))
    monkeypatch.setattr(
        emulated_gpu, "launch", lambda *launch: emulated_gpu.launches.append(launch)
    )
    grown = T.Resize((5000, 5000), "nearest") | T.Resize(9, "nearest")
    list(Loader(Arrays(x=images()), 12, transform=grown, device="cuda"))
    assert (len(sizes), len(emulated_gpu.launches)) == (1, 4 * 4)


def test_the_samples_of_a_batch_share_their_launches(emulated_gpu, folder):
    next(iter(Loader(folder, 21, transform=TRAIN, device="cuda")))
    assert emulated_gpu.launches == [
        "decode_blocks",
        "compose_pixels",
        "filter",
        "filter",
        "convert_levels",
    ]


@pytest.mark.parametrize("transform", [None, T.ToTensor(channels_last=True), T.RandomCrop(110)])
def test_errors_are_the_cpus(any_gpu, folder, transform):
    messages = []
    for device in ("cuda", None):
        with pytest.raises(DataError) as raised:
            list(Loader(folder, 4, transform=transform, device=device))
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=3), T.CutMix(num_classes=3)], ids=repr)
def test_mixing(any_gpu, folder, mix):
    found, expected = (
        list(Loader(folder, 8, True, transform=TRAIN, batch_transform=mix, seed=1, device=device))
        for device in ("cuda", None)
    )
    torch.testing.assert_close(to_cpu(found), expected)
