"""torchvision's datasets run natively with their own results, whatever a script does to them."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import assert_same, flat
from python_datasets import Noisy
from released_states import ORDERS
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import v2

from turboloader import Loader
from turboloader import transforms as T

COUNT = 21
LABELS = np.arange(COUNT) % 10


def steps():
    moves = [v1.Pad(2), v1.RandomHorizontalFlip(1), v1.Resize(14), v1.CenterCrop(11)]
    return v1.Compose([*moves, v1.ToTensor(), v1.Normalize((0.13,), (0.31,))])


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, (COUNT, *shape), np.uint8)


def filled(kind, **attributes):
    """The constructors want the published files, so this sets what they would."""
    dataset = kind.__new__(kind)
    vars(dataset).update({"transform": steps(), "target_transform": None, **attributes})
    return dataset


def cifar(kind=datasets.CIFAR10, **attributes):
    own = {"data": pixels(3, 8, 9).transpose(0, 2, 3, 1), "targets": LABELS.tolist()}
    return filled(kind, **{**own, **attributes})


def mnist(kind=datasets.MNIST, **attributes):
    own = {"data": torch.tensor(pixels(8, 9)), "targets": torch.tensor(LABELS)}
    return filled(kind, **{**own, **attributes})


def qmnist(compat):
    return mnist(datasets.QMNIST, targets=torch.arange(8 * COUNT).view(-1, 8), compat=compat)


def assert_like_torch(dataset, is_native=True, loader=None, **arguments):
    arguments = {"batch_size": 8, **arguments}
    loader = loader or Loader(dataset, **arguments)
    assert_same(list(loader), list(data.DataLoader(dataset, **arguments)))
    assert loader.stats()["native"] == is_native


KINDS = {
    "CIFAR10": cifar,
    "CIFAR100": lambda: cifar(datasets.CIFAR100),
    "MNIST": mnist,
    "FashionMNIST": lambda: mnist(datasets.FashionMNIST),
    "KMNIST": lambda: mnist(datasets.KMNIST),
    "EMNIST": lambda: mnist(datasets.EMNIST),
    "QMNIST": lambda: qmnist(True),
    "QMNIST with all its labels": lambda: qmnist(False),
    "SVHN": lambda: filled(datasets.SVHN, data=pixels(9, 8, 3).swapaxes(1, 3), labels=LABELS),
    "STL10": lambda: filled(datasets.STL10, data=pixels(3, 8, 9), labels=LABELS.astype("u1")),
    "USPS": lambda: filled(datasets.USPS, data=pixels(8, 9), targets=LABELS.tolist()),
    "SEMEION": lambda: filled(datasets.SEMEION, data=pixels(8, 9), labels=LABELS),
}
FORMS = [{}, {"batch_size": None}, {"collate_fn": list}]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_datasets_in_memory_give_torchs_batches(kind, form):
    assert_like_torch(KINDS[kind](), **form)


@pytest.mark.parametrize("kind", [datasets.ImageNet, type("Own", (datasets.ImageFolder,), {})])
def test_subclasses_of_image_folder_stay_native(folder, kind):
    assert_like_torch(filled(kind, **vars(datasets.ImageFolder(folder, steps()))))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "targets",
    [
        LABELS.astype(np.int16),
        list(LABELS),
        torch.tensor(LABELS, dtype=torch.int32),
        (LABELS / 4).tolist(),
        (LABELS > 4).tolist(),
        np.eye(10, dtype=np.float32)[LABELS],
        list(range(2 * COUNT)),
    ],
)
def test_labels_keep_their_types(targets, form):
    assert_like_torch(cifar(targets=targets), **form)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "function", [lambda y: torch.eye(10)[y], lambda y: {"name": str(y), "kind": type(y).__name__}]
)
def test_a_target_transform_gets_what_torch_would_give_it(function, form):
    assert_like_torch(mnist(target_transform=function), **form)


def test_a_random_target_transform_follows_the_seed():
    dataset = mnist(target_transform=lambda _: np.random.randint(2**30))
    loader = Loader(dataset, 8, seed=1)
    first, second = (flat(y for _, y in loader) for _ in range(2))
    assert len({*first, *second}) == 2 * COUNT
    assert flat(y for _, y in Loader(dataset, 8, seed=1, num_workers=0)) == first


def test_a_target_transform_may_mark_a_sample_as_bad():
    with pytest.warns(UserWarning, match="target_transform"):
        loader = Loader(mnist(target_transform=lambda y: 1 // y), 8, on_error="skip")
    with pytest.warns(UserWarning, match="ZeroDivision"):
        assert sum(len(y) for _, y in loader) == np.count_nonzero(LABELS)


def keep_some(dataset):
    chosen = [5, 3, 4, 20]
    dataset.data, dataset.targets = dataset.data[chosen], np.array(dataset.targets)[chosen]


def change_in_place(dataset):
    dataset.data[2] //= 2
    dataset.targets[1] = 7


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize("make", [cifar, mnist])
@pytest.mark.parametrize(
    "change",
    [
        keep_some,
        change_in_place,
        lambda dataset: setattr(dataset, "data", dataset.data[:, 1::2]),
        lambda dataset: setattr(dataset, "target_transform", lambda y: -y),
        lambda dataset: setattr(dataset, "transform", v2.Compose([v2.RGB(), v2.PILToTensor()])),
        lambda dataset: dataset.transform.transforms.pop(1),
    ],
)
def test_the_next_epoch_sees_a_change(make, change):
    loader = Loader(dataset := make(), 8)
    list(loader)
    change(dataset)
    assert_like_torch(dataset, loader=loader)


def test_they_stay_native_inside_torchs_wrappers():
    first, second = cifar(), cifar(datasets.CIFAR100, targets=LABELS[::-1].tolist())
    part, _ = data.random_split(first + second, [30, 12])
    assert_like_torch(data.Subset(part, torch.tensor([4, -1, 4, 0])))


class Swapped(datasets.CIFAR10):
    @property
    def transform(self):
        return v1.ToTensor()


@pytest.mark.parametrize(
    ("dataset", "why"),
    [
        (cifar(targets=list(map(str, LABELS))), "labels of CIFAR10 are not plain numbers"),
        (cifar(data=list(pixels(8, 9, 3))), "not a plain array"),
        (cifar(data=pixels(8, 9, 3)[:, ::-1]), "not a plain array"),
        (cifar(data=pixels(8, 9, 4)), "not a plain array"),
        (cifar(Swapped), "Swapped has its own transform"),
        (cifar() + cifar(target_transform=abs), "differ in kind or in their transforms"),
    ],
)
def test_what_the_core_cannot_follow_runs_in_python(dataset, why):
    with pytest.warns(UserWarning, match=why):
        assert_like_torch(dataset, is_native=False)


def test_a_patched_method_is_obeyed(monkeypatch):
    loader = Loader(dataset := mnist(), 8)
    monkeypatch.setattr(datasets.MNIST, "__getitem__", lambda _, index: index)
    with pytest.warns(UserWarning, match="MNIST has its own __getitem__"):
        assert_like_torch(dataset, is_native=False, loader=loader)


def test_a_subclass_that_reads_in_its_own_way_needs_no_warning():
    class Numbered(datasets.CIFAR10):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    assert_like_torch(cifar(Numbered), is_native=False)


def test_the_loaders_transform_follows_the_datasets():
    [(expected, _)] = data.DataLoader(cifar(transform=v1.PILToTensor()), COUNT)
    [(found, _)] = loader = Loader(cifar(transform=None), COUNT, transform=T.CenterCrop((8, 9)))
    assert_same(found, expected)
    assert loader.stats()["native"]
    with pytest.warns(UserWarning, match="holds a function"):
        loader = Loader(cifar(transform=None), transform=lambda x: isinstance(x, PIL.Image.Image))
    assert all(is_pil for is_pil, _ in loader)


RELEASED = json.loads((Path(__file__).parent / "released_states" / "0.1.0.json").read_text())


@pytest.mark.parametrize("order", ORDERS)
def test_a_state_that_was_saved_in_python_resumes_natively(order):
    """All that such a state knows of a dataset is its length and the name of its class."""
    native = cifar(type("Noisy", (datasets.CIFAR10,), {}), targets=list(range(COUNT)))
    states = [state for name, state, _ in RELEASED if name == f"python {order}"]
    assert states
    for state in states:
        before, now = (Loader(each, 4, **ORDERS[order]) for each in (Noisy(COUNT), native))
        before.load_state_dict(state)
        now.load_state_dict(state)
        for _ in range(2):
            assert flat(batch[1] for batch in now) == flat(batch[0] for batch in before)
        assert now.stats()["native"]
