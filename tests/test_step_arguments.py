"""Steps print, compare and pickle by their arguments, and refuse what cannot work."""

import pickle

import numpy as np
import pytest
from helpers import picture

from turboloader import Arrays, Image, Loader
from turboloader import transforms as T


def test_steps_print_compare_and_pickle():
    for text in [
        "ColorJitter(brightness=0.4, hue=(-0.1, 0.2))",
        "RandomApply([GaussianBlur(23), RandomInvert() | RandomGrayscale()], p=0.2)",
        "RandomChoice([MixUp(num_classes=3), CutMix(alpha=2)], p=(1, 2))",
        "Pad(2, fill={'image': (1, 2, 3), 'mask': 255}) | Views(RandAugment(), AutoAugment())",
    ]:
        step = eval(text, vars(T))
        if "Mix" not in text:
            step(picture())
        assert repr(step) == text
        assert len({step, pickle.loads(pickle.dumps(step))}) == 1


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("ColorJitter(-1)", ValueError, "brightness must be between 0"),
        ("ColorJitter(hue=0.6)", ValueError, "hue must be between 0 and 0.5"),
        ("ColorJitter(contrast=(2, 1))", ValueError, "contrast must be .* in order"),
        ("ColorJitter(saturation='a')", TypeError, "saturation must be a number"),
        ("Grayscale(2)", ValueError, "one of 1, 3"),
        ("GaussianBlur(4)", ValueError, "must be odd"),
        ("GaussianBlur(3, 0)", ValueError, "sigma must be"),
        ("GaussianNoise(sigma=-1)", ValueError, "at least 0"),
        ("GaussianNoise(float('nan'))", ValueError, "mean must be"),
        ("RandomPosterize(9)", ValueError, "at most 8"),
        ("RandomInvert(2)", ValueError, "p must be between 0 and 1"),
        ("RandomAdjustSharpness(-1)", ValueError, "sharpness_factor"),
        ("RandomRotation(-5)", ValueError, "degrees must be at least 0"),
        ("RandomRotation(5, 'lanczos')", ValueError, "lanczos is for resizing"),
        ("RandomAffine(5, interpolation='box')", ValueError, "box is for resizing"),
        ("RandomAffine(0, translate=(2, 0))", ValueError, "translate must be between 0 and 1"),
        ("RandomAffine(0, scale=(0, 1))", ValueError, "scale must be"),
        ("RandomAffine(0, shear=(1, 2, 3))", ValueError, "2 or 4 values"),
        ("RandomPerspective(1.5)", ValueError, "distortion_scale"),
        ("RandomResize(9, 9)", ValueError, "less than max_size"),
        ("RandomErasing(value='noise')", ValueError, "'random'"),
        ("RandomErasing(scale=(0.5, 2))", ValueError, "scale must be between"),
        ("RandAugment(magnitude=31)", ValueError, "at most 30"),
        ("AutoAugment('mnist')", ValueError, "'imagenet', 'cifar10', 'svhn'"),
        ("RandomApply(Grayscale())", TypeError, "takes a list"),
        ("RandomChoice([])", ValueError, "at least one"),
        ("RandomChoice([Grayscale()], [1, 2])", ValueError, "1 weights"),
        ("Pad(1, {'masks': 1})", ValueError, "each key of fill"),
        ("ToTensor() | ColorJitter(1)", ValueError, "put it before ToTensor"),
        ("Normalize(0, 1) | RandomApply([RandAugment()])", ValueError, "put it before ToTensor"),
        ("Pad(1) | RandomApply([ToTensor()])", ValueError, "only some samples"),
        ("Grayscale() | Normalize([0, 0, 0], 1)", ValueError, "has 1 channel"),
        ("Pad(1) | MixUp()", ValueError, "batch_transform="),
        ("RandomChoice([Pad(1), CutMix()])", ValueError, "batch_transform="),
        ("Views(Pad(1)) | Views(Pad(1))", ValueError, "only once"),
        ("RandomApply([Views(Pad(1))])", ValueError, "left to chance"),
        ("Views()", ValueError, "at least one"),
        ("MixUp(alpha=0)", ValueError, "alpha must be positive"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, vars(T))


def test_images_that_a_step_cannot_take_are_refused_by_the_loader(folder):
    bands = np.zeros((2, 9, 9, 5), np.uint8)
    for source, field, step, message in [
        (Arrays(x=bands), Image("x", layout="HWC"), T.RandomInvert(), "not 5 channels"),
        (Arrays(x=bands[..., :3].astype("u2")), "x", T.ColorJitter(1), "would get uint16"),
        (Arrays(x=bands[..., :3].astype("u2")), "x", T.GaussianNoise(), "ToTensor"),
        (folder, "image", T.RandomApply([T.Grayscale()]), "1 or 3 channels, by chance"),
        (folder, Image("image", "CMYK"), T.Grayscale(), "not CMYK"),
        (folder, Image("image", "L"), T.RandomErasing(value=(1, 2, 3)), "value has 3 values"),
    ]:
        with pytest.raises(ValueError, match=message):
            Loader(source, fields=field, transform=step)
