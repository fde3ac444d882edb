"""torchvision's colour steps, warps and policies are replaced by ours."""

import pytest
import torch
from helpers import MEAN, STD, assert_same, picture
from torchvision import transforms as v1
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from turboloader import Loader
from turboloader import transforms as T


def modern(t):
    bicubic = v1.InterpolationMode.BICUBIC
    return [
        t.RandomResizedCrop(20, interpolation=v1.InterpolationMode.LANCZOS),
        t.ColorJitter(0.4, (0.5, 1), 0, 0.1),
        t.RandomApply([t.GaussianBlur((3, 5), 1.5), t.RandomGrayscale(0.2)], 0.8),
        t.RandomChoice(
            [t.RandAugment(3, 5), t.TrivialAugmentWide(9, bicubic), t.AutoAugment()], [1, 2, 1]
        ),
        t.RandomSolarize(99),
        t.RandomPosterize(5),
        t.RandomEqualize(0.2),
        t.RandomAutocontrast(),
        t.RandomAdjustSharpness(2),
        t.RandomInvert(0.1),
        t.RandomRotation(9, bicubic, center=(2, 3), fill=(1, 2, 3)),
        t.RandomAffine(9, (0.1, 0.2), (0.9, 1.1), 5),
        t.RandomPerspective(0.2),
        t.RandomApply([t.Grayscale(3)], 0.2),
    ]


def test_torchvisions_steps_become_ours(folder):
    def after(t):
        return [
            t.Normalize(MEAN, STD),
            t.RandomErasing(value="random"),
            t.RandomErasing(value=(1, 2, 3)),
        ]

    def late(t):
        return [t.RandomResize(21, 25), t.RandomCrop(20), t.GaussianNoise()]

    to_floats = v2.ToDtype(torch.float32, scale=True)
    for theirs, ours in [
        (v1.Compose([*modern(v1), v1.ToTensor(), *after(v1)]), [*modern(T), *after(T)]),
        (
            v2.Compose(
                [*modern(v2), v2.RandAugment(), v2.PILToTensor(), *late(v2), to_floats, *after(v2)]
            ),
            [*modern(T), T.RandAugment(), *late(T), *after(T)],
        ),
    ]:
        loaders = [Loader(folder, 21, seed=0, transform=x) for x in (theirs, T.Compose(ours))]
        assert loaders[0].stats()["native"]
        assert_same(*map(list, loaders))


@pytest.mark.parametrize("first", [v2.ToImage(), v2.PILToTensor()])
def test_a_dict_of_fills_goes_by_the_images_exact_type(folder, first):
    for kind in (torch.Tensor, type(F.to_image(picture()))):
        steps = v2.Compose([v2.CenterCrop(5), first, v2.Pad(1, {kind: 200, "others": 3})])
        images, _ = next(iter(Loader(folder, transform=steps)))
        assert images[0, 0, 0, 0] == steps(picture())[0, 0, 0]
