"""Samples go without seeds only if their dataset cannot draw, so no batch shows a difference."""

import random

import numpy as np
import pytest
import torch
from helpers import assert_same
from python_datasets import global_states
from torch.utils import data

from turboloader import Loader
from turboloader._util import generators

SIZE = 6
TABLE = np.arange(SIZE)
OFFSET = 3


def dataset_with(getitem, **attributes):
    """Functions become methods, and other values become attributes of the instance."""
    methods = {name: x for name, x in attributes.items() if callable(x) or isinstance(x, property)}
    members = {"__getitem__": getitem, "__len__": lambda self: SIZE, **methods}
    dataset = type("Custom", (data.Dataset,), members)()
    vars(dataset).update({name: x for name, x in attributes.items() if name not in methods})
    return dataset


def doubled(value):
    return value * 2


def noisy(value):
    return value + random.random()


def imports_and_draws(self, index):
    from random import random as size

    return size()


def closing_over(function):
    return lambda self, index: function(index)


def draws_mean(self, name):
    if name != "mean":
        raise AttributeError(name)
    return random.random()


def transformed(self, index):
    return self.transform(index) if self.transform else float(index)


class Dice:
    def __getitem__(self, index):
        return random.random()


NEVER_DRAW = {
    "range": range(SIZE),
    "records": [{"x": torch.ones(2), "name": "a", "ids": [1, 2]}] * SIZE,
    "array": np.ones((SIZE, 2)),
    "rows": dataset_with(lambda self, i: (self.x[i], self.y[i]), x=torch.eye(SIZE), y=TABLE),
    "converted": dataset_with(
        lambda self, i: {k: torch.tensor(v[i], dtype=torch.long) for k, v in self.data.items()},
        data={"ids": [[1, 2]] * SIZE},
    ),
    "helpers": dataset_with(
        lambda self, i: self.row(i) + OFFSET, row=lambda self, i: doubled(int(TABLE[i]))
    ),
    "no transform": dataset_with(transformed, transform=None),
    "subset": data.Subset(dataset_with(lambda self, i: i), range(SIZE)),
}

DRAW = {
    "python": dataset_with(lambda self, i: random.random()),
    "numpy": dataset_with(lambda self, i: np.random.rand()),
    "torch": dataset_with(lambda self, i: torch.rand(1)),
    "in place": dataset_with(lambda self, i: torch.zeros(1).normal_()),
    "same name": dataset_with(lambda self, i: torch.rand(self.rand), rand=1),
    "comprehension": dataset_with(lambda self, i: [torch.rand(1) for _ in range(2)]),
    "function": dataset_with(lambda self, i: noisy(i)),
    "method": dataset_with(lambda self, i: self.item(), item=lambda self: random.random()),
    "property": dataset_with(lambda self, i: self.data, data=property(lambda self: noisy(0))),
    "call": dataset_with(lambda self, i: self(), __call__=lambda self: random.random()),
    "getattr": dataset_with(lambda self, i: self.mean, __getattr__=draws_mean),
    "default": dataset_with(lambda self, i, draw=random.random: draw()),
    "closure": dataset_with(closing_over(noisy)),
    "import": dataset_with(imports_and_draws),
    "nested": dataset_with(lambda self, i: self.parts[1]["a"][i], parts=[0, {"a": Dice()}]),
    "objects": dataset_with(lambda self, i: self.parts[0][i], parts=np.array([Dice()])),
}


@pytest.mark.parametrize("name", NEVER_DRAW)
def test_a_dataset_that_cannot_draw_is_not_seeded(name, monkeypatch):
    monkeypatch.delattr(generators, "seed")
    assert_same(list(Loader(NEVER_DRAW[name], 4)), list(data.DataLoader(NEVER_DRAW[name], 4)))


@pytest.mark.parametrize("name", DRAW)
def test_a_dataset_that_draws_is_seeded_however_it_gets_there(name):
    before = global_states()
    first = list(Loader(DRAW[name], 4, seed=0))
    assert_same(global_states(), before)
    assert_same(list(Loader(DRAW[name], 4, seed=0)), first)


def test_a_transform_that_is_set_during_an_epoch_is_seeded():
    early, late = (dataset_with(transformed, transform=None) for _ in range(2))
    early.transform = noisy
    batches = iter(Loader(late, 2, seed=0))
    next(batches)
    late.transform = noisy
    assert_same(list(batches), list(Loader(early, 2, seed=0))[1:])


def test_a_list_that_holds_itself_is_loaded():
    dataset = dataset_with(lambda self, i: self.rows[i], rows=list(range(SIZE)))
    dataset.rows.append(dataset.rows)
    assert torch.cat(list(Loader(dataset, 4))).tolist() == list(range(SIZE))
