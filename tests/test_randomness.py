"""Orders and draws: uniform, as torchvision's, and a function of the seed alone."""

import collections
import itertools
import pickle

import numpy as np
import pytest
import torch
from helpers import TRAIN, assert_same, flat, index_loader
from torchvision.transforms import v2

from turboloader import ImageFiles, Index, Loader
from turboloader import transforms as T


def unread(count):
    """A source that is only asked for its indices."""
    return ImageFiles(["never-read.jpg"] * count)


def assert_same_distribution(ours, theirs):
    """Kolmogorov-Smirnov on each column, at a level of about one in ten thousand."""
    for a, b in zip(np.sort(ours, 0).T, np.sort(theirs, 0).T, strict=True):
        points = np.concatenate([a, b])
        gap = np.abs(np.searchsorted(a, points, "right") - np.searchsorted(b, points, "right"))
        assert gap.max() / len(a) < 2.2 * np.sqrt(2 / len(a))


def corners(pipeline, size, count):
    """The coordinates of the first and last pixel of each crop."""
    coordinates = np.dstack(np.indices(size)).astype(np.uint8)
    crops = (pipeline(coordinates, seed) for seed in range(count))
    return np.array([[*crop[:, 0, 0], *crop[:, -1, -1]] for crop in crops], int)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(90, 120), (120, 20), (8, 120)])
def test_random_resized_crops_follow_torchvisions_distribution(size):
    def features(top, left, height, width):
        return np.stack([top, left, height, width, height * width, width / height], 1)

    top, left, bottom, right = corners(T.RandomResizedCrop(128, interpolation=0), size, 4000).T
    torch.manual_seed(0)
    draws = [v2.RandomResizedCrop(8).make_params([torch.empty(1, *size)]) for _ in range(4000)]
    theirs = [np.array([draw[key] for draw in draws]) for key in ("top", "left", "height", "width")]
    ours = features(top, left, bottom - top + 1, right - left + 1)
    assert_same_distribution(ours, features(*theirs))


def test_random_crops_reach_every_place_equally():
    places = collections.Counter(map(tuple, corners(T.RandomCrop(3), (5, 6), 3600)[:, :2]))
    assert set(places) == set(itertools.product(range(3), range(4)))
    assert all(230 < count < 370 for count in places.values())


def test_pad_if_needed_pads_both_sides_as_torchvision_does():
    image = np.full((2, 4, 1), 9, np.uint8)
    crop = T.RandomCrop(4, pad_if_needed=True)
    assert {tuple(crop(image, seed)[0, :, 0]) for seed in range(60)} == {
        (0, 0, 9, 9),
        (0, 9, 9, 0),
        (9, 9, 0, 0),
    }


def test_flips_are_independent_and_have_their_probability():
    flips = corners(T.RandomVerticalFlip(0.2) | T.RandomHorizontalFlip(), (2, 2), 4000)[:, :2]
    assert flips.mean(0) == pytest.approx([0.2, 0.5], abs=0.03)
    assert flips.all(1).mean() == pytest.approx(0.1, abs=0.02)


def test_every_order_of_a_tiny_data_set_is_equally_likely():
    sampler = index_loader(unread(4), shuffle=True, seed=0).sampler
    orders = collections.Counter()
    for epoch in range(4800):
        sampler.set_epoch(epoch)
        orders[tuple(sampler)] += 1
    assert len(orders) == 24
    assert sum((count - 200) ** 2 / 200 for count in orders.values()) < 60  # Chi-squared, 23.


def test_a_large_shuffle_is_uniform_and_keeps_no_neighbours():
    orders = np.array(
        [list(index_loader(unread(1500), shuffle=True, seed=s).sampler) for s in range(300)]
    )
    rng = np.random.default_rng(0)
    truly = np.array([rng.permutation(1500) for _ in orders])
    assert_same_distribution(orders[:, [0, 1, 1024, -1]], truly[:, [0, 1, 1024, -1]])
    assert_same_distribution(np.diff(orders).reshape(-1, 1), np.diff(truly).reshape(-1, 1))


def test_the_order_and_the_draws_never_change():
    assert flat(index_loader(unread(8), shuffle=True, seed=0)) == [6, 0, 7, 2, 3, 5, 4, 1]
    assert flat(index_loader(unread(5000), shuffle=True, seed=0))[:4] == [3668, 4285, 2825, 1562]
    assert corners(T.RandomCrop(1), (200, 200), 2)[:, :2].tolist() == [[66, 175], [113, 44]]
    draws = Loader(
        unread(3),
        3,
        seed=0,
        fields=Index(),
        sample_transform=lambda _, rng: rng.bit_generator.random_raw() % 1000,
    )
    assert flat(draws) == [374, 236, 745]


@pytest.mark.parametrize("pipeline", [TRAIN, TRAIN | (lambda x: x + 1) | T.RandomCrop(9)])
def test_batches_are_identical_for_any_number_of_workers(folder, pipeline):
    def two_epochs(workers):
        loader = Loader(folder, 4, True, num_workers=workers, transform=pipeline, seed=5)
        return [*loader, *loader]

    expected = two_epochs(0)
    for workers in (1, 2, 7):
        assert_same(two_epochs(workers), expected)


def test_the_batch_size_changes_no_sample(folder):
    def images(batch_size):
        return torch.cat([x for x, _ in Loader(folder, batch_size, True, transform=TRAIN, seed=5)])

    assert_same(images(4), images(21))


def test_each_pass_takes_the_next_epoch_finished_or_not():
    def epoch(number):
        loader = index_loader(unread(30), shuffle=True, seed=1)
        loader.set_epoch(number)
        return flat(loader)

    loader = index_loader(unread(30), shuffle=True, seed=1)
    unused = iter(loader)
    assert list(loader.sampler) == flat(loader) == epoch(0) != epoch(1)
    assert next(iter(loader)).tolist() == epoch(1)[:4]
    assert flat(unused) == epoch(2)
    assert flat(pickle.loads(pickle.dumps(loader))) == epoch(3)
    loader.sampler.set_epoch(1)
    assert flat(loader) == epoch(1)
    assert sorted(epoch(1)) == list(range(30))


def test_seeds_share_no_epoch():
    loaders = [index_loader(unread(30), shuffle=True, seed=seed) for seed in (0, 1, -1)]
    assert len({tuple(flat(loader)) for loader in loaders for _ in range(10)}) == 30


def test_two_live_iterators_do_not_disturb_each_other(folder):
    together, apart = (Loader(folder, 4, True, transform=TRAIN, seed=2) for _ in range(2))
    assert_same(
        list(zip(together, together, strict=True)), list(zip(list(apart), list(apart), strict=True))
    )


def test_augmentation_is_fresh_in_each_epoch_and_for_a_repeated_index(folder):
    loader = Loader(folder, 2, sampler=[3, 3], transform=TRAIN, fields="image", seed=0)
    [first], [second] = loader, loader
    assert len({image.numpy().tobytes() for image in [*first, *second]}) == 4


def test_torchs_seed_governs_and_only_the_first_use_draws_from_it(folder):
    def build(**arguments):
        return Loader(folder, 4, True, transform=TRAIN, **arguments)

    first, second, third = build(), build(), build()
    torch.manual_seed(1)
    len(first), iter(first), first.set_epoch(0)
    batches, other_seed = list(first), second.seed
    torch.manual_seed(1)
    assert third.seed == first.seed != other_seed

    state = torch.get_rng_state()
    assert_same(list(build(seed=first.seed)), batches)
    list(first), build().load_state_dict(first.state_dict())
    assert build(generator=torch.Generator().manual_seed(1)).seed == first.seed
    assert torch.equal(torch.get_rng_state(), state)


def test_fields_share_draws_under_one_transform_and_not_under_a_dict(folder):
    fields = {"a": "image", "b": "image"}
    [shared] = Loader(folder, 21, fields=fields, transform=TRAIN)
    [apart] = Loader(folder, 21, fields=fields, transform={"a": TRAIN, "b": TRAIN})
    assert torch.equal(shared["a"], shared["b"])
    assert not torch.equal(apart["a"], apart["b"])


def test_a_sampler_whose_epoch_does_not_move_on_gets_fresh_draws(folder, monkeypatch):
    def build():
        sampler = torch.utils.data.DistributedSampler(range(21), 1, 0, shuffle=False)
        return Loader(folder, 7, sampler=sampler, transform=TRAIN, fields="image", seed=0)

    def images():
        return torch.cat(list(loader)).numpy().tobytes()

    loader, passes = build(), []
    for epoch in (0, 0, 0, 1, 0, 1):
        loader.sampler.set_epoch(epoch)
        passes.append(images())
    assert len(set(passes)) == 6

    batches = iter(loader)
    next(batches)
    (twin := build()).load_state_dict(loader.state_dict())
    assert_same([*twin, *twin], [*batches, *loader])

    loader.set_epoch(0)  # This asks for that very epoch again.
    assert (loader.sampler.epoch, images()) == (0, passes[0])
    loader.set_epoch(0)
    monkeypatch.setenv("RANK", "1")
    assert images() != passes[0]
