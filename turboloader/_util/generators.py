"""Seeds the global generators of torch, NumPy and Python for other people's code."""

import contextlib
import ctypes
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch


class _NumpyStates:
    """NumPy takes 90 us to give its state, so it is asked only when the twister has moved."""

    _TWISTER_BYTES = 625 * 4
    _last: tuple[bytes, dict[str, Any]] = (b"", {})

    def get(self) -> dict[str, Any]:
        bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        is_twister = type(bits) is np.random.MT19937
        raw = (
            ctypes.string_at(bits.ctypes.state_address, self._TWISTER_BYTES) if is_twister else b""
        )
        # A normal draw makes two values, and handing out the second does not move the twister.
        if not raw or raw != self._last[0] or self._last[1]["has_gauss"]:
            self._last = (raw, np.random.get_state(legacy=False))
        return self._last[1]


_numpy_states = _NumpyStates()


def seed(key: int) -> None:
    """Which generators the code will use cannot be known ahead, so all three are seeded."""
    torch.default_generator.manual_seed(key)  # It takes the low half of the key.
    np.random.seed(key >> 32)  # Its twister is the same as torch's, so it gets the high half.
    random.seed(key)


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Leaves the generators as they were, for the script's own draws."""
    of_torch, of_numpy, of_python = torch.get_rng_state(), _numpy_states.get(), random.getstate()
    try:
        yield
    finally:
        torch.set_rng_state(of_torch)
        np.random.set_state(of_numpy)
        random.setstate(of_python)


@contextlib.contextmanager
def seeded(key: int) -> Iterator[None]:
    with preserved():
        seed(key)
        yield
