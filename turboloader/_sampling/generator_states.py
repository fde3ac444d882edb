"""Saves as text, and restores, the random generators that a user's sampler may draw from."""

import base64
import json
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from turboloader._sampling.state import IteratorState, damaged


class GeneratorState(NamedTuple):
    """Reads and writes the state of one generator."""

    get_bytes: Callable[[], bytes]
    set_bytes: Callable[[bytes], object]

    def save(self) -> str:
        return packed(self.get_bytes())

    def load(self, saved: str) -> None:
        try:
            self.set_bytes(zlib.decompress(base64.b64decode(saved)))
        except (ValueError, TypeError, RuntimeError, IndexError, zlib.error):
            raise damaged("it does not hold the state of the sampler's generator") from None


def packed(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw)).decode()


def of_torch(generator: Any) -> GeneratorState:
    torch = sys.modules["torch"]
    return GeneratorState(
        lambda: bytes(generator.get_state().numpy().tobytes()),
        lambda raw: generator.set_state(torch.frombuffer(bytearray(raw), dtype=torch.uint8)),
    )


def _as_json(get: Callable[[], Any], restore: Callable[[Any], object]) -> GeneratorState:
    return GeneratorState(
        lambda: json.dumps(get(), default=np.ndarray.tolist).encode(),
        lambda raw: restore(json.loads(raw)),
    )


_NUMPY = _as_json(lambda: np.random.get_state(legacy=False), np.random.set_state)
_PYTHON = _as_json(random.getstate, lambda x: random.setstate((x[0], tuple(x[1]), x[2])))
_NOTES = ("generator", "numpy_generator", "python_generator")


def saved_in(state: IteratorState) -> dict[str, str]:
    return {name: state.note(name, str) for name in _NOTES if name in state.notes}


def by_note(own: Any) -> dict[str, GeneratorState]:
    """Returns the global generators by their keys in a state. `own` replaces torch's if given."""
    generators = {"numpy_generator": _NUMPY, "python_generator": _PYTHON}
    if (torch := sys.modules.get("torch")) is not None:
        generators["generator"] = of_torch(torch.default_generator if own is None else own)
    return generators
