"""Seeds and restores the global generators of torch, NumPy and Python, for the user's code."""

import contextlib
import ctypes
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

TWISTER_BYTES = 625 * 4  # The state of a Mersenne Twister is 624 words and a position.


class _NumpyStates:
    """Caches the state of NumPy's global generator, which takes NumPy 90 us to return.

    The cached state is valid while the memory of the Mersenne Twister is unchanged. NumPy documents
    the address of that memory but not its layout, so a test pins the layout.
    """

    _last: tuple[bytes, dict[str, Any]] = (b"", {})

    def get(self) -> dict[str, Any]:
        bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        is_twister = type(bits) is np.random.MT19937
        raw = ctypes.string_at(bits.ctypes.state_address, TWISTER_BYTES) if is_twister else b""
        # A normal draw makes two values, and handing out the second does not move the twister.
        if not raw or raw != self._last[0] or self._last[1]["has_gauss"]:
            state: dict[str, Any] = np.random.get_state(legacy=False)
            if is_twister:  # NumPy restores a list ten times as fast as an array.
                state["state"]["key"] = state["state"]["key"].tolist()
            self._last = (raw, state)
        return self._last[1]


_numpy_states = _NumpyStates()


def seed(key: int) -> None:
    """Seeds all three generators, since we cannot know which of them the user's code draws from."""
    torch.default_generator.manual_seed(key)  # torch uses the low half of the key.
    np.random.seed(key >> 32)  # With the low half, NumPy would draw the same bits as torch.
    random.seed(key)


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Restores the generators on exit, so that the script's own draws are not affected."""
    of_torch, of_numpy, of_python = torch.get_rng_state(), _numpy_states.get(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(of_torch)
        np.random.set_state(of_numpy)
        random.setstate(of_python)


@contextlib.contextmanager
def seeded(key: int) -> Iterator[None]:
    """Seeds the generators for the block, and restores them afterwards."""
    with preserved():
        seed(key)
        yield
