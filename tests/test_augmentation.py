"""Colour steps, warps and policies give torchvision's results on Pillow, and its distributions."""

import collections
import itertools

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import MEAN, STD, assert_same, chw, picture
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from turboloader import Loader, _core
from turboloader import transforms as T
from turboloader._util.seeds import derive
from turboloader.transforms._learned import POLICIES


def twice(value):
    return value, value


def jitter(name, amount):
    return "ColorJitter", {name: twice(amount)}


SLANT = {"degrees": twice(20), "scale": twice(1.25), "shear": (7, 7, -12, -12), "fill": 99}

# With their random choices fixed, and the tolerance that docs/guides/augmentation.md gives.
FIXED = [
    *((*jitter(n, x), 0) for n in ("brightness", "contrast", "saturation") for x in (0, 0.3, 1.7)),
    *((*jitter("hue", turn), 1) for turn in (-0.5, -0.07, 0.001, 0.3)),
    ("Grayscale", {}, 0),
    ("Grayscale", {"num_output_channels": 3}, 0),
    ("RandomGrayscale", {"p": 1}, 0),
    ("RandomInvert", {"p": 1}, 0),
    ("RandomSolarize", {"threshold": 100.5, "p": 1}, 0),
    ("RandomSolarize", {"threshold": 128, "p": 1}, 0),
    ("RandomPosterize", {"bits": 3, "p": 1}, 0),
    ("RandomAutocontrast", {"p": 1}, 0),
    ("RandomEqualize", {"p": 1}, 0),
    ("RandomAdjustSharpness", {"sharpness_factor": 0.2, "p": 1}, 0),
    ("RandomAdjustSharpness", {"sharpness_factor": 3, "p": 1}, 0),
    ("RandomRotation", {"degrees": twice(33), "fill": 7}, 0),
    ("RandomRotation", {"degrees": twice(-100), "expand": True}, 0),
    ("RandomRotation", {"degrees": twice(90), "expand": True, "interpolation": "bicubic"}, 0),
    ("RandomRotation", {"degrees": twice(180), "interpolation": "bilinear"}, 0),
    ("RandomRotation", {"degrees": twice(12), "center": (3, 40.5), "expand": True}, 0),
    ("RandomRotation", {"degrees": twice(33), "interpolation": "bilinear"}, 1),
    ("RandomAffine", SLANT, 0),
    *(("RandomAffine", {"degrees": 0, "scale": twice(x)}, 0) for x in (0.8, 1.5)),
    ("RandomAffine", {"degrees": 0, "scale": twice(0.8), "interpolation": "bilinear"}, 1),
    ("RandomAffine", {"degrees": 0, "scale": twice(0.5), "center": (0, 0)}, 0),
    ("RandomAffine", {**SLANT, "interpolation": "bilinear"}, 1),
    ("RandomAffine", {**SLANT, "interpolation": "bicubic", "center": (10, 5)}, 1),
]
BLURS = [
    ("GaussianBlur", {"kernel_size": size, "sigma": sigma}, 1)
    for size, sigma in [(23, 0.1), (23, 0.26), (23, 2), ((3, 9), 1.3), ((1, 5), 9)]
]


def distance(found, expected):
    assert found.shape == chw(expected).shape
    return np.abs(found.astype(int) - chw(expected)).max()


def noise(size, mode):
    count = size[0] * size[1] * len(mode)
    return PIL.Image.frombytes(mode, size, np.random.default_rng(size).bytes(count))


def name_case(value):
    return ",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else None


@pytest.mark.parametrize(("name", "arguments", "tolerance"), FIXED + BLURS, ids=name_case)
def test_a_step_gives_torchvisions_result_on_photos(photos, name, arguments, tolerance):
    ours, theirs = getattr(T, name)(**arguments), getattr(v2, name)(**arguments)
    for path in photos[:: 50 if name == "GaussianBlur" else 25]:
        image = PIL.Image.open(path).convert("RGB")
        assert distance(ours(image), theirs(image)) <= tolerance, path


@settings(max_examples=400)
@given(
    case=st.sampled_from(FIXED),
    size=st.tuples(st.integers(1, 70), st.integers(1, 9)) | st.just((1, 1)),
    mode=st.sampled_from(["L", "RGB", "RGBA"]),
)
def test_a_step_gives_torchvisions_result_at_any_size_and_mode(case, size, mode):
    name, arguments, tolerance = case
    image, theirs = noise(size, mode), getattr(v2, name)(**arguments)
    found = getattr(T, name)(**arguments)(image)
    if mode != "RGBA" or name == "Grayscale":
        assert distance(found, theirs(image)) <= tolerance
    elif name not in ("RandomRotation", "RandomAffine"):  # Pillow refuses alpha in many of these.
        assert distance(found[:3], theirs(image.convert("RGB"))) <= tolerance
        assert_same(found[3], chw(image)[3])
    else:
        weighted = [x[:3] * (x[3] / 255) for x in (found, chw(theirs(image)))]
        assert np.abs(weighted[0] - weighted[1]).max() <= 3 * tolerance


def test_the_comparison_tells_torchvisions_back_ends_apart():
    image = picture((90, 70))
    for step in (v2.ColorJitter(hue=twice(0.3)), v2.RandomRotation(twice(33), "bilinear")):
        assert distance(step(F.to_image(image)).numpy(), step(image)) > 1


def test_hue_is_right_for_every_colour():
    levels = np.arange(256, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(4096, 4096, 3)
    found = T.ColorJitter(hue=twice(0.2))(cube)
    difference = np.moveaxis(found, 0, 2) - np.asarray(F.adjust_hue(PIL.Image.fromarray(cube), 0.2))
    assert (difference + np.uint8(1)).max() <= 2
    assert np.count_nonzero(difference) < 1e-4 * difference.size


@given(size=st.tuples(st.integers(1, 40), st.integers(1, 40)), channels=st.integers(1, 5))
def test_a_blur_reflects_as_often_as_a_small_image_needs(size, channels):
    image = np.random.default_rng(size).integers(0, 256, (*size, channels), np.uint8)
    padded = torch.from_numpy(chw(np.pad(image, [(9, 9), (9, 9), (0, 0)], "reflect")))
    blur = T.GaussianBlur(19, 3)
    expected = F.gaussian_blur(padded / 255, 19, 3.0)[:, 9:-9, 9:-9].numpy()
    np.testing.assert_allclose(blur(image), expected * 255, atol=1.05)
    np.testing.assert_allclose((T.ToTensor() | blur)(image), expected, atol=1e-5)


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_perspective_gives_torchvisions_result_for_its_corners(photos, interpolation):
    step = T.RandomPerspective(0.7, 1, interpolation, fill=(1, 2, 3))
    for seed, path in enumerate(photos[::25]):
        image = PIL.Image.open(path).convert("RGB")
        draws = _core.Draws(derive(step._native().pick(derive(seed, 0, 0))[1], 0))
        right, bottom = image.width - 1, image.height - 1
        start = [(0, 0), (right, 0), (right, bottom), (0, bottom)]
        reach = [int(0.7 * (side // 2)) + 1 for side in image.size]
        end = [[abs(x - draws.below(n)) for x, n in zip(xy, reach, strict=True)] for xy in start]
        expected = F.perspective(image, start, end, interpolation, fill=[1, 2, 3])
        assert distance(step(image, seed), expected) <= (interpolation != "nearest")


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_wide_pixels_are_warped_as_in_pillow(interpolation):
    values = np.random.default_rng(0).normal(1000, 200, (31, 45)).astype(np.float32)
    arguments = {**SLANT, "interpolation": interpolation}
    expected = chw(v2.RandomAffine(**arguments)(PIL.Image.fromarray(values)))
    np.testing.assert_allclose(T.RandomAffine(**arguments)(values), expected, atol=0.01)
    found = T.RandomAffine(**arguments)(values.astype(np.uint16))
    assert found.dtype == np.uint16
    np.testing.assert_allclose(found, expected, atol=3)


def test_many_channels_are_warped_each_by_itself():
    image = np.random.default_rng(0).integers(0, 256, (20, 37, 6), np.uint8)
    step = T.RandomRotation(twice(25), "bilinear", fill=range(6))
    alone = [T.RandomRotation(twice(25), "bilinear", fill=c)(image[..., c]) for c in range(6)]
    assert_same(step(image), np.concatenate(alone))


def outcomes(policy, image, name, level, bins):
    """What torchvision may make of the image with one operation."""
    magnitudes, is_signed = policy._AUGMENTATION_SPACE[name]
    values = magnitudes(bins, image.height, image.width)
    magnitude = 0.0 if values is None else float(values[level])
    return [
        policy._apply_image_or_video_transform(
            image, name, sign * magnitude, policy.interpolation, policy._fill
        )
        for sign in ((1, -1) if is_signed else (1,))
    ]


def assert_drawn_from(step, image, chances, count):
    """`chances` maps the bytes of each possible result to its probability."""
    seen = collections.Counter(step(image, seed).tobytes() for seed in range(count))
    assert set(seen) <= set(chances)
    expected = np.array(list(chances.values())) * count
    chi_square = ((np.array([seen[each] for each in chances]) - expected) ** 2 / expected).sum()
    assert chi_square < len(chances) + 5 * np.sqrt(2 * len(chances))


def chances_after(image, stages):
    """Each stage gives (image, probability) pairs for an image."""
    images = [(image, 1.0)]
    for stage in stages:
        images = [(after, p * q) for before, p in images for after, q in stage(before) if q > 0]
    chances = collections.Counter()
    for each, p in images:
        chances[chw(each).tobytes()] += p
    return chances


def any_operation(policy, levels, bins):
    def stage(image):
        for name, level in itertools.product(policy._AUGMENTATION_SPACE, levels):
            results = outcomes(policy, image, name, level, bins)
            yield from ((each, 1 / 14 / len(levels) / len(results)) for each in results)

    return stage


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_trivial_augment_gives_torchvisions_images_as_often_as_it_does(mode):
    image, stage = (
        noise((37, 30), mode),
        any_operation(v2.TrivialAugmentWide(fill=5), range(31), 31),
    )
    assert_drawn_from(T.TrivialAugmentWide(fill=5), image, chances_after(image, [stage]), 12000)


@pytest.mark.parametrize("magnitude", [9, 30])
def test_rand_augment_gives_torchvisions_images_as_often_as_it_does(magnitude):
    image, stage = noise((37, 30), "RGB"), any_operation(v2.RandAugment(), [magnitude], 31)
    assert_drawn_from(T.RandAugment(2, magnitude), image, chances_after(image, [stage] * 2), 8000)


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_auto_augment_gives_torchvisions_images_as_often_as_it_does(policy):
    image, theirs = noise((37, 30), "RGB"), v2.AutoAugment(policy)
    pairs = [[(name, p, level or 0) for name, p, level in pair] for pair in theirs._policies]
    assert POLICIES[policy.value] == pairs

    def maybe(name, p, level):
        def stage(image):
            results = outcomes(theirs, image, name, level, 10)
            return [(image, 1 - p), *((each, p / len(results)) for each in results)]

        return stage

    chances = collections.Counter()
    for pair in pairs:
        for result, p in chances_after(image, [maybe(*each) for each in pair]).items():
            chances[result] += p / len(pairs)
    assert_drawn_from(T.AutoAugment(policy), image, chances, 5000)


def test_a_policy_interpolates_as_asked(photos):
    image, theirs = PIL.Image.open(photos[0]).resize((90, 70)), v2.RandAugment(1, 20, 31, "bicubic")
    possible = [each for each, _ in any_operation(theirs, [20], 31)(image)]
    for seed in range(60):
        found = T.RandAugment(1, 20, 31, "bicubic")(image, seed)
        assert min(distance(found, each) for each in possible) <= 1


def test_color_jitter_takes_every_order_equally_often():
    image = noise((9, 9), "RGB")
    changes = [(F.adjust_brightness, 1.6), (F.adjust_contrast, 1.5), (F.adjust_saturation, 1.8)]
    chances = collections.Counter()
    for order in itertools.permutations(changes):
        stages = [lambda x, f=f, by=by: [(f(x, by), 1)] for f, by in order]
        chances.update(dict.fromkeys(chances_after(image, stages), 1 / 6))
    assert len(chances) == 6
    assert_drawn_from(T.ColorJitter(*(twice(by) for _, by in changes)), image, chances, 1500)


def moments(pixels):
    """They tell apart shapes, places and colours."""
    values = np.asarray(pixels, float)
    y, x = np.indices(values.shape[1:])
    weights = [1, x, y, x * y, x * x, values]
    return [values.size, values[0].mean(), *((values * each).mean() for each in weights)]


RANDOM = [
    lambda t: t.ColorJitter(brightness=0.7),
    lambda t: t.ColorJitter(contrast=(0.2, 1.1), saturation=1.5, hue=0.3),
    lambda t: t.GaussianBlur(7, (0.3, 2.5)),
    lambda t: t.RandomRotation((10, 80), expand=True),
    lambda t: t.RandomAffine(0, translate=(0.4, 0.1)),
    lambda t: t.RandomAffine(15, scale=(0.4, 1.2), shear=30),
    lambda t: t.RandomAffine(0, shear=(0, 10, -40, 5)),
    lambda t: t.RandomPerspective(0.8, 0.7),
    lambda t: t.RandomResize(10, 14),
    lambda t: t.RandomErasing(0.8, (0.1, 0.7), (0.2, 2), value=(255, 0, 9)),
    lambda t: t.RandomApply([t.Grayscale(3), t.RandomInvert(0.3)], 0.7),
    lambda t: t.RandomChoice(
        [t.RandomSolarize(99), t.RandomPosterize(2, 0.9), t.Pad(1)], [3, 1, 0]
    ),
    lambda t: t.Compose([t.RandomGrayscale(), t.RandomEqualize(), t.RandomAdjustSharpness(4)]),
]


@pytest.mark.parametrize("build", RANDOM, ids=[repr(build(T)) for build in RANDOM])
def test_random_choices_follow_torchvisions_distribution(build):
    image, count, ours, theirs = picture((32, 24)), 1200, build(T), build(v2)
    torch.manual_seed(0)
    found = np.array([moments(ours(image, seed)) for seed in range(count)])
    expected = np.array([moments(chw(theirs(image))) for _ in range(count)])
    for a, b in zip(np.sort(found.T), np.sort(expected.T), strict=True):
        slack = 1e-3 * abs(b).max()  # For the tolerance in pixels.
        both = np.concatenate([a, b])
        lead = [
            np.searchsorted(x, both) - np.searchsorted(y, both + slack) for x, y in [(a, b), (b, a)]
        ]
        assert np.max(lead) / count < 2.3 * np.sqrt(2 / count)  # Kolmogorov and Smirnov's test.


def test_noise_is_normal_and_independent():
    zeros = np.zeros((700, 700, 3), np.float32)
    z = T.GaussianNoise(0, 1, clip=False)(zeros, 0)
    expected = torch.special.ndtri(torch.tensor([1e-4, 0.01, 0.2, 0.5, 0.7, 0.99, 1 - 1e-4]))
    found = np.quantile(z, [1e-4, 0.01, 0.2, 0.5, 0.7, 0.99, 1 - 1e-4])
    assert (abs(found - expected.numpy()) < [0.07, 0.01, 0.005, 0.005, 0.005, 0.01, 0.07]).all()
    others = [*(np.roll(z, 1, axis) for axis in range(3)), T.GaussianNoise(0, 1, False)(zeros, 1)]
    for other in others:
        assert abs((z * other).mean()) < 0.004
        assert abs((z**2 * other**2).mean() - 1) < 0.015


@pytest.mark.parametrize("clip", [True, False])
def test_noise_is_added_as_torchvision_adds_it(clip, monkeypatch):
    image = torch.from_numpy(chw(noise((41, 9), "RGB")).copy())
    z = T.GaussianNoise(0, 1, clip=False)(torch.zeros(image.shape), 5)
    monkeypatch.setattr(torch, "randn_like", lambda *_, **__: z)
    for each in (image, image / 255):
        assert_same(
            T.GaussianNoise(0.125, 0.25, clip)(each, 5), F.gaussian_noise(each, 0.125, 0.25, clip)
        )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("value", [(1.5, -2, 3), "random"])
def test_erasing_fills_one_rectangle_alike_in_any_layout(dtype, value):
    image = F.to_image(picture((80, 60)))
    results = []
    for channels_last in (False, True):
        before = T.ToTensor(dtype, channels_last) | T.Normalize(MEAN, STD)
        results.append((before | T.RandomErasing(1, (0.3, 0.4), value=value))(image, 3))
    assert_same(*results)
    rows, columns = np.nonzero((results[0] != before(image)).any(0).numpy())
    patch = results[0][:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].float()
    assert patch[0].numel() == len(rows) == pytest.approx(0.35 * 80 * 60, rel=0.2)
    assert patch.mean((1, 2)).tolist() == pytest.approx(
        [0] * 3 if value == "random" else value, abs=0.1
    )
    assert patch[0].std().item() == pytest.approx(float(value == "random"), abs=0.1)


def test_a_callable_in_a_branch_changes_no_draw(folder):
    def recipe(*more):
        inner = T.RandomChoice([T.ColorJitter(0.5), T.Compose([*more, T.RandomRotation(40)])])
        late = T.RandomApply([*more, T.RandomErasing(1)])
        return (
            T.RandomCrop(30) | T.RandomApply([inner], 0.8) | T.RandomCrop(20) | T.ToTensor() | late
        )

    seen = []
    batches = [
        list(Loader(folder, 21, seed=0, transform=each))
        for each in (recipe(), recipe(lambda image: seen.append(type(image)) or image))
    ]
    assert_same(*batches)
    assert set(seen) == {np.ndarray, torch.Tensor}
    assert len(seen) < 30
