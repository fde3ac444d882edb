"""state_dict and load_state_dict."""

import copy
import gzip
import itertools
import json
import pickle
import random
import shutil
import warnings

import numpy as np
import pytest
import torch
import zarr
from helpers import TRAIN, assert_same, flat, index_loader
from hypothesis import given
from hypothesis import strategies as st
from python_datasets import Counting, CountingSampler, Noisy, global_states
from torch.utils import data
from torchdata.stateful_dataloader import sampler as torchdata
from torchvision import datasets
from torchvision.transforms import v2
from writers import example, write_hdf5, write_tar, write_tfrecord

from turboloader import HDF5, Arrays, ImageFolder, Index, Loader, Windows

ROWS = np.arange(42, dtype="f4").reshape(21, 2)
CHUNKED = {"chunks": (3, 2), "compression": "gzip"}


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def restored(build, state):
    loader = build()
    loader.load_state_dict(state)
    return loader


def check_resumes_from_every_step(build, name_epochs=False, save=saved):
    """From before the first batch to past the last; then again, one batch later."""

    def run(loader, epochs):
        for epoch in epochs:
            if name_epochs:
                loader.set_epoch(epoch)
            yield from loader

    loader = build()
    states, first = [save(loader)], []
    for batch in run(loader, [0]):
        first.append(batch)
        states.append(save(loader))
    states.append(save(loader))
    second = list(run(loader, [1]))
    assert len(first) > 2

    for step, state in enumerate(states):
        rest = first[step:]
        epochs = [0, 1] if rest or name_epochs else [1]
        assert_same(list(run(restored(build, state), epochs)), rest + second)

        loader = restored(build, save(restored(build, state)))
        if len(rest) > 1:
            assert_same(next(run(loader, [0])), rest[0])
            assert_same(list(run(restored(build, save(loader)), [0, 1])), rest[1:] + second)


def write_zarr(path):
    zarr.create_array(path, data=ROWS, chunks=(3, 2))
    return path


def tar_members():
    return [(f"{n}.cls", b"%d" % n) for n in range(21)]


def records():
    return [example(n=n) for n in range(21)]


def torchvision_folder(folder, *more):
    steps = [v2.RandomResizedCrop(8), v2.ToImage(), *more]
    return datasets.ImageFolder(folder, v2.Compose(steps))


DATA = {
    "folder": lambda at, folder: (folder, {"transform": TRAIN}),
    "hdf5": lambda at, _: (write_hdf5(at / "a.h5", CHUNKED, x=ROWS), {}),
    "zarr": lambda at, _: (write_zarr(at / "a.zarr"), {}),
    "tfrecord": lambda at, _: (write_tfrecord(at / "a", records()), {}),
    "gzipped tfrecord": lambda at, _: (write_tfrecord(at / "a", records(), gzip.compress), {}),
    "tar": lambda at, _: (write_tar(at / "a.tar", tar_members()), {"fields": "cls"}),
    "arrays": lambda *_: (Arrays(x=ROWS), {"sample_transform": lambda x, rng: x + rng.random()}),
    "windows": lambda at, _: (Windows(HDF5(write_hdf5(at / "a.h5", CHUNKED, x=ROWS)), 3, 1), {}),
    "concat": lambda at, _: (
        data.ConcatDataset(
            [
                data.Subset(HDF5(write_hdf5(at / "a.h5", CHUNKED, x=ROWS)), [9, 2, 20, 3, 4, 15]),
                Arrays(x=-ROWS[:14]),
            ]
        ),
        {},
    ),
    "torchvision": lambda _, folder: (torchvision_folder(folder), {}),
    "python": lambda *_: (Noisy(21), {}),
}


@pytest.mark.filterwarnings("ignore:each compressed chunk")
@pytest.mark.parametrize("shuffle", [False, True, "chunks"])
@pytest.mark.parametrize("name", DATA)
def test_every_source_resumes_bit_for_bit(name, shuffle, tmp_path, folder):
    dataset, arguments = DATA[name](tmp_path, folder)
    seeds = itertools.count()  # The seed comes from the state.

    def build(**more):
        return Loader(dataset, 4, shuffle, seed=next(seeds), **arguments, **more)

    check_resumes_from_every_step(build)
    check_resumes_from_every_step(lambda: build(rank=1, world_size=2), name_epochs=True)


def test_other_settings_resume(tmp_path, folder):
    shutil.copytree(folder, tmp_path / "bad")
    (tmp_path / "bad/class1/09.jpg").write_bytes(b"")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for arguments in ({"on_error": "skip"}, {"on_error": "replace"}, {"drop_last": True}):
            arguments = {"on_error": "skip", "transform": TRAIN, "seed": 0, **arguments}
            check_resumes_from_every_step(
                lambda a=arguments: Loader(tmp_path / "bad", 5, True, **a)
            )
    check_resumes_from_every_step(lambda: Loader(Noisy(10), 4, True, num_workers=2))


def own_generator():
    return torch.Generator().manual_seed(3)


SAMPLERS = {
    "list": lambda: {"sampler": [3, 3, 20, 0, 7, 3, 1, 2, 9], "batch_size": 2},
    "lists": lambda: {"batch_sampler": [[3], [1, 1, 2], [], [0, 5], [20]]},
    "distributed": lambda: {"sampler": data.DistributedSampler(ROWS, 2, 1), "batch_size": 3},
    "weighted": lambda: {
        "sampler": data.WeightedRandomSampler(np.ones(21), 9, generator=own_generator()),
        "batch_size": 2,
    },
    "subset": lambda: {
        "batch_sampler": data.BatchSampler(
            data.SubsetRandomSampler(range(5, 15), own_generator()), 3, drop_last=True
        )
    },
    "with state": lambda: {"sampler": CountingSampler(9), "batch_size": 2},
    "with state, even": lambda: {"batch_sampler": data.BatchSampler(CountingSampler(9), 3, False)},
    "torchdata": lambda: {
        "sampler": torchdata.StatefulDistributedSampler(ROWS, 2, 0),
        "batch_size": 3,
    },
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_resume_bit_for_bit(name, folder):
    def build():
        return Loader(folder, fields=["image", Index()], transform=TRAIN, **SAMPLERS[name]())

    check_resumes_from_every_step(build, name_epochs=name in ("distributed", "torchdata"))


class Shuffling:
    def __init__(self, shuffle):
        self.shuffle = shuffle

    def __iter__(self):
        self.shuffle(indices := list(range(21)))
        return iter(indices)


@pytest.mark.parametrize(
    "sampler",
    [data.SubsetRandomSampler(range(21)), Shuffling(np.random.shuffle), Shuffling(random.shuffle)],
)
def test_a_sampler_that_draws_from_a_global_generator_resumes_its_epoch(sampler):
    def build():
        return index_loader(Arrays(x=ROWS), sampler=sampler)

    loader = build()
    batches = iter(loader)
    next(batches)
    twin = restored(build, saved(loader))
    before = global_states()
    assert flat(twin) == flat(batches)
    assert_same(global_states(), before)


def test_only_a_sampler_that_seeds_itself_takes_another_ranks_global_generator(monkeypatch):
    def seeding(indices):
        np.random.seed(0)
        np.random.shuffle(indices)

    def builder(shuffle):
        return lambda: index_loader(Arrays(x=ROWS), sampler=Shuffling(shuffle))

    loaders = [builder(shuffle)() for shuffle in (np.random.shuffle, seeding)]
    for loader in loaders:
        next(batches := iter(loader))
    states = list(map(saved, loaders))
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="save and load a state on each rank"):
        restored(builder(np.random.shuffle), states[0])
    assert flat(restored(builder(seeding), states[1])) == flat(batches)


def test_a_random_collate_fn_resumes_on_the_native_path():
    before = torch.get_rng_state()
    check_resumes_from_every_step(
        lambda: Loader(Arrays(x=ROWS), 6, seed=0, collate_fn=lambda _: torch.rand(1))
    )
    assert torch.equal(torch.get_rng_state(), before)


def test_a_samplers_generator_outlasts_dropped_passes_and_may_be_another_ranks(monkeypatch):
    def build(seed=3):
        sampler = data.SubsetRandomSampler(range(21), torch.Generator().manual_seed(seed))
        return index_loader(Arrays(x=ROWS), sampler=sampler)

    loader = build()
    list(loader), next(iter(loader))
    dropped = saved(loader)
    monkeypatch.setenv("RANK", "1")
    twin = restored(build, dropped)
    twin.set_epoch(2)
    assert flat(twin) == flat(loader)
    loader.set_epoch(7)
    assert flat(restored(build, saved(loader))) == flat(loader)
    with pytest.raises(ValueError, match="save and load a state on each rank"):
        restored(lambda: build(seed=4), dropped)


def test_an_iterable_data_sets_own_epoch_is_restored_and_never_invented():
    class Dated(Counting):
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def _numbers(self):
            return range(100 * self.epoch, 100 * self.epoch + self.size)

    check_resumes_from_every_step(lambda: Loader(Dated(6), 2))
    check_resumes_from_every_step(lambda: Loader(Dated(6), 2), name_epochs=True)
    loader = Loader(Dated(4), 2)
    loader.dataset.set_epoch(3)
    next(iter(loader))
    assert flat(restored(lambda: Loader(Dated(4), 2), saved(loader))) == [302, 303]


def test_a_sampler_that_cannot_be_replayed_is_refused(monkeypatch):
    def build():
        return index_loader(Arrays(x=ROWS), sampler=np.random.default_rng().permutation(21))

    loader = build()
    next(iter(loader))
    with pytest.raises(ValueError, match="gives other indices"):
        next(iter(restored(build, saved(loader))))
    state = saved(loader)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="on 2 this sampler would repeat or miss samples"):
        restored(build, state)


@pytest.mark.parametrize(
    "build",
    [lambda: Loader(Counting(6), 2), lambda: Loader(range(6), 2, sampler=CountingSampler(6))],
)
def test_the_own_state_of_another_ranks_sampler_or_dataset_is_refused(build, monkeypatch):
    next(iter(loader := build()))
    state = saved(loader)
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="save and load a state on each rank"):
        restored(build, state)
    del state["notes"]["rank"]
    assert flat(restored(build, state)) == [2, 3, 4, 5]


@pytest.mark.parametrize("dataset", [range(6), Arrays(x=np.arange(6)), Counting(6)])
@pytest.mark.parametrize("where", ["sample_transform", "batch_transform"])
def test_a_batch_that_raised_is_still_to_come_in_a_checkpoint(dataset, where):
    def fail_at_two(values, *_):
        if 2 in np.ravel(values):
            raise OSError("the server is down")
        return values

    batches = iter(loader := Loader(copy.copy(dataset), 2, **{where: fail_at_two}))
    next(batches)
    with pytest.raises(OSError, match="the server is down"):
        next(batches)
    assert flat(restored(lambda: Loader(copy.copy(dataset), 2), saved(loader))) == [2, 3, 4, 5]
    assert flat(batches) == [4, 5]


def test_samplers_resume_with_another_batch_size_or_world_size():
    def build(batch_size, world_size=2, rank=0):
        sampler = data.DistributedSampler(range(24), world_size, rank)
        return index_loader(Arrays(x=np.arange(24)), batch_size, sampler=sampler)

    loader = build(3)
    seen = flat([next(iter(loader)), next(iter(build(3, rank=1)))])
    for rank in range(3):
        seen += flat(restored(lambda rank=rank: build(5, 3, rank), saved(loader)))
    assert sorted(seen) == list(range(24))

    endless = index_loader(Arrays(x=ROWS), 2, sampler=itertools.cycle(range(5)))
    list(itertools.islice(endless, 4))
    twin = index_loader(Arrays(x=ROWS), 3, sampler=itertools.cycle(range(5)))
    twin.load_state_dict(saved(endless))
    assert next(iter(twin)).tolist() == [3, 4, 0]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("size", [11, 12])
def test_an_iterable_data_set_resumes_through_its_own_state(workers, size):
    check_resumes_from_every_step(lambda: Loader(Counting(size), 3, num_workers=workers))


def test_an_iterable_data_set_without_state_resumes_only_between_epochs():
    class Plain(data.IterableDataset):
        def __iter__(self):
            return iter(range(5))

    loader = Loader(Plain(), 2)
    list(loader)
    assert flat(restored(lambda: Loader(Plain(), 2), saved(loader))) == list(range(5))
    next(iter(loader))
    with pytest.raises(ValueError, match="only through its own state_dict"):
        loader.load_state_dict(saved(loader))

    loader = Loader(Counting(9), 2)
    next(iter(loader))
    with pytest.raises(ValueError, match="cannot resume with num_workers=2"):
        Loader(Counting(9), 2, num_workers=2).load_state_dict(saved(loader))


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    path = tmp_path_factory.mktemp("chunked") / "a.h5"
    return HDF5(write_hdf5(path, {"chunks": (3,), "compression": "gzip"}, x=np.arange(5000)))


@given(
    st.integers(1, 5000),
    st.sampled_from([False, True, "chunks"]),
    st.sampled_from(["pad", "drop", "exact"]),
    st.lists(st.tuples(st.integers(1, 5), st.integers(1, 200), st.integers(0, 3)), max_size=4),
    st.integers(1, 5),
)
def test_the_rest_comes_once_after_any_resizes(chunked, size, shuffle, tail, runs, last_world_size):
    source, state, seen = chunked.subset(range(size)), None, []
    for world_size, batch_size, steps in [*runs, (last_world_size, 500, None)]:
        loaders = [
            Loader(source, batch_size, shuffle, rank=r, world_size=world_size, tail=tail, seed=0)
            for r in range(world_size)
        ]
        for loader in loaders:
            if state is not None:
                loader.load_state_dict(state)
            seen += flat(itertools.islice(loader, steps))
        if (state := saved(loaders[0]))["finished"]:
            break
    extra, missing = len(seen) - len(set(seen)), size - len(set(seen))
    assert extra < (world_size if tail == "pad" else 1)
    assert missing < (world_size if tail == "drop" else 1)


def test_set_epoch_after_restoring():
    def build():
        return index_loader(Arrays(x=ROWS), shuffle=True, seed=0)

    def epoch(number, state=None):
        loader = build() if state is None else restored(build, state)
        loader.sampler.set_epoch(number)
        iter(loader)
        assert len(loader) == 6
        return flat(loader)

    loader = build()
    loader.set_epoch(3)
    assert flat(restored(build, saved(loader))) == epoch(3)
    batches = iter(loader)
    next(batches)
    middle = saved(loader)
    assert flat(pickle.loads(pickle.dumps(restored(build, middle)))) == epoch(3)[4:]
    assert (epoch(3, middle), epoch(4, middle)) == (epoch(3)[4:], epoch(4))
    list(batches)
    assert (epoch(3, saved(loader)), epoch(4, saved(loader))) == ([], epoch(4))
    loader.set_epoch(9)
    assert flat(restored(build, saved(loader))) == epoch(9)


def test_restoring_reads_no_skipped_sample(tmp_path, folder):
    source = ImageFolder(shutil.copytree(folder, tmp_path / "moved"))
    for arguments in ({}, {"sampler": range(21)}):
        loader = Loader(folder, 4, transform=TRAIN, **arguments)
        list(itertools.islice(loader, 2))
        for index in range(8):
            open(source.locate(index), "w").close()
        twin = Loader(source, 4, transform=TRAIN, **arguments)
        twin.load_state_dict(saved(loader))
        assert sum(len(labels) for _, labels in twin) == 13


def test_a_billion_samples_resume_without_going_through_them():
    loader = Loader(range(10**9), 4, True, seed=0)
    loader.load_state_dict({**saved(loader), "stages": [[1, 10**9 - 6]]})
    assert [len(batch) for batch in loader] == [4, 2]


# Every later release must read these, and go on with these samples.
RELEASED = [
    (
        True,
        2,
        {
            "version": 1,
            "seed": 7,
            "epoch": 5,
            "order": "shuffle",
            "dataset": {"size": 21, "digest": "68da4c396b826815", "chunks": None},
            "finished": False,
            "stages": [[3, 2], [2, 1]],
            "notes": {},
        },
        [4, 10, 19, 18, 17, 9, 2],
    ),
    (
        "chunks",
        2,
        {
            "version": 1,
            "seed": 7,
            "epoch": 5,
            "order": "chunks",
            "dataset": {
                "size": 21,
                "digest": "68da4c396b826815",
                "chunks": "81ac0fdbfdcae228/1024",
            },
            "finished": False,
            "stages": [[3, 2], [2, 1]],
            "notes": {},
        },
        [5, 12, 20, 11, 10, 9, 16],
    ),
]


@pytest.mark.parametrize(("shuffle", "world_size", "state", "rest"), RELEASED)
def test_a_saved_state_and_its_order_never_change(tmp_path, shuffle, world_size, state, rest):
    path = write_hdf5(tmp_path / "a.h5", {"chunks": (3,), "compression": "gzip"}, x=np.arange(21))
    loader = Loader(path, 2, shuffle, rank=1, world_size=world_size, seed=0)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert flat(loader) == rest


def test_a_foreign_state_is_refused(tmp_path):
    path = write_hdf5(tmp_path / "a.h5", x=ROWS)
    state = saved(Loader(HDF5(path).subset(range(10)), 2, True))
    for dataset, shuffle, message in [
        (path, True, "that had 10 samples, and this has 21"),
        (HDF5(path).subset(range(10, 20)), True, "other files, another split"),
        (write_hdf5(tmp_path / "b.h5", x=ROWS[:10]), True, "other files"),
        (range(10), True, "another dataset"),
        (HDF5(path).subset(range(10)), False, "shuffle=True, and this one has shuffle=False"),
    ]:
        with pytest.raises(ValueError, match=message):
            Loader(dataset, 2, shuffle).load_state_dict(state)
    state["dataset"]["digest"] = None
    assert restored(lambda: Loader(tmp_path / "b.h5", 2, True), state).seed == state["seed"]


def test_a_damaged_state_is_refused_and_changes_nothing():
    loader = index_loader(Arrays(x=ROWS), shuffle=True)
    next(iter(loader))
    state = saved(loader)
    damaged = [{key: value for key, value in state.items() if key != gone} for gone in state]
    damaged += [{**state, key: value} for key in state for value in (None, "1", 1.5, [[]])]
    damaged += [{**state, "stages": x} for x in ([[1, 22]], [[0, 1]], [[1, -1]], [[1, 2, 3]])]
    for each in [*damaged, {**state, "epoch": -1}, {**state, "seed": 2**64}]:
        with pytest.raises(ValueError, match="damaged"):
            loader.load_state_dict(each)
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        loader.load_state_dict({**state, "version": 2})
    with pytest.raises(TypeError, match="not NoneType"):
        loader.load_state_dict(None)
    assert saved(loader) == state
