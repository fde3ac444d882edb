"""One table of arguments, through torch's DataLoader and through ours."""

import collections
import itertools

import numpy as np
import pytest
import torch
from helpers import assert_same
from torch.utils import data
from torchvision import datasets, transforms

from turboloader import Loader

Pair = collections.namedtuple("Pair", "x y")


class Mixed(data.Dataset):
    def __len__(self):
        return 21

    def __getitem__(self, index):
        if not 0 <= index < 21:
            raise IndexError(index)
        return {"pair": Pair(np.full(2, index), index / 2), "text": f"t{index}", "n": [index, True]}


class ByBatch(Mixed):
    def __getitems__(self, indices):
        return [{**self[index], "of": len(indices)} for index in indices]


class Stream(data.IterableDataset):
    def __iter__(self):
        worker = data.get_worker_info()
        return iter(range(21)[worker.id :: worker.num_workers] if worker else range(21))


class SizedStream(Stream):
    def __len__(self):
        return 21


class Endless:
    def __iter__(self):
        return itertools.cycle([1, 2])


def tensors():
    return data.TensorDataset(torch.arange(42.0).view(2, 21).T, torch.arange(21) % 2 == 0)


def image_folder(folder):
    return datasets.ImageFolder(
        folder, transforms.Compose([transforms.CenterCrop(9), transforms.ToTensor()])
    )


# And whether each is native.
DATASETS = {
    "tensors": (lambda _: tensors(), True),
    "subset": (lambda _: data.Subset(tensors() + tensors(), list(range(41, 0, -2))), True),
    "image folder": (image_folder, True),
    "split folder": (
        lambda at: data.random_split(image_folder(at) + image_folder(at), [21, 21])[1],
        True,
    ),
    "bfloat16": (lambda _: data.TensorDataset(torch.arange(21).bfloat16()), False),
    "mixed": (lambda _: Mixed(), False),
    "by batch": (lambda _: data.Subset(ByBatch(), range(21)), False),
    "list": (lambda _: [(n, str(n)) for n in range(21)], False),
    "array": (lambda _: np.arange(42).reshape(21, 2), False),
    "stream": (lambda _: Stream(), False),
    "sized stream": (lambda _: SizedStream(), False),
}


def as_given(samples):
    return samples


def seeded():
    return torch.Generator().manual_seed(0)


TABLE = [
    dict,
    lambda: {"batch_size": 4},
    lambda: {"batch_size": 4, "drop_last": True},
    lambda: {"batch_size": 99, "drop_last": True},
    lambda: {"batch_size": None},
    lambda: {"batch_size": None, "collate_fn": as_given},
    lambda: {"batch_size": 5, "collate_fn": as_given},
    lambda: {"batch_size": 4, "num_workers": 2},
    lambda: {"batch_size": 4, "num_workers": 2, "drop_last": True, "persistent_workers": True},
    lambda: {"batch_size": None, "num_workers": 1, "prefetch_factor": 1, "timeout": 60},
    lambda: {"batch_size": 2, "sampler": [5, 5, 0]},
    lambda: {"batch_size": None, "sampler": [5, 1]},
    lambda: {"batch_size": 2, "sampler": data.DistributedSampler(range(21), 2, 1)},
    lambda: {"batch_size": 4, "sampler": data.RandomSampler(range(21), generator=seeded())},
    lambda: {"batch_size": 4, "sampler": data.SubsetRandomSampler([1, 4, 9, 16, 20], seeded())},
    lambda: {"sampler": data.WeightedRandomSampler(np.arange(21), 5, generator=seeded())},
    lambda: {"batch_size": 3, "sampler": Endless()},
    lambda: {"batch_sampler": [[3], [1, 2]], "num_workers": 2},
    lambda: {"batch_sampler": data.BatchSampler(range(21), 8, drop_last=True)},
    lambda: {"sampler": [21]},
    lambda: {"batch_size": 0},
    lambda: {"batch_size": 1.5},
    lambda: {"batch_size": True},
    lambda: {"batch_size": None, "drop_last": True},
    lambda: {"num_workers": -1},
    lambda: {"timeout": -1},
    lambda: {"shuffle": True, "sampler": [0]},
    lambda: {"batch_size": 2, "batch_sampler": [[0]]},
    lambda: {"drop_last": True, "batch_sampler": [[0]]},
    lambda: {"num_workers": 0, "prefetch_factor": 2},
    lambda: {"num_workers": 0, "persistent_workers": True},
    lambda: {"num_workers": 0, "multiprocessing_context": "fork"},
]


def outcome(action):
    try:
        return action()
    except Exception as error:
        return type(error).__name__


def behaviour(kind, dataset, arguments):
    loader = outcome(lambda: kind(dataset, **arguments))
    if isinstance(loader, str):
        return loader
    assert loader.dataset is dataset
    return {
        "length": outcome(lambda: len(loader)),
        "members": [loader.batch_size, loader.drop_last, loader.batch_sampler is None],
        "epochs": [outcome(lambda: [*itertools.islice(iter(loader), 25)]) for _ in range(2)],
    }


@pytest.mark.filterwarnings(
    "ignore:Length of IterableDataset", "ignore:This DataLoader will create"
)
@pytest.mark.parametrize("name", DATASETS)
def test_the_same_arguments_give_the_same_batches_or_the_same_error(name, folder):
    build, is_native = DATASETS[name]
    dataset = build(folder)
    assert Loader(dataset).stats()["native"] == is_native
    for arguments in TABLE:
        ours, theirs = (behaviour(kind, dataset, arguments()) for kind in (Loader, data.DataLoader))
        try:
            assert_same(ours, theirs)
        except AssertionError as error:
            raise AssertionError(f"with {arguments()}") from error


def test_a_sampler_of_lists_lets_the_data_set_make_the_batches():
    arguments = {"batch_size": None, "sampler": data.BatchSampler(range(21), 8, False)}
    assert_same(list(Loader(tensors(), **arguments)), list(data.DataLoader(tensors(), **arguments)))


def test_what_cannot_be_shuffled_is_refused():
    for dataset, kind in itertools.product([Stream(), range(0)], [Loader, data.DataLoader]):
        with pytest.raises(ValueError, match=r"shuffle|num_samples"):
            kind(dataset, shuffle=True)


@pytest.mark.parametrize("kind", [Loader, data.DataLoader])
def test_attributes_can_be_read_and_changed_between_passes(kind):
    batches = data.BatchSampler(range(21), 2, False)
    loader = kind[int](tensors(), batch_sampler=batches, timeout=0)
    assert (loader.pin_memory, loader.persistent_workers, loader.in_order) == (False, False, True)
    assert loader.prefetch_factor is loader.worker_init_fn is loader.generator is None
    assert len(list(loader)) == 11
    batches.batch_size, loader.collate_fn, loader.num_workers = 10, len, 0
    assert list(loader) == [10, 10, 1]
    with pytest.raises((AttributeError, ValueError), match="batch_size"):
        loader.batch_size = 3


def test_a_subset_with_odd_indices_runs_in_python():
    subset = data.Subset(tensors(), torch.tensor([[3], [5]]))
    with pytest.warns(UserWarning, match="not plain integers"):
        loader = Loader(subset, 2)
    assert_same(list(loader), list(data.DataLoader(subset, 2)))
    assert loader.state_dict()["finished"]
