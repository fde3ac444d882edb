"""Datasets that run in Python: their seeds, workers and errors."""

import dataclasses
import multiprocessing
import os
import pickle
import random
import shutil
import time

import numpy as np
import PIL.Image
import pytest
import torch
from helpers import TRAIN, assert_same, flat, picture
from python_datasets import Counting, Noisy, global_states
from torch.utils import data

from turboloader import Arrays, DataError, ImageFiles, Index, Loader


class Calling(data.Dataset):
    def __init__(self, function, size=8):
        self.function, self.size = function, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


def columns(loader):
    return [torch.cat(column) for column in zip(*loader, strict=True)]


def test_they_get_our_order():
    def order(dataset):
        return flat(Loader(dataset, 4, True, seed=3, rank=1, world_size=2))

    assert order(range(50)) == order(Arrays(x=np.arange(50)))


def test_draws_follow_the_sample_whatever_the_workers_and_batch_size():
    before = global_states()
    loader = Loader(Noisy(100), 7, True, seed=0)
    expected, later = columns(loader), columns(loader)
    assert len({*expected[2].tolist(), *expected[3].tolist(), *later[2].tolist()}) == 300
    for batch_size, workers in [(100, 0), (3, 2)]:
        found = columns(Loader(Noisy(100), batch_size, True, num_workers=workers, seed=0))
        assert_same(found, expected)
    assert_same(global_states(), before)


@pytest.mark.parametrize("draw", [random.random, np.random.normal, lambda: torch.rand(()).item()])
def test_a_generator_that_is_seldom_used_is_seeded_all_the_same(draw):
    always = flat(Loader(Calling(lambda _: draw(), 300), 7, seed=0))
    before = global_states()
    for workers in (0, 2):
        seldom = Calling(lambda index: draw() if index % 100 == 99 else 0.0, 300)
        assert flat(Loader(seldom, 7, num_workers=workers, seed=0))[99::100] == always[99::100]
    assert_same(global_states(), before)


@pytest.mark.parametrize("draw", [random.random, np.random.normal, lambda: torch.rand(())])
def test_each_sample_is_asked_for_once_though_it_seldom_draws(draw):
    asked = []

    def read(index):
        asked.append(index)
        return float(draw()) if index == 77 else 0.0

    list(Loader(Calling(read, 100), 10))
    assert asked == list(range(100))


def test_collate_fn_is_seeded_too():
    def draws(workers):
        loader = Loader(
            range(80), 8, num_workers=workers, seed=0, collate_fn=lambda _: torch.rand(1)
        )
        return flat(loader)

    assert draws(0) == draws(2)
    assert len(set(draws(0))) == 10


def mark_worker(number):
    data.get_worker_info().dataset.function = lambda index: (number, os.getpid())


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_are_torchs_and_end_with_the_loader(persistent):
    loader = Loader(
        Calling(None), 2, num_workers=2, worker_init_fn=mark_worker, persistent_workers=persistent
    )
    (numbers, first), (_, second) = columns(loader), columns(loader)
    assert numbers.tolist() == [0, 0, 1, 1] * 2
    assert torch.equal(first, second) == persistent
    assert [a[0].tolist() for a, _ in zip(loader, loader, strict=True)] == [[0, 0], [1, 1]] * 2
    for _ in loader:
        break
    assert len(multiprocessing.active_children()) == 2 * persistent
    loader.close()
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_workers_may_be_spawned_and_the_loader_pickled():
    loader = Loader(Noisy(8), 4, True, num_workers=1, multiprocessing_context="spawn", seed=0)
    expected = columns(Loader(Noisy(8), 4, True, seed=0))
    assert_same(columns(pickle.loads(pickle.dumps(loader))), expected)


def fail_at_three(index):
    if index == 3:
        raise KeyError("three")
    return index


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_keeps_its_type_and_costs_only_its_batch(workers):
    batches = iter(Loader(Calling(fail_at_three), 2, num_workers=workers))
    assert next(batches).tolist() == [0, 1]
    with pytest.raises(KeyError, match="three"):
        next(batches)
    assert flat(batches) == [4, 5, 6, 7]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Loader(Calling(lambda index: next(iter([]))), num_workers=workers))


@pytest.mark.parametrize("workers", [0, 2])
def test_bad_samples_can_be_skipped_or_replaced(workers):
    def build(on_error, function=fail_at_three):
        return Loader(Calling(function), 1, num_workers=workers, on_error=on_error, seed=0)

    with pytest.warns(UserWarning, match="skipped sample 3 of Calling: KeyError"):
        assert flat(loader := build("skip")) == [0, 1, 2, 4, 5, 6, 7]
    assert ([error.index for error in loader.errors], loader.stats()["samples"]) == ([3], 7)
    with pytest.warns(UserWarning, match="replaced"):
        found = flat(build("replace"))
    assert (len(found), set(found)) == (8, {0, 1, 2, 4, 5, 6, 7})
    with pytest.raises(IndexError):
        list(Loader([1, 2], sampler=[2], num_workers=workers, on_error="skip"))
    with pytest.raises(DataError, match="no good replacement"):
        list(build("replace", lambda index: 1 / 0))


@pytest.mark.filterwarnings("ignore:replaced")
def test_python_and_the_core_choose_the_same_replacements(tmp_path):
    PIL.Image.new("RGB", (4, 4)).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_text("This is no image.")
    files = ImageFiles([tmp_path / ("bad.png" if n == 3 else "good.png") for n in range(8)])
    in_python = Loader(Calling(fail_at_three), 8, on_error="replace", seed=5)
    native = Loader(files, 8, fields=["image", Index()], on_error="replace", seed=5)
    epochs = [(flat(in_python), flat(indices for _, indices in native)) for _ in range(6)]
    assert all(ours == theirs for ours, theirs in epochs)
    assert len({ours[3] for ours, _ in epochs}) > 1


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("kind", [NameError, AttributeError, TypeError, ModuleNotFoundError])
def test_a_programming_error_is_no_bad_sample(on_error, kind):
    def read(index):
        if index == 3:
            raise kind("a typo")
        return index

    with pytest.raises(kind, match="a typo"):
        list(Loader(Calling(read), 2, on_error=on_error))


@pytest.mark.filterwarnings("ignore:skipped")
def test_an_epoch_of_nothing_but_bad_samples_raises(folder, tmp_path):
    native = Loader(shutil.copytree(folder, tmp_path / "gone"), 4, on_error="skip")
    shutil.rmtree(tmp_path / "gone")
    for loader in (native, Loader(Calling(lambda index: {}["key"]), 2, on_error="skip")):
        with pytest.raises(DataError, match=r"all the samples of this epoch are bad.*(gone|key)"):
            list(loader)


def test_a_timeout_or_a_dead_worker_raises_and_loses_nothing(tmp_path):
    def slow_once(index):
        if index == 2 and not (tmp_path / "slept").exists():
            (tmp_path / "slept").touch()
            time.sleep(3)
        return index

    batches = iter(Loader(Calling(slow_once), 2, num_workers=1, timeout=2))
    assert next(batches).tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    assert flat(batches) == [2, 3, 4, 5, 6, 7]
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(Loader(Calling(lambda index: os._exit(1)), num_workers=1))


class NeedsTwo(Exception):
    def __init__(self, code, text):
        super().__init__(f"{code}: {text}")


@pytest.mark.parametrize(
    ("error", "kind"), [(KeyError("label"), KeyError), (NeedsTwo(4, "label"), RuntimeError)]
)
def test_a_workers_error_shows_its_traceback_as_torchs_does(error, kind):
    def fail_here(index):
        raise error

    for make in (Loader, data.DataLoader):
        with pytest.raises(kind, match=r"(?s)worker process 0\.\n.*in fail_here\n.*label"):
            next(iter(make(Calling(fail_here), num_workers=1)))


@dataclasses.dataclass
class PinsItself:
    values: torch.Tensor

    def pin_memory(self):
        return "pinned by its own method"


def test_pinning_reaches_nested_tensors_and_obeys_a_batchs_own_method(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: -tensor)
    samples = [{"x": (torch.ones(2), "name")}]
    [batch] = Loader(samples, pin_memory=True, collate_fn=list)
    assert_same(batch, [{"x": (-torch.ones(2), "name")}])
    [batch] = Loader(samples, pin_memory=True, collate_fn=lambda _: PinsItself(torch.ones(2)))
    assert batch == "pinned by its own method"


def test_a_sampler_may_give_any_keys():
    loader = Loader({"a": 1, "b": 2, (3, 4): 5}, 2, sampler=["b", (3, 4), "a"])
    assert flat(loader) == [2, 5, 1]


def test_our_own_arguments_apply():
    images = Calling(lambda index: (picture(), index))
    [(found, labels)] = Loader(images, 8, transform=TRAIN, output="numpy", seed=0)
    assert (found.shape, len(np.unique(found, axis=0))) == ((8, 3, 32, 32), 8)
    assert_same(labels, np.arange(8))

    named = Calling(lambda index: {"text": "a" * index, "n": torch.tensor(index)})
    loader = Loader(
        named,
        8,
        transform={"text": len},
        sample_transform=lambda sample, rng: np.add(*sample.values()),
        batch_transform=torch.sum,
    )
    assert list(loader) == [56]
    assert flat(Loader(Counting(3), 2, transform=lambda n: -n)) == [0, -1, -2]


@pytest.mark.parametrize(
    ("dataset", "arguments", "message"),
    [
        (Noisy(3), {"fields": "x"}, "fields are for data that the core reads"),
        (Noisy(3), {"timeout": 1}, "timeout needs worker processes"),
        (Noisy(3), {"prefetch_factor": 1}, "prefetch_factor needs worker processes"),
        (Counting(3), {"distributed": True}, "no indices to shard by"),
        (Counting(3), {"on_error": "skip"}, "cannot go on after an error"),
    ],
)
def test_what_cannot_apply_is_refused(dataset, arguments, message):
    with pytest.raises(ValueError, match=message):
        Loader(dataset, **arguments)
