"""What a script overrides, patches or changes in place takes effect, or is refused."""

import functools
import pickle

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import SMALL, assert_same, flat
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from turboloader import Arrays, ImageFiles, ImageFolder, Loader
from turboloader import transforms as T


class Doubled(Arrays):
    def __getitem__(self, index):
        return 2 * super().__getitem__(index)


class DoubledInBatches(Arrays):
    def __getitems__(self, indices):
        return [2 * self[index] for index in indices]


class Shortened(Arrays):
    def __len__(self):
        return 3


class Repeated(Arrays):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return super().__getitem__(index % 6)


@pytest.mark.parametrize("kind", [Doubled, DoubledInBatches, Shortened, Repeated])
def test_a_sources_subclass_is_read_by_its_own_methods(kind):
    source = kind(x=np.arange(6), fields="x")
    for dataset in (source, data.Subset(source, [2, 1]), data.ConcatDataset([source, source])):
        with pytest.warns(UserWarning, match=f"{kind.__name__} has its own __"):
            loader = Loader(dataset, 4)
        assert_same(list(loader), list(data.DataLoader(dataset, 4)))
        loader.load_state_dict(loader.state_dict())


def test_a_subclass_that_only_adds_things_stays_native():
    class Named(Arrays):
        def name(self):
            return "digits"

    assert Loader(Named(x=np.arange(6))).stats()["native"]


def mirrored(function):
    @functools.wraps(function)
    def patch(*arguments, **options):
        result = function(*arguments, **options)
        if isinstance(result, tuple):
            return result[0].flip(-1), result[1]
        return result.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)

    return patch


@pytest.mark.parametrize(
    "target",
    [
        lambda _: (datasets.ImageFolder, "__getitem__"),
        lambda _: (datasets.DatasetFolder, "__getitem__"),
        lambda _: (datasets.folder, "pil_loader"),
        lambda _: (PIL.Image, "open"),
        lambda _: (v1.CenterCrop, "forward"),
        lambda _: (v1.functional, "center_crop"),
        lambda dataset: (dataset, "loader"),
        lambda dataset: (dataset.transform.transforms[0], "forward"),
    ],
)
def test_a_patch_is_obeyed_from_the_next_epoch(folder, monkeypatch, target):
    dataset = datasets.ImageFolder(folder, v1.Compose([v1.CenterCrop(9), v1.ToTensor()]))
    [(before, _)] = loader = Loader(dataset, 21)
    owner, name = target(dataset)
    monkeypatch.setattr(owner, name, mirrored(getattr(owner, name)))
    with pytest.warns(UserWarning, match="runs in Python"):
        [found] = loader
    assert_same([found], list(data.DataLoader(dataset, 21)))
    assert not torch.equal(found[0], before)


def test_a_class_that_takes_the_place_of_torchvisions_is_not_taken_for_it(folder, monkeypatch):
    class CenterCrop(v2.CenterCrop):
        def transform(self, image, params):
            return super().transform(image, params).rotate(90)

    monkeypatch.setattr(v2, "CenterCrop", CenterCrop)
    dataset = datasets.ImageFolder(folder, v2.Compose([v2.CenterCrop(9), v2.PILToTensor()]))
    with pytest.warns(UserWarning, match="CenterCrop"):
        assert_same(list(Loader(dataset, 21)), list(data.DataLoader(dataset, 21)))


@pytest.mark.parametrize("kind", [data.TensorDataset, data.Subset, data.ConcatDataset])
def test_torchs_patched_datasets_run_in_python(monkeypatch, kind):
    dataset = data.Subset(data.ConcatDataset([data.TensorDataset(torch.arange(4))]), [0, 1])
    monkeypatch.setattr(kind, "__getitem__", lambda self, index: (7,))
    monkeypatch.setattr(data.Subset, "__getitems__", lambda self, at: [self[each] for each in at])
    with pytest.warns(UserWarning, match="has its own"):
        assert Loader(dataset, 2).stats()["native"] is False
    monkeypatch.undo()
    monkeypatch.setattr(kind, "__len__", lambda self: 1)
    with pytest.warns(UserWarning, match="runs in Python"):
        assert Loader(dataset, 2).stats()["native"] is False


@pytest.mark.parametrize("name", ["transform", "target_transform", "samples", "imgs", "loader"])
def test_an_attribute_that_a_source_would_ignore_is_refused(folder, name):
    with pytest.raises(AttributeError, match=f"setting {name} would have no effect"):
        setattr(ImageFolder(folder), name, None)
    own = Doubled(x=np.arange(3))
    setattr(own, name, "mine")
    assert getattr(own, name) == "mine"


def labels_of(loader):
    return flat(labels for _, labels in loader)


def test_a_sources_targets_may_be_set_or_changed(folder):
    source = ImageFolder(folder)
    loaders = [
        Loader(source, 21, transform=SMALL),
        Loader(source, 21, transform=SMALL, fields=["image", "label"]),
        Loader(data.Subset(source, range(21)), 21, transform=SMALL),
    ]
    source.targets[3] = 40
    assert source[3][1] == 40
    assert [labels_of(each)[3] for each in loaders] == [40] * 3
    source.targets = shares = np.linspace(0, 1, 21)
    shares[5] = -1
    assert [labels_of(each) for each in loaders] == [shares.tolist()] * 3
    assert list(source.subset([5, 20]).targets) == [-1, 1]
    assert pickle.loads(pickle.dumps(source))[5][1] == -1
    with pytest.raises(ValueError, match="a label for each of 21"):
        source.targets = [1, 2]
    with pytest.raises(AttributeError, match="pass the labels"):
        Arrays(x=shares).targets = shares


def test_labels_that_were_given_may_be_changed(folder):
    labels = np.zeros(2, np.float32)
    loader = Loader(ImageFiles(sorted(folder.glob("*/*"))[:2], labels), 2, transform=SMALL)
    labels[1] = 0.5
    assert_same(next(iter(loader))[1], torch.tensor([0, 0.5]))


def test_an_entry_of_torchvisions_samples_may_be_changed(folder):
    dataset = datasets.ImageFolder(folder, v1.Compose([v1.CenterCrop(9), v1.ToTensor()]))
    dataset.samples = list(map(list, dataset.samples))
    loader = Loader(dataset, 21)
    dataset.samples[0][1] = 40
    assert labels_of(loader)[0] == 40


@pytest.mark.parametrize("by_name", [False, True])
def test_a_transform_that_is_changed_in_place_is_seen_by_the_next_epoch(folder, by_name):
    steps = v2.Compose([crop := v2.CenterCrop(9), v2.PILToTensor()])
    loader = Loader(folder, 21, transform={"image": steps} if by_name else steps)
    [(before, _)] = loader
    crop.size = (5, 5)
    steps.transforms.append(v2.RandomInvert(1))
    [(after, _)] = loader
    assert after.shape[2:] == (5, 5)
    assert_same(after, 255 - torch.stack([v2.CenterCrop(5)(x) for x in before]))
    assert loader.stats()["native"]


def test_a_batch_transform_that_is_changed_in_place_is_seen(folder):
    mix = v2.RandomApply([v2.MixUp(num_classes=3)], p=1)
    loader = Loader(folder, 21, transform=SMALL | T.ToTensor(), batch_transform=mix)
    assert next(iter(loader))[1].shape == (21, 3)
    mix.p = 0
    assert next(iter(loader))[1].shape == (21,)


@pytest.mark.parametrize("num_workers", [None, 0, 2])
@pytest.mark.parametrize("in_place", [False, True])
def test_tensors_are_read_when_their_batch_is_asked_for(in_place, num_workers):
    def epoch(make):
        whole, seen = data.TensorDataset(torch.arange(12)), []
        for (batch,) in make(data.Subset(whole + whole, range(2, 20))):
            seen.append(batch)
            if in_place:
                whole.tensors[0].add_(100)
            else:
                whole.tensors = (whole.tensors[0] + 0.5,)
        return seen

    expected = epoch(lambda dataset: data.DataLoader(dataset, 3))
    assert_same(epoch(lambda dataset: Loader(dataset, 3, num_workers=num_workers)), expected)


def test_a_lambda_for_other_types_than_images_is_refused():
    with pytest.raises(ValueError, match=r"never apply to.*str"):
        T.Lambda(np.invert, PIL.Image.Image, str)


@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_hook_on_a_torchvision_step_still_runs(register):
    """This fails if torch renames the private dicts of hooks, which have no public equal."""
    step, calls = v2.CenterCrop(4), []
    getattr(step, register)(lambda *_: calls.append(None))
    with pytest.warns(UserWarning, match="CenterCrop"):
        list(Loader(Arrays(x=np.zeros((3, 8, 8, 3), np.uint8)), 3, transform=step))
    assert len(calls) == 3
