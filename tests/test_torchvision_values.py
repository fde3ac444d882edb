"""A torchvision step runs natively only on the kinds of image for which the values are the same."""

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import MEAN, STD, assert_same, encode, picture, write
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from turboloader import ImageFolder, Loader

pytestmark = pytest.mark.filterwarnings(
    "ignore:this loader runs in Python",
    "ignore:The transform `ToTensor",
    "ignore:some samples",
    "ignore:Anti-alias option",
)

BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
ANY, UINT8, PIL_ONLY = "PIL uint8 float", "PIL uint8", "PIL"

# Each step with arguments that leave nothing to chance, and the images on which it is native.
STEPS = [
    ("Resize", [24], ANY),
    ("Resize", [(50, 45), BICUBIC], {v1: "PIL float", v2: ANY}),
    ("Resize", [24, InterpolationMode.NEAREST], PIL_ONLY),
    ("Resize", [24, InterpolationMode.NEAREST_EXACT], PIL_ONLY),
    ("Resize", [24, BILINEAR, None, False], PIL_ONLY),
    ("RandomResize", [20, 21], {v2: ANY}),
    ("RandomResizedCrop", [24, (2, 2), (1, 1)], ANY),
    ("CenterCrop", [(45, 20)], ANY),
    ("RandomCrop", [(42, 39), 1], ANY),
    ("Pad", [[1, 2, -3, 4], 0, "reflect"], ANY),
    ("RandomHorizontalFlip", [1], ANY),
    ("RandomVerticalFlip", [1], ANY),
    ("ColorJitter", [0, (1.4, 1.4)], PIL_ONLY),
    ("ColorJitter", [0, 0, (3, 3)], PIL_ONLY),
    ("ColorJitter", [0, 0, 0, (0.1, 0.1)], PIL_ONLY),
    ("Grayscale", [3], UINT8),
    ("RandomGrayscale", [1], UINT8),
    ("RandomInvert", [1], UINT8),
    ("RandomSolarize", [0.5, 1], UINT8),
    ("RandomPosterize", [3, 1], {v2: UINT8}),
    ("RandomAutocontrast", [1], UINT8),
    ("RandomEqualize", [1], {v2: UINT8}),
    ("RandomAdjustSharpness", [3, 1], UINT8),
    ("GaussianBlur", [(3, 7), 1.5], ANY),
    ("RandomErasing", [0], ANY),
    ("RandomRotation", [(90, 90)], PIL_ONLY),
    ("RandomRotation", [(30, 30), BILINEAR, True], PIL_ONLY),
    ("RandomAffine", [(20, 20), None, (1.2, 1.2), (5, 5), BILINEAR], PIL_ONLY),
    ("RandomPerspective", [0, 1], PIL_ONLY),
    ("RandAugment", [0], {v2: PIL_ONLY}),
]
CASES = [
    pytest.param(t, name, arguments, kinds, id=f"{t.__name__[-2:]}-{name}-{number}")
    for number, (name, arguments, native) in enumerate(STEPS)
    for t, kinds in (native if isinstance(native, dict) else {v1: native, v2: native}).items()
]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    noise = [rng.integers(low, high, (40, 37, 3), np.uint8) for low, high in [(0, 256), (90, 140)]]
    for n, image in enumerate([*map(PIL.Image.fromarray, noise), picture((37, 40))]):
        write(root / f"class/{n}.png", encode(image, "PNG"))
    return root


def differences(dataset):
    """Returns how far our values are from torch's, and whether they were made natively."""
    [(found, _)] = loader = Loader(dataset, 3)
    [(expected, _)] = data.DataLoader(dataset, 3)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return (found.float() - expected.float()).abs(), loader.stats()["native"]


@pytest.mark.parametrize(("t", "name", "arguments", "native_on"), CASES)
def test_a_step_gives_torchvisions_values(images, t, name, arguments, native_on):
    step = getattr(t, name)(*arguments)
    for kind, steps, levels in [
        ("PIL", [step, t.PILToTensor()], 1),
        ("uint8", [t.PILToTensor(), step], 1),
        ("float", [t.ToTensor(), step], 255),
    ]:
        difference, is_native = differences(datasets.ImageFolder(images, t.Compose(steps)))
        assert is_native == (kind in native_on), kind
        assert difference.max() * levels <= 2, kind
        assert (difference * levels <= 1).float().mean() >= 0.999, kind


@pytest.mark.parametrize("t", [v1, v2])
@pytest.mark.parametrize("mode", [InterpolationMode.BOX, InterpolationMode.HAMMING])
def test_the_filters_that_only_pillow_has_are_native(images, t, mode):
    steps = t.Compose([t.Resize(24, mode), t.PILToTensor()])
    difference, is_native = differences(datasets.ImageFolder(images, steps))
    assert is_native
    assert difference.max() == 0


@pytest.mark.parametrize(("dtype", "is_native"), [(torch.float16, True), (torch.bfloat16, False)])
def test_normalising_in_half_precision(images, dtype, is_native):
    steps = [v2.ToImage(), v2.ToDtype(dtype, scale=True), v2.Normalize(MEAN, STD)]
    difference, found_native = differences(datasets.ImageFolder(images, v2.Compose(steps)))
    assert found_native == is_native
    assert difference.max() * 255 * max(STD) <= 1


@pytest.mark.slow
def test_a_v1_policy_gives_only_images_that_torchvision_gives(images):
    steps = v1.Compose([v1.TrivialAugmentWide(2), v1.PILToTensor()])
    dataset = data.Subset(datasets.ImageFolder(images, steps), [2] * 1000)
    torch.manual_seed(0)
    loader = Loader(dataset, 1000)
    ours, theirs = (
        {image.numpy().tobytes() for image in next(iter(each))[0]}
        for each in (loader, data.DataLoader(dataset, 1000))
    )
    assert loader.stats()["native"]
    assert ours == theirs


def test_the_usual_recipes_are_native(images):
    def start(t):
        return [t.RandomResizedCrop(24), t.RandomHorizontalFlip()]

    def end(t):
        return [t.Normalize(MEAN, STD), t.RandomErasing()]

    for steps in (
        v1.Compose([*start(v1), v1.TrivialAugmentWide(), v1.ToTensor(), *end(v1)]),
        v1.Compose([*start(v1), v1.ColorJitter(0.4, 0.4, 0.4, 0.1), v1.ToTensor(), *end(v1)]),
        v2.Compose([v2.ToImage(), *start(v2), v2.ToDtype(torch.float32, scale=True), *end(v2)]),
    ):
        assert Loader(datasets.ImageFolder(images, steps)).stats()["native"]


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_clipped_in_torchvisions_dataset_and_not_in_ours(tmp_path, suffix):
    levels = np.arange(0, 60000, 250, dtype=np.uint16).reshape(12, 20)
    (tmp_path / "class").mkdir()
    PIL.Image.fromarray(levels).save(tmp_path / f"class/deep.{suffix}")
    dataset = datasets.ImageFolder(tmp_path, v1.PILToTensor())
    both = dataset + dataset
    assert_same(list(Loader(both, 2)), list(data.DataLoader(both, 2)))
    assert_same(ImageFolder(tmp_path)[0][0][..., 0], (levels >> 8).astype(np.uint8))
