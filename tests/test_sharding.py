"""What each rank gets. tests/test_torchrun.py does this with real ranks."""

import itertools

import numpy as np
import pytest
import torch
from helpers import TRAIN, assert_same, flat, index_loader
from python_datasets import Noisy
from writers import write_hdf5

from turboloader import Arrays, DataError, Loader


def numbers(count):
    return Arrays(x=np.arange(count))


def shares(dataset, world_size, batch_size=4, **arguments):
    loaders = [
        index_loader(dataset, batch_size, rank=rank, world_size=world_size, seed=0, **arguments)
        for rank in range(world_size)
    ]
    planned = [list(loader.sampler) for loader in loaders]
    batches = [list(loader) for loader in loaders]
    assert list(map(len, loaders)) == list(map(len, batches))
    assert arguments.get("drop_last") or planned == list(map(flat, batches))
    return list(map(flat, batches))


@pytest.mark.parametrize("size", [1, 2, 21, 24])
@pytest.mark.parametrize("world_size", [1, 2, 3, 8])
def test_pad_and_drop_are_those_of_distributed_sampler(size, world_size):
    for tail in ("pad", "drop"):
        theirs = [
            torch.utils.data.DistributedSampler(
                range(size), world_size, rank, False, 0, tail == "drop"
            )
            for rank in range(world_size)
        ]
        assert shares(numbers(size), world_size, tail=tail) == list(map(list, theirs))


@pytest.mark.parametrize("shuffle", [False, True, "chunks"])
@pytest.mark.parametrize("size", [2, 21, 1000])
def test_the_ranks_together_cover_the_epoch(tmp_path, shuffle, size):
    options = {"chunks": (2,), "compression": "gzip"}
    path = write_hdf5(tmp_path / "a.h5", options, x=np.arange(size))
    for world_size in (2, 3, 8):

        def of(tail, world_size=world_size):
            loaders = [
                Loader(
                    path, 4, shuffle, fields="x", rank=r, world_size=world_size, tail=tail, seed=1
                )
                for r in range(world_size)
            ]
            return list(map(flat, loaders))

        exact, pad, drop = of("exact"), of("pad"), of("drop")
        assert sorted(itertools.chain(*exact)) == list(range(size))
        assert {len(share) for share in pad} == {-(-size // world_size)}
        assert [padded[: len(own)] for padded, own in zip(pad, exact, strict=True)] == exact
        assert drop == [share[: size // world_size] for share in exact]


def test_drop_last_gives_all_ranks_whole_batches():
    assert list(map(len, shares(numbers(21), 2, shuffle=True, drop_last=True))) == [8, 8]


def test_two_ranks_see_what_one_does_with_twice_the_batch(folder):
    def images(batch_size, **arguments):
        return list(Loader(folder, batch_size, True, fields="image", transform=TRAIN, **arguments))

    ranks = [images(3, rank=rank, world_size=2, seed=4) for rank in range(2)]
    together = [torch.stack(pair, 1).flatten(0, 1) for pair in zip(*ranks, strict=True)]
    assert_same(torch.cat(together)[:21], torch.cat(images(6, seed=4)))
    assert not torch.equal(together[0][0], together[-1][-1])  # The padding has its own draws.


def test_a_chunk_is_decoded_by_about_one_rank(tmp_path):
    options = {"chunks": (100, 8), "compression": "gzip"}
    path = write_hdf5(tmp_path / "a.h5", options, x=np.random.default_rng(0).random((20001, 8)))

    def bytes_read(**arguments):
        loader = Loader(path, 64, "chunks", seed=0, **arguments)
        list(loader)
        return loader.stats()["bytes_read"]

    assert sum(bytes_read(rank=rank, world_size=8) for rank in range(8)) < 1.15 * bytes_read()


def test_the_environment_is_read_on_first_use(monkeypatch):
    loader = index_loader(numbers(10), distributed=True)
    assert len(loader) == 3
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="both RANK and WORLD_SIZE"):
        len(loader)
    monkeypatch.setenv("WORLD_SIZE", "1")
    with pytest.raises(ValueError, match="RANK must be from 0 to 0"):
        len(loader)
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert flat(loader) == [1, 4, 7, 0]
    assert flat(index_loader(numbers(3))) == [0, 1, 2]


def test_torchs_seed_governs_a_distributed_loader_on_one_rank():
    def orders(seed):
        torch.manual_seed(seed)
        return [flat(index_loader(numbers(30), shuffle=True, distributed=True)) for _ in range(2)]

    assert orders(1) == orders(1) != orders(2)
    assert orders(1)[0] != orders(1)[1]


def test_ranks_that_cannot_talk_cover_the_data_and_draw_from_their_own_seeds():
    def build(rank, seed):
        torch.manual_seed(seed)
        return Loader(Noisy(30), 5, True, rank=rank, world_size=2)

    def column(batches, number):
        return flat(batch[number] for batch in batches)

    assert sorted(column(build(0, 1), 0) + column(build(1, 2), 0)) == list(range(30))
    assert column(build(0, 1), 2) == column(build(0, 1), 2) != column(build(0, 2), 2)

    batches = iter(loader := build(0, 1))
    next(batches)
    (twin := build(0, 2)).load_state_dict(loader.state_dict())
    assert_same([*twin, *twin], [*batches, *loader])


def test_a_generator_decides_the_order_of_ranks_that_cannot_talk():
    def order(**arguments):
        return flat(index_loader(numbers(30), shuffle=True, rank=0, world_size=2, **arguments))

    assert order(generator=torch.Generator().manual_seed(7)) == order(seed=7) != order()


@pytest.mark.filterwarnings("ignore:skipped")
def test_skipping_never_leaves_a_rank_a_batch_short():
    samples = {index: index for index in range(10) if index not in (3, 9)}

    class Gapped(Noisy):
        __getitem__ = samples.__getitem__

    def build(**arguments):
        return Loader(Gapped(10), 2, on_error="skip", **arguments)

    sampler = torch.utils.data.DistributedSampler(range(10), 2, 1, shuffle=False)
    for loader in (build(rank=1, world_size=2), build(sampler=sampler)):
        batches = iter(loader)
        assert flat(itertools.islice(batches, 2)) == [1, 5, 7]
        with pytest.raises(DataError, match=r"out of step.*on_error='replace'.*sample 9"):
            next(batches)
    assert flat(build(rank=1, world_size=2, tail="exact")) == [1, 5, 7]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank": 2, "world_size": 2}, "rank must be from 0 to 1, since world_size is 2"),
        ({"rank": -1, "world_size": 2}, "rank must be from 0 to 1"),
        ({"rank": 0, "world_size": 0}, "world_size must be at least 1"),
        ({"rank": 0}, "go together"),
        ({"rank": 0, "world_size": 2, "distributed": False}, "distributed is False"),
        ({"sampler": [0], "distributed": True}, "a sampler decides what each rank gets"),
        ({"batch_sampler": [[0]], "rank": 0, "world_size": 2}, "a sampler decides"),
        ({"tail": "wrap"}, "'pad', 'drop', 'exact'"),
    ],
)
def test_bad_sharding_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Loader(numbers(4), **arguments)
