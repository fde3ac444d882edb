"""MixUp and CutMix."""

import numpy as np
import pytest
import torch
from helpers import SMALL, TRAIN, assert_same
from torch.utils import data
from torchvision.transforms import v2

from turboloader import Arrays, Index, Loader, Mask
from turboloader import transforms as T

EITHER = T.RandomChoice([T.MixUp(num_classes=3), T.CutMix(num_classes=3)])


def batch_of(count, size=(20, 30)):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, 3, *size, generator=generator), torch.arange(count)


@pytest.mark.parametrize("count", [2, 5, 70])
def test_mixup_gives_torchvisions_result_for_its_share(count):
    images, labels = batch_of(count)
    found, soft = T.MixUp(num_classes=count)((images, labels), seed=count)
    theirs = v2.MixUp(num_classes=count)
    theirs.make_params = lambda _: {"lam": soft[0, 0].item()}
    torch.testing.assert_close((found, soft), theirs(images, labels), rtol=0, atol=1e-6)
    assert_same((images, labels), batch_of(count))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
def test_cutmix_gives_torchvisions_result_for_its_box(dtype):
    images = torch.arange(70).to(dtype)[:, None, None, None].repeat(1, 3, 40, 50)
    labels = torch.rand(70, 4)
    found = T.CutMix(alpha=5)((images, labels), seed=1)
    ys, xs = np.nonzero((found[0][1, 0] == 0).numpy())
    box = xs.min(), ys.min(), xs.max() + 1, ys.max() + 1
    theirs = v2.CutMix()
    theirs.make_params = lambda _: {"box": box, "lam_adjusted": 1 - len(ys) / 2000}
    assert_same(found, theirs(images, labels))


@pytest.mark.parametrize(
    ("name", "alpha"), [("MixUp", 0.05), ("MixUp", 0.8), ("MixUp", 9.0), ("CutMix", 1.0)]
)
def test_shares_follow_torchvisions_distribution(name, alpha):
    ours, theirs = (getattr(t, name)(alpha=alpha, num_classes=2) for t in (T, v2))
    batch, count = batch_of(2, (9, 12)), 1500
    torch.manual_seed(0)
    found = np.sort([ours(batch, seed)[1][0, 0] for seed in range(count)])
    expected = np.sort([theirs(batch)[1][0, 0] for _ in range(count)])
    points = np.linspace(0.001, 0.999, 99)
    assert (
        abs(np.searchsorted(found, points) - np.searchsorted(expected, points)).max() < 0.07 * count
    )


def test_a_single_sample_stays_itself():
    images, labels = batch_of(1)
    torch.testing.assert_close(EITHER(images, labels), (images, torch.tensor([[1.0, 0, 0]])))


def test_mixing_follows_the_seed_in_any_output_and_resumes_exactly(folder):
    def loader(**arguments):
        return Loader(folder, 4, True, transform=TRAIN, batch_transform=EITHER, seed=0, **arguments)

    before, first = torch.get_rng_state(), loader()
    expected = [*first, *first]
    assert torch.equal(torch.get_rng_state(), before)
    assert len({float(soft.max(1).values.min()) for _, soft in expected}) > 6
    in_numpy = loader(output="numpy", num_workers=0)
    assert_same([tuple(map(torch.from_numpy, batch)) for batch in in_numpy], expected[:6])

    broken, resumed = loader(), loader()
    batches = iter(broken)
    start = [next(batches), next(batches)]
    resumed.load_state_dict(broken.state_dict())
    assert_same([*start, *resumed, *resumed], expected)


def test_ranks_mix_apart():
    source = Arrays(x=np.zeros((8, 1, 2, 2), "f4"), y=np.arange(8) // 2)
    mix = T.MixUp(num_classes=4)
    [a], [b] = (
        Loader(source, 4, seed=0, rank=r, world_size=2, batch_transform=mix) for r in (0, 1)
    )
    assert not torch.equal(a["y"], b["y"])


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(zip(*batch_of(3), strict=True))


def test_python_data_sets_and_callables_are_seeded_too():
    kept = batch_of(3)
    pairs = data.Subset(list(zip(*kept, strict=True)), range(3))
    for dataset, arguments in [
        (pairs, {"batch_transform": T.RandomChoice([v2.MixUp(num_classes=3)])}),
        (
            pairs,
            {"batch_transform": v2.Compose([v2.CutMix(num_classes=3), v2.Normalize([0], [1])])},
        ),
        (
            pairs,
            {"batch_transform": v2.RandomChoice([v2.MixUp(num_classes=3), v2.Identity()], [99, 1])},
        ),
        (Stream(), {"batch_transform": EITHER}),
        (pairs, {"batch_transform": lambda batch: EITHER(*batch)}),
        (pairs, {"batch_transform": EITHER | list, "collate_fn": lambda _: kept}),
    ]:
        runs = [Loader(dataset, 3, seed=0, **arguments) for _ in range(2)]
        first, second = ([*run, *run] for run in runs)
        assert_same(first, second)
        assert not torch.equal(first[0][1], first[1][1])
    assert_same(kept, batch_of(3))


def test_other_fields_stay_and_labels_can_be_anywhere(folder):
    fields = {"x": "image", "at": Index(), "label": "label"}
    theirs = v2.RandomChoice([v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)])
    named = {"num_classes": 3, "labels_getter": lambda batch: batch["label"]}
    ours = T.RandomChoice([T.MixUp(**named), T.CutMix(**named)])
    found, expected = (
        list(Loader(folder, 7, True, fields=fields, transform=TRAIN, batch_transform=x, seed=0))
        for x in (theirs, ours)
    )
    assert_same(found, expected)
    assert (found[0]["at"].dtype, found[0]["label"].shape) == (torch.int64, (7, 3))


def test_what_cannot_be_mixed_is_refused_at_construction(folder):
    mix = T.MixUp(num_classes=3)
    for arguments, message in [
        ({"transform": mix}, "give it as batch_transform="),
        ({"transform": v2.MixUp()}, "give it as batch_transform="),
        ({"batch_transform": SMALL}, "give it as transform="),
        ({"batch_transform": mix}, "needs floats, not uint8"),
        ({"batch_transform": v2.MixUp(num_classes=3)}, "needs floats"),
        ({"batch_transform": T.CutMix(num_classes=2)}, "has 3 classes"),
        ({"batch_transform": T.CutMix()}, "needs num_classes"),
        ({"batch_transform": mix, "fields": "image"}, "only one field"),
        ({"batch_transform": mix, "batch_size": None}, "batch_size is None"),
        ({"batch_transform": mix, "transform": T.Views(TRAIN, TRAIN)}, "not Views"),
        ({"batch_transform": mix, "fields": ["image", "label", Mask("image")]}, "their masks"),
    ]:
        with pytest.raises(ValueError, match=message):
            Loader(folder, **arguments)


def test_bad_labels_are_named():
    images, _ = batch_of(2)
    for labels, message in [
        (torch.tensor([0, 3]), "from 0 to 2, but one is 3"),
        (torch.tensor([-1, 0]), "but one is -1"),
        (torch.zeros(2, 4), "num_classes is 3"),
        (torch.zeros(2, 4, 4), r"found shape \(2, 4, 4\)"),
        (torch.tensor([0, 1, 2]), "as 3 images"),
    ]:
        with pytest.raises(ValueError, match=message):
            EITHER(images, labels)


@pytest.mark.parametrize(
    ("getter", "mixed", "left"), [("default", "label", "y"), (lambda x: x["y"], "y", "label")]
)
def test_torchvisions_labels_getter_picks_the_field_to_mix(getter, mixed, left):
    """This fails if torchvision renames the private attribute, which has no public equal."""
    source = Arrays(x=np.zeros((4, 3, 8, 8), np.float32), y=np.arange(4), label=np.arange(4))
    mix = v2.MixUp(num_classes=4, labels_getter=getter)
    [batch] = Loader(source, 4, fields={x: x for x in ("x", "y", "label")}, batch_transform=mix)
    assert (batch[mixed].shape, batch[left].shape) == ((4, 4), (4,))
