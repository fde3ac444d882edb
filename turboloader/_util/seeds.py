"""Chooses a seed, and derives keys from it. The hash function is in csrc/base/random.h."""

import sys
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._util import checks


def check_generator(generator: Any) -> None:
    torch = sys.modules.get("torch")
    if generator is not None and (torch is None or not isinstance(generator, torch.Generator)):
        raise TypeError(f"generator must be a torch.Generator, not {generator!r}")


def choose_seed(seed: int | None, generator: Any = None) -> int:
    """Returns `seed`, or draws one from `generator`, else from torch, else from NumPy."""
    if seed is not None:
        return checks.integer("seed", seed, -(2**63), 2**64 - 1)
    torch = sys.modules.get("torch")  # If nobody imported it, nobody seeded it.
    if torch is None:
        return int(np.random.randint(2**63, dtype=np.uint64))
    device = "cpu" if generator is None else generator.device
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


def sample_rng(key: int) -> np.random.Generator:
    """Returns the generator that `sample_transform` is given, whichever executor runs it."""
    return np.random.default_rng(derive(key, "sample_transform"))


def derive(key: int, *words: int | str) -> int:
    """Hashes numbers and labels into a key, in order."""
    key %= 2**64
    for word in words:
        key = _core.derive(key, word)
    return key
