"""Several views from one decoding, and a transform that changes between epochs."""

import numpy as np
import pytest
import torch
from helpers import SMALL, TRAIN, assert_same, chw, picture, write, write_image
from torchvision import datasets, transforms

from turboloader import Arrays, ImageFiles, ImageFolder, Loader, Mask
from turboloader import transforms as T

CROP = T.RandomResizedCrop(16, (0.02, 0.3))


def test_each_view_is_what_its_pipeline_makes_of_the_whole_image(folder):
    corner = T.Pad((0, 0, -50, -50))
    views = [
        corner | SMALL,
        T.CenterCrop(9) | T.ToTensor(),
        T.RandomVerticalFlip(1) | corner | SMALL,
    ]
    loader = Loader(folder, 21, transform=T.Views(*views))
    [(found, labels)] = loader
    assert_same(found, tuple(next(iter(Loader(folder, 21, transform=view)))[0] for view in views))
    assert labels.tolist() == ImageFolder(folder).targets
    assert loader.stats()["bytes_read"] == sum(path.stat().st_size for path in folder.glob("*/*"))


def test_views_draw_apart_but_share_the_steps_before_them(folder):
    same = T.Compose([])
    [((a, b), _)] = Loader(folder, 21, transform=CROP | T.Views(same, same) | T.ToTensor(), seed=0)
    [(alone, _)] = Loader(folder, 21, transform=CROP | T.ToTensor(), seed=0)
    assert_same((a, b), (alone, alone))
    for transform in (T.Views(CROP, CROP), T.Views(same, same) | CROP):
        [((a, b), _)] = Loader(folder, 21, transform=transform)
        assert (a != b).flatten(1).any(1).all()


def test_views_are_the_same_by_every_way_through(folder):
    def views(*more):
        return T.Compose(
            [*more, T.RandomCrop(60), T.Views(CROP | T.Compose(more) | T.ColorJitter(1), TRAIN)]
        )

    def first(dataset=folder, **arguments):
        return next(iter(Loader(dataset, 21, **{"transform": views(), "seed": 0, **arguments})))

    expected = first()
    assert_same(first(transform=views(np.copy)), expected)
    assert_same(first(sample_transform=lambda sample, rng: sample), expected)
    assert_same(first(collate_fn=lambda samples: samples[3])[0], tuple(x[3] for x in expected[0]))
    assert_same(first(datasets.ImageFolder(folder, views()), transform=None), list(expected))
    assert_same(first(fields={"x": "image"}), {"x": expected[0]})


def test_a_view_of_a_mask_follows_that_view_of_its_image():
    masks = np.random.default_rng(0).integers(0, 256, (5, 40, 50), np.uint8)
    views = T.Views(T.RandomCrop(9), T.RandomCrop(20) | T.RandomHorizontalFlip())
    [(images, found)] = Loader(Arrays(x=masks), 5, fields=["x", Mask("x")], transform=views)
    assert_same(found, tuple(view[:, 0] for view in images))


@pytest.mark.filterwarnings("ignore:.*bad.jpg", "ignore:.*small.jpg")
def test_a_bad_sample_is_bad_in_all_views(tmp_path):
    good = write_image(tmp_path / "good.png", (40, 40))
    paths = [write(tmp_path / "bad.jpg", b""), good, write_image(tmp_path / "small.jpg", (9, 9))]
    views = T.Views(SMALL, T.RandomCrop(40))
    for on_error, count in (("skip", 1), ("replace", 3)):
        [(small, whole)] = Loader(
            ImageFiles(paths), 3, transform=views, on_error=on_error, output="numpy"
        )
        assert_same(whole, np.stack([chw(picture((40, 40)))] * count))
        assert_same(small, np.stack([SMALL(picture((40, 40)))] * count))


def test_views_of_one_image_are_a_tuple():
    a, b = T.Views(CROP, CROP)(picture(), seed=0)
    assert a.shape == b.shape == (3, 16, 16)
    assert not np.array_equal(a, b)


def test_the_transform_can_change_between_epochs(folder):
    loader = Loader(folder, 7, True, transform=SMALL, seed=0)
    batches = iter(loader)
    next(batches)
    loader.transform = TRAIN
    assert loader.transform is TRAIN
    assert [images.shape[-1] for images, _ in batches] == [8, 8]

    fresh = Loader(folder, 7, True, transform=TRAIN, seed=0)
    fresh.load_state_dict(loader.state_dict())
    assert_same(list(loader), list(fresh))


def test_a_transform_that_is_refused_leaves_the_old_one(folder):
    loader = Loader(folder, 21, transform=TRAIN, batch_transform=T.MixUp(num_classes=3))
    for transform in (T.Normalize((1, 2), 1), SMALL, 5):
        with pytest.raises((TypeError, ValueError)):
            loader.transform = transform
    [(images, _)] = loader
    assert (images.shape[-1], images.dtype) == (32, torch.float32)


def test_a_data_sets_own_transform_is_not_stacked_on_unawares(folder):
    loader = Loader(torch.utils.data.Subset(datasets.ImageFolder(folder, SMALL), [0]))
    with pytest.raises(ValueError, match=r"dataset\.transform = "):
        loader.transform = TRAIN


def test_views_take_torchvisions_pipelines():
    theirs = transforms.Compose([transforms.RandomCrop(9), transforms.ToTensor()])
    assert repr(T.Views(theirs, theirs)).count("ToTensor()") == 2
    assert T.Views(theirs)(picture())[0].shape == (3, 9, 9)
