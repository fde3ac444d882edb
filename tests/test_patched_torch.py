"""After `patch_torch`, a `DataLoader` does what it did before, on a `Loader`."""

import copy
import itertools
import os
import pickle
import random

import pytest
import torch
import torchvision
from helpers import assert_same, flat
from python_datasets import Noisy, global_states
from torch.utils import data
from torch.utils.data import DataLoader
from torchvision import transforms as v1

import turboloader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def before_and_after(patch_torch, program):
    """Runs a program unpatched and patched, and checks that its results and draws are the same."""

    def run():
        torch.manual_seed(3)
        loader, result = program()
        return loader, (result, global_states())

    _, expected = run()
    patch_torch()
    loader, found = run()
    assert_same(found, expected)
    return loader


class Shuffled(data.IterableDataset):
    """It draws from its worker's generators, and has a state that takes arguments."""

    def __iter__(self):
        worker = data.get_worker_info()
        for number in torch.randperm(5).tolist():
            yield (number, worker.seed, random.random()) if worker else number

    def state_dict(self, samples): ...

    def load_state_dict(self, state): ...


class Rewinding(data.IterableDataset):
    def __iter__(self):
        self.numbers = iter(range(7))
        return self

    def __next__(self):
        return next(self.numbers)


ROWS = data.TensorDataset(torch.arange(22.0).view(11, 2), torch.arange(11))
LOADERS = {
    "defaults": lambda: DataLoader(range(5)),
    "positional": lambda: DataLoader(range(9), 2, True, None, None, 0, None, False, True, 0),
    "native": lambda: DataLoader(ROWS, 4, shuffle=True),
    "workers": lambda: DataLoader(range(11), 4, True, num_workers=2, prefetch_factor=3),
    "persistent": lambda: DataLoader(range(11), 4, True, num_workers=1, persistent_workers=True),
    "generator": lambda: DataLoader(ROWS, 4, True, generator=torch.Generator().manual_seed(1)),
    "unbatched": lambda: DataLoader(ROWS, None, True),
    "sampler of batches": lambda: DataLoader(ROWS, None, sampler=[[1, 2], [0]]),
    "batch sampler": lambda: DataLoader(ROWS, batch_sampler=[[1, 2], [0]], collate_fn=len),
    "keys": lambda: DataLoader({"a": 1, "b": 2}, 2, sampler="ba"),
    "iterable": lambda: DataLoader(Shuffled(), 2, drop_last=True),
    "iterable in workers": lambda: DataLoader(Shuffled(), 2, num_workers=2),
    "its own iterator": lambda: DataLoader(Rewinding(), 2),
}


@pytest.mark.parametrize("name", LOADERS)
def test_batches_and_the_scripts_draws_are_torchs(name, patch_torch):
    def program():
        loader = LOADERS[name]()
        return loader, [list(itertools.islice(loader, 50)) for _ in range(2)]

    loader = before_and_after(patch_torch, program)
    assert type(loader) is DataLoader
    assert loader.stats()["samples"] > 0


def test_an_image_folder_is_read_natively(patch_torch, folder):
    steps = v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])

    def program():
        loader = DataLoader(torchvision.datasets.ImageFolder(folder, steps), 4, shuffle=True)
        return loader, list(loader)

    stats = before_and_after(patch_torch, program).stats()
    assert (stats["native"], stats["samples"]) == (True, 21)


def test_a_loader_from_before_the_patch_is_patched_and_twice_is_once(patch_torch):
    loader = DataLoader(range(6), 2)
    patch_torch()
    once = DataLoader.__iter__, os.environ["PYTHONPATH"]
    patch_torch()
    assert (DataLoader.__iter__, os.environ["PYTHONPATH"]) == once
    assert len(iter(loader)) == 3
    assert (flat(loader), loader.stats()["samples"]) == (list(range(6)), 6)


def test_our_own_loader_is_unaffected(patch_torch):
    expected = list(turboloader.Loader(Noisy(6), 2, True, seed=0))
    patch_torch()
    assert_same(list(turboloader.Loader(Noisy(6), 2, True, seed=0, num_workers=1)), expected)


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_augmentation_is_fresh_in_each_epoch_and_follows_the_seed_on_any_rank(
    workers, patch_torch, monkeypatch
):
    def draws(seed):
        torch.manual_seed(seed)
        loader = DataLoader(Noisy(4), 4, **workers)
        return [batch[1].tolist() for _ in range(2) for batch in loader]

    patch_torch()
    first = draws(0)
    monkeypatch.setenv("RANK", "1")
    assert first[0] != first[1]
    assert first == draws(0) != draws(1)


def test_attributes_may_be_added_and_changed(patch_torch):
    patch_torch()
    loader = DataLoader(range(4), 2, collate_fn=lambda _: os.getpid(), num_workers=1)
    loader.num_samples, loader.num_batches, loader.transform = 4, 2, "not for the loader"
    assert os.getpid() not in list(loader)
    loader.num_workers = 0
    assert list(loader) == [os.getpid()] * 2
    loader.collate_fn = sum
    assert list(loader) == [1, 5]
    loader.batch_sampler.batch_size = 3
    assert (list(loader), loader.num_batches) == ([3, 3], 2)


def test_workers_start_with_the_iterator_and_persistent_ones_are_kept(patch_torch):
    patch_torch()
    numbers = [1, 2, 3]
    loader = DataLoader(
        numbers, num_workers=1, persistent_workers=True, collate_fn=lambda x: (*x, os.getpid())
    )
    iterator = iter(loader)
    numbers[0] = 7
    number, worker = next(iterator)
    assert number == 1
    assert iter(loader) is iterator
    assert list(iterator) == [(1, worker), (2, worker), (3, worker)]


def test_a_used_loader_can_be_copied_and_pickled(patch_torch):
    patch_torch()
    loader = DataLoader(range(4), 2, num_workers=1, persistent_workers=True)
    assert flat(loader) == [0, 1, 2, 3]
    for twin in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert (flat(twin), twin.stats()["samples"]) == ([0, 1, 2, 3], 4)


class Forever:
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        while True:
            yield from self.batches


class Endless(DataLoader):
    """It starts its workers once, as the loaders of YOLO's trainers do."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.steps = len(self.batch_sampler)
        object.__setattr__(self, "batch_sampler", Forever(self.batch_sampler))
        self.iterator = super().__iter__()

    def __iter__(self):
        return (next(self.iterator) for _ in range(self.steps))

    def restart(self):
        for worker in getattr(self.iterator, "_workers", ()):
            assert worker.is_alive()
        if self.num_workers:
            self.iterator._shutdown_workers()
        self.iterator = self._get_iterator()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_subclass_with_an_endless_iterator(workers, patch_torch):
    def program():
        loader = Endless(range(7), 3, sampler=[4, 2, 6, 0, 1, 3, 5], num_workers=workers)
        epochs = [list(loader), list(loader)]
        loader.restart()
        return loader, [*epochs, list(loader)]

    assert before_and_after(patch_torch, program).stats()["samples"] == 14


class Negating(DataLoader):
    def _get_iterator(self):
        return map(torch.neg, super()._get_iterator())


class Numbering(DataLoader):
    def __iter__(self):
        iterator = super().__iter__()
        return ((batch, iterator._num_yielded) for batch in iterator)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda _: Negating(range(4), 2), "Negating relies on torch's private _get_iterator"),
        (lambda _: Numbering(range(4), 2), "private _num_yielded"),
        (lambda at: DataLoader(turboloader.ImageFolder(at)), "another layout"),
        (lambda _: DataLoader(data.datapipes.iter.IterableWrapper(range(4))), "DataPipe"),
    ],
)
def test_what_a_loader_cannot_do_stays_torchs_own(make, reason, patch_torch, folder):
    with pytest.warns(UserWarning, match=f"runs as torch's own.*{reason}"):
        loader = before_and_after(patch_torch, lambda: (x := make(folder), list(x)))
    with pytest.raises(RuntimeError, match=reason):
        loader.stats()


def test_an_earlier_patch_of_iter_still_takes_effect(patch_torch):
    DataLoader.__iter__ = lambda loader: iter(["patched"])
    patch_torch()
    with pytest.warns(UserWarning, match="another library"):
        assert list(DataLoader(range(4))) == ["patched"]


@pytest.mark.parametrize("samples", [["a sentence", "another"], []])
def test_strings_are_samples_and_not_paths(samples, patch_torch):
    patch_torch()
    assert list(DataLoader(samples, None)) == samples


def test_a_script_that_reaches_into_the_iterator_gets_an_error(patch_torch):
    patch_torch()
    iterator = iter(DataLoader(range(4)))
    with pytest.raises(AttributeError, match="must be in a subclass"):
        iterator._sampler_iter  # noqa: B018
    with pytest.raises(AttributeError):
        iterator._sampler_iter = iter([])
