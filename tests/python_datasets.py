"""Data sets and samplers as users write them."""

import random

import numpy as np
import torch
from torch.utils import data


def global_states():
    return [torch.get_rng_state(), np.random.get_state()[1:], random.getstate()]


class Noisy(data.Dataset):
    """It draws from all three global generators."""

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return index, torch.rand(2), np.random.normal(), random.random()


class CountingSampler:
    """It keeps its own epoch and place, and cannot be replayed from the start."""

    def __init__(self, size):
        self.size, self.passes, self.place = size, 0, 0

    def __len__(self):
        return self.size

    def _numbers(self):
        return range(self.passes, self.passes + self.size)

    def __iter__(self):
        for number in self._numbers()[self.place :]:
            self.place += 1
            yield number
        self.passes, self.place = self.passes + 1, 0

    def state_dict(self):
        return {"passes": self.passes, "place": self.place}

    def load_state_dict(self, state):
        vars(self).update(state)


class Counting(CountingSampler, data.IterableDataset):
    """The first worker takes two thirds."""

    def _numbers(self):
        worker, numbers = data.get_worker_info(), super()._numbers()
        if worker is None:
            return numbers
        return numbers[2 * self.size // 3 :] if worker.id else numbers[: 2 * self.size // 3]
