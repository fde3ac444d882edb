"""Resizing gives Pillow's pixels, bit for bit."""

import itertools

import numpy as np
import PIL.Image
import pytest
from helpers import assert_same, chw, picture
from torchvision.transforms import v2

from turboloader import _core
from turboloader import transforms as T

FILTERS = ["nearest", "box", "bilinear", "hamming", "bicubic", "lanczos"]
MODES = ["L", "LA", "RGB", "RGBA"]
HAS_PILLOW_13 = int(PIL.__version__.split(".")[0]) >= 13


def noise(rng, size, mode):
    """Returns an image in which many values are 0 or 255, so that filters overshoot."""
    values = rng.integers(-60, 316, (size[1], size[0], len(mode))).clip(0, 255)
    return PIL.Image.frombytes(mode, size, values.astype(np.uint8).tobytes())


def any_size(rng):
    return tuple(int(rng.integers(1, rng.choice([6, 40, 150]))) for _ in range(2))


def any_box(rng, size):
    """Returns a box whose edges lie on pixels, on quarters of pixels, or anywhere."""
    steps = rng.choice([1, 4, 1000])
    (left, right), (top, bottom) = (
        sorted((rng.choice(length * steps + 1, 2, replace=False) / steps).tolist())
        for length in size
    )
    return left, top, right, bottom


def pillow_resize(image, size, name, box=None, vertical_first=None):
    """Resizes one axis at a time, so that every version of Pillow takes them in the same order."""
    whole = (0, 0, *image.size)
    left, top, right, bottom = box = box or whole
    if (size, box) == (image.size, whole):
        return image
    if vertical_first is None:
        vertical_first = image.height - size[1] > 2 * max(image.width - size[0], 0)
    resample, mode = PIL.Image.Resampling[name.upper()], image.mode
    if name != "nearest":
        image = image.convert(mode.replace("A", "a"))
    if vertical_first:
        image = image.resize((image.width, size[1]), resample, (0, top, image.width, bottom))
        return image.resize(size, resample, (left, 0, right, size[1])).convert(mode)
    image = image.resize((size[0], image.height), resample, (left, 0, right, image.height))
    return image.resize(size, resample, (0, top, size[0], bottom)).convert(mode)


def resize_region(image, size, name, box, vertical_first=None):
    step = _core.ResizeRegion(_core.Size(*size), _core.Interpolation[name], box, vertical_first)
    pipeline = _core.Pipeline(
        [step], _core.FloatType.float32, _core.Layout.interleaved, 0, _core.MaskHandling.none
    )
    return pipeline.apply(np.atleast_3d(image), "A" in image.mode, 0)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("mode", MODES)
def test_resizing_between_crops_and_flips_is_pillows(name, mode):
    rng = np.random.default_rng([FILTERS.index(name), MODES.index(mode)])
    for _ in range(40):
        size = any_size(rng)
        image = expected = noise(rng, any_size(rng), mode)
        steps = []
        for place in range(2):
            window = [int(rng.integers(1, length + 1)) for length in expected.size[::-1]]
            for step, argument in [
                ("CenterCrop", window),
                ("RandomHorizontalFlip", 1),
                ("RandomVerticalFlip", 1),
            ]:
                if rng.random() < 0.4:
                    steps.append(getattr(T, step)(argument))
                    expected = getattr(v2, step)(argument)(expected)
            if place == 0:
                steps.append(T.Resize(size[::-1], name))
                expected = pillow_resize(expected, size, name)
        assert np.array_equal(T.Compose(steps)(image), chw(expected)), (image.size, steps)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("vertical_first", [None, False, True])
def test_resizing_a_region_is_pillows(name, vertical_first):
    rng = np.random.default_rng(FILTERS.index(name))
    for mode in MODES * 15:
        image = noise(rng, any_size(rng), mode)
        size = image.size if rng.random() < 0.2 else any_size(rng)
        arguments = size, name, any_box(rng, image.size), vertical_first
        expected = np.atleast_3d(pillow_resize(image, *arguments))
        assert np.array_equal(resize_region(image, *arguments), expected), (image, arguments)


@pytest.mark.skipif(not HAS_PILLOW_13, reason="an older Pillow starts with the width")
def test_the_order_of_the_axes_is_pillows():
    image = noise(np.random.default_rng(0), (20, 30), "RGBA")
    for size in itertools.product(range(12, 24), range(12, 34)):
        for box in [(0, 0, 20, 30), (1.5, 2, 19, 14)]:
            expected = np.asarray(image.resize(size, PIL.Image.BICUBIC, box))
            assert np.array_equal(resize_region(image, size, "bicubic", box), expected), size


def test_the_order_of_the_axes_shows_in_the_result():
    image, box = noise(np.random.default_rng(0), (20, 30), "L"), (0, 0, 20, 30)
    one, other = (resize_region(image, (25, 24), "bicubic", box, x) for x in (False, True))
    assert not np.array_equal(one, other)


@pytest.mark.parametrize("name", FILTERS)
def test_extreme_scales_are_pillows(name):
    rng = np.random.default_rng(0)
    for before, after in [((9000, 40), (2, 37)), ((40, 9000), (37, 3)), ((2, 3), (700, 90))]:
        image = noise(rng, before, "L")
        assert_same(T.Resize(after[::-1], name)(image), chw(pillow_resize(image, after, name)))


def test_photos_are_resized_as_by_pillow(photos):
    sizes = itertools.cycle([(224, 224), (700, 90), (341, 256), (90, 500), (384, 384)])
    for path, size, name in zip(photos[::10], sizes, itertools.cycle(FILTERS)):
        image = PIL.Image.open(path).convert("RGB")
        assert_same(T.Resize(size[::-1], name)(image), chw(pillow_resize(image, size, name)))


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_may_be_named_as_in_torchvision_or_pillow(name):
    image = picture()
    expected = chw(pillow_resize(image, (17, 23), name))
    for names in (T.InterpolationMode, v2.InterpolationMode, PIL.Image.Resampling):
        assert_same(T.Resize((23, 17), names[name.upper()])(image), expected)


@pytest.mark.parametrize("box", [(-1, 0, 9, 9), (0, 0, 9, 31), (5, 0, 4, 9), (0, np.nan, 9, 9)])
def test_a_box_outside_the_image_is_refused(box):
    with pytest.raises(ValueError, match="must lie between 0 and"):
        resize_region(picture((40, 30)), (5, 5), "bilinear", box)
