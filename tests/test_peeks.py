"""A look at the data with `next(iter(loader))` leaves the training and its checkpoints alone."""

import itertools

import pytest
from helpers import flat
from python_datasets import Counting, CountingSampler
from torch.utils import data

from turboloader import Loader

ORDERS = {
    "own": lambda: Loader(range(12), 2, True, seed=0),
    "sharded": lambda: Loader(range(24), 2, True, seed=0, rank=1, world_size=2),
    "sampler": lambda: Loader(range(12), 2, sampler=data.DistributedSampler(range(12), 1, 0)),
    "random sampler": lambda: Loader(range(12), 2, sampler=data.RandomSampler(range(12))),
}
STATEFUL = {
    "stateful sampler": lambda: Loader(range(20), 2, sampler=CountingSampler(12)),
    "iterable": lambda: Loader(Counting(12), 2),
}


def peek(loader):
    return next(iter(loader)).tolist()


def restored(build, state):
    loader = build()
    loader.load_state_dict(state)
    return loader


@pytest.mark.parametrize("build", (ORDERS | STATEFUL).values(), ids=ORDERS | STATEFUL)
@pytest.mark.parametrize("steps", [1, 3, 5])
@pytest.mark.parametrize("names_epoch", [False, True])
def test_peeks_after_restoring_keep_the_position(build, steps, names_epoch):
    batches = iter(loader := build())
    list(itertools.islice(batches, steps))
    twin = restored(build, loader.state_dict())
    rest = flat(batches)

    assert peek(twin) == rest[:2]
    kept = iter(twin)  # As in `dataiter = iter(loader)`, which lives on.
    assert next(kept).tolist() == rest[:2]
    if names_epoch:
        twin.set_epoch(0)
    assert flat(twin) == rest


def test_a_peek_after_restoring_between_epochs_keeps_the_next_epoch():
    list(loader := ORDERS["own"]())
    twin = restored(ORDERS["own"], loader.state_dict())
    peek(twin)
    assert [flat(twin), flat(twin)] == [flat(loader), flat(loader)]


@pytest.mark.parametrize("build", ORDERS.values(), ids=ORDERS)
def test_a_callback_that_peeks_does_not_move_the_checkpoint(build):
    loader = build()
    for step, _ in enumerate(loader):
        if step < len(loader) - 1:
            before = loader.state_dict()
            peek(loader), peek(loader)
            assert loader.state_dict() == before
        if step == 3:
            list(itertools.islice(loader, 3))
            assert loader.state_dict() == before


@pytest.mark.parametrize("build", ORDERS.values(), ids=ORDERS)
def test_a_peek_at_the_first_step_after_restoring_does_not_bring_the_position_back(build):
    list(itertools.islice(batches := iter(loader := build()), 4))
    twin, lengths = restored(build, loader.state_dict()), []
    for _ in range(3):
        lengths.append(len([step or peek(twin) for step, _ in enumerate(twin)]))
    assert lengths == [len(list(batches)), 6, 6]


def test_a_sampler_that_counts_its_own_epochs_keeps_the_position_through_a_peek():
    class Counted:
        epoch = 0

        def __iter__(self):
            self.epoch += 1
            return iter(range(self.epoch, self.epoch + 6))

    def build():
        return Loader(range(20), 2, sampler=Counted())

    next(batches := iter(loader := build()))
    peek(twin := restored(build, loader.state_dict()))
    assert flat(twin) == flat(batches) == [3, 4, 5, 6]


def test_two_iterators_side_by_side_are_no_peeks():
    loader = ORDERS["sharded"]()
    first, second = zip(*zip(loader, loader, strict=True), strict=True)
    twin = ORDERS["sharded"]()
    assert [flat(first), flat(second), flat(loader)] == [flat(twin) for _ in range(3)]


def test_a_peek_after_a_samplers_epoch_leaves_that_finished():
    list(loader := ORDERS["sampler"]())
    before = loader.state_dict()
    peek(loader)
    assert loader.state_dict() == before


def test_a_peek_between_named_epochs_loses_no_batch():
    loader = ORDERS["own"]()
    loader.set_epoch(0)
    list(loader), peek(loader)
    twin = restored(ORDERS["own"], loader.state_dict())
    for each in (loader, twin):
        each.set_epoch(1)
    assert flat(twin) == flat(loader)


def test_a_peek_does_not_use_up_a_named_epoch():
    loader, twin = ORDERS["own"](), ORDERS["own"]()
    for each in (loader, twin):
        each.set_epoch(4)
    peek(loader)
    assert flat(loader) == flat(twin)


def test_ranks_shuffle_alike_though_only_one_peeks():
    first, second = (Loader(range(24), 2, True, seed=0, rank=r, world_size=2) for r in range(2))
    orders = set()
    for _ in range(3):
        next(kept := iter(first))
        seen = []
        for batch in first:
            list(itertools.islice(first, 2 if len(seen) > 4 else 1))
            seen += batch.tolist()
        assert sorted(seen + flat(second)) == list(range(24))
        orders.add(tuple(seen))
    assert len(orders) == 3
    assert next(kept).tolist() == seen[2:4]


def test_an_iterator_that_was_left_lying_is_not_what_is_saved():
    loader = ORDERS["own"]()
    kept = iter(loader)
    next(kept)
    for step, _ in enumerate(loader, 1):
        state = loader.state_dict()
        assert (state["epoch"], state["stages"]) == (1, [[1, 2 * step]])
    assert loader.state_dict() == state


def test_a_script_that_only_peeks_still_gets_other_batches():
    peek(loader := ORDERS["own"]())
    twin = restored(ORDERS["own"], loader.state_dict())
    assert len({tuple(peek(twin)) for _ in range(20)}) > 12
