"""Colour changes, warps and blurs of a deferred image give Pillow's very bits."""

import random

import numpy as np
import PIL.Image
import pytest
import timm.data
from deferring import assert_recorded, assert_unseen, jpeg, opened
from helpers import picture
from PIL import ImageDraw, ImageEnhance, ImageFilter, ImageOps
from PIL.Image import Resampling, Transform
from torchvision import transforms as v1
from torchvision.transforms import v2

from turboloader._batch.executor import BatchStats
from turboloader._workers.deferred import deferring
from turboloader._workers.deferred.recorders.base import RECORDERS
from turboloader._workers.deferred.session import Session

PHOTO, GREY = jpeg(), jpeg((300, 200), mode="L")
ENHANCERS = [
    ImageEnhance.Brightness,
    ImageEnhance.Color,
    ImageEnhance.Contrast,
    ImageEnhance.Sharpness,
]
FILTERS = [Resampling.NEAREST, Resampling.BILINEAR, Resampling.BICUBIC]

IN_ANY_MODE = {
    "point with a function": lambda x: x.point(lambda level: 1.7 * level - 50),
    "point with a list": lambda x: x.point([*range(255, -1, -1)] * len(x.mode)),
    "invert": ImageOps.invert,
    "solarize": ImageOps.solarize,
    "posterize": lambda x: ImageOps.posterize(x, 3),
    "autocontrast": lambda x: ImageOps.autocontrast(x.point(lambda level: level // 3 + 9)),
    "equalize": lambda x: ImageOps.equalize(x),
    "gamma": lambda x: v1.functional.adjust_gamma(x, 0.7),
    "rotate": lambda x: x.rotate(17.3, Resampling.BICUBIC, True, fillcolor="orange"),
    "shear": lambda x: x.transform(x.size, Transform.AFFINE, (1, 0.3, 0, 0, 1, 0)),
    "perspective": lambda x: v1.RandomPerspective(p=1)(x),
}
IN_RGB = {
    **{kind.__name__: lambda x, kind=kind: kind(x).enhance(1.3) for kind in ENHANCERS},
    "v1 jitter": v1.ColorJitter(0.4, 0.4, 0.4, 0.3),
    "v2 jitter": v2.ColorJitter(0.4, 0.4, 0.4, 0.3),
}


@pytest.mark.parametrize("data", [PHOTO, GREY])
@pytest.mark.parametrize("name", IN_ANY_MODE)
def test_recorded_calls_make_no_pixels_and_give_pillows(name, data):
    assert_recorded(IN_ANY_MODE[name], data)


@pytest.mark.parametrize("name", IN_RGB)
def test_enhancing_is_recorded_in_colour_and_right_in_grey(name):
    assert_recorded(IN_RGB[name], PHOTO)
    assert_unseen(lambda: IN_RGB[name](opened(GREY)))


def any_effect(image, rng):
    def number(largest):  # Round numbers make ties.
        return round(rng.uniform(-largest, largest), rng.choice([0, 1, 9]))

    def affine():
        return 1 + number(0.6), number(1), number(30), number(1), 1 + number(0.6), number(30)

    size, resample = (rng.randint(1, 90), rng.randint(1, 90)), rng.choice(FILTERS)
    bend = number(0.02), number(0.02)
    return rng.choice(
        [
            lambda: rng.choice(ENHANCERS)(image).enhance(abs(number(2))),
            lambda: rng.choice([ImageOps.autocontrast, ImageOps.equalize])(image),
            lambda: v1.functional.adjust_hue(image, number(0.5)),
            lambda: image.rotate(number(180), resample, rng.random() < 0.5, fillcolor=99),
            lambda: image.transform(size, Transform.AFFINE, affine(), resample),
            lambda: image.transform(size, Transform.PERSPECTIVE, (*affine(), *bend), resample),
            lambda: image.filter(ImageFilter.GaussianBlur(abs(number(rng.choice([2, 40]))))),
            lambda: image.filter(ImageFilter.BoxBlur((abs(number(3)), abs(number(50))))),
        ]
    )()


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_random_effects_give_pillows_pixels(mode):
    def load(seed):
        rng = random.Random(seed)
        image = opened(PHOTO).convert(mode).resize((rng.randint(1, 70), rng.randint(1, 70)))
        return [any_effect(any_effect(image, rng), rng) for _ in range(10)]

    for seed in range(30):
        assert_unseen(lambda seed=seed: load(seed))


def test_every_recorder_agrees_with_these_libraries():
    with deferring(Session(None), BatchStats()):
        assert [each.record for each in RECORDERS if not each.agrees()] == []


@pytest.mark.parametrize(
    "transform",
    [
        timm.data.create_transform(64, is_training=True, auto_augment="rand-m9-n4-mstd0.5-inc1"),
        timm.data.create_transform(64, is_training=True, auto_augment="augmix-m5-w3"),
        timm.data.create_transform(64, is_training=True, auto_augment="3a", color_jitter=0.3),
        v1.RandAugment(4, interpolation=v1.InterpolationMode.BILINEAR),
        v2.TrivialAugmentWide(),
        v2.Compose([v2.RandomPhotometricDistort(), v2.RandomZoomOut((1, 2, 3), (1, 1.5))]),
    ],
)
def test_whole_recipes_give_the_same_samples(transform):
    assert_unseen(lambda: [transform(opened(PHOTO).convert("RGB")) for _ in range(20)])


@pytest.mark.parametrize("kind", ENHANCERS)
def test_an_enhancer_sees_later_drawing_as_pillows_does(kind):
    def load():
        enhancer = kind(image := opened(PHOTO).crop((0, 0, 40, 40)))
        before = enhancer.enhance(0.4)
        ImageDraw.Draw(image).line((0, 0, 30, 30), "red")
        return before, enhancer.enhance(0.4), vars(enhancer)

    assert_unseen(load)


def test_point_calls_a_function_once_for_each_level():
    assert_unseen(lambda: (opened(PHOTO).point(lambda x: x * random.random()), random.random()))


def test_costly_effects_on_an_ordinary_image_go_to_the_core():
    assert_unseen(lambda: picture().filter(ImageFilter.GaussianBlur(1.2)))
    assert_unseen(lambda: picture((90, 70)).rotate(20, Resampling.BILINEAR))
    assert_unseen(lambda: v1.functional.adjust_hue(picture(), 0.1))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.point([0] * 256),
        lambda x: x.point([*range(768)]),
        lambda x: x.point(np.arange(768) % 7),
        lambda x: x.point(lambda level: float("nan")),
        lambda x: x.point(lambda level: level * 2**40),
        lambda x: x.convert("L").point(lambda level: level > 99, "1"),
        lambda x: ImageEnhance.Color(x).enhance(-1),
        lambda x: ImageEnhance.Color(x).enhance(1e30),
        lambda x: ImageEnhance.Color(x).enhance("1"),
        lambda x: PIL.Image.blend(x, ImageOps.mirror(x), 0.5),
        lambda x: ImageOps.autocontrast(x, cutoff=5),
        lambda x: ImageOps.equalize(x, x.convert("1")),
        lambda x: v1.functional.adjust_hue(x, 0.7),
        lambda x: v1.functional.adjust_hue(x, np.float32(0.2)),
        lambda x: x.rotate(9, Resampling.LANCZOS),
        lambda x: x.rotate(9, fillcolor=(1, 2)),
        lambda x: x.transform((9, 9), Transform.AFFINE),
        lambda x: x.transform((9, 9), Transform.AFFINE, (1, 0, 0)),
        lambda x: x.transform((9, 9), Transform.AFFINE, (1e5, 1, 0, 0, 1, 0)),
        lambda x: x.transform((0, 9), Transform.AFFINE, (1, 0, 0, 0, 1, 0)),
        lambda x: x.transform((9, 9), Transform.EXTENT, (1, 1, 50, 50)),
        lambda x: x.filter(ImageFilter.GaussianBlur),
        lambda x: x.filter(ImageFilter.GaussianBlur(-1)),
        lambda x: x.filter(ImageFilter.GaussianBlur(500)),
        lambda x: x.filter(ImageFilter.GaussianBlur([1, 2])),
    ],
)
def test_odd_arguments_get_pillows_result_or_error(call):
    assert_unseen(lambda: call(opened(PHOTO).crop((0, 0, 60, 50))), is_deferred=None)
