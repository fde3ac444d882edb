"""Turns a finished batch of NumPy arrays into JAX arrays, on one device or on several."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader._sampling.ranks import Sharding
from turboloader._util import nesting, tensors
from turboloader._util.errors import require


class JaxOutput:
    """With sharding or a sampler, each process loads its own part of a global batch."""

    def __init__(self, device: Any, sharding: Sharding, has_sampler: bool) -> None:
        jax = require("jax", "output='jax'", "jax")
        if not isinstance(device, jax.Device | jax.sharding.Sharding | None):
            raise TypeError(
                "with output='jax', device is a jax.Device, such as jax.devices()[0], or a "
                f"jax.sharding.Sharding, and not {device!r}"
            )
        self.device = device
        self._sharding = sharding
        spans_processes = not getattr(device, "is_fully_addressable", True)
        self._is_part = spans_processes and (sharding.is_on or has_sampler)

    def __call__(self, batch: Any) -> Any:
        return nesting.map_within(self._put, batch)

    def _put(self, value: Any) -> Any:
        """On the CPU, JAX shares an array's memory, and keeps the array alive meanwhile."""
        import jax

        if not isinstance(value, np.ndarray | np.generic) or not tensors.suits_jax(value.dtype):
            return value
        array = np.asarray(value)
        _check_fits(array, jax.dtypes.canonicalize_dtype(array.dtype))
        try:
            if not self._is_part:
                return jax.device_put(array, self.device)
            whole = jax.make_array_from_process_local_data(self.device, array)  # type: ignore[no-untyped-call]
        except ValueError as error:
            raise ValueError(
                f"an array of shape {array.shape} does not divide as {self.device} asks; choose a "
                "batch_size that does, and pass drop_last=True"
            ) from error
        ranks = self._sharding.rank.world_size
        if self._sharding.is_on and whole.size != array.size * ranks:
            raise ValueError(
                f"each of {ranks} ranks has loaded other samples, but {self.device} gives some of "
                "them the same rows; shard the first axis, or pass rank and world_size to match"
            )
        return whole


def _check_fits(array: NDArray[Any], narrowed: np.dtype[Any]) -> None:
    """By default JAX cuts 64-bit integers down to 32 bits, and says nothing."""
    if narrowed == array.dtype or array.dtype.kind not in "iu" or array.size == 0:
        return
    limits = np.iinfo(narrowed)
    for value in (int(array.min()), int(array.max())):
        if not limits.min <= value <= limits.max:
            raise OverflowError(
                f"the batch holds {value}, which JAX's {narrowed} cannot; call "
                "jax.config.update('jax_enable_x64', True), or leave that field out"
            )
