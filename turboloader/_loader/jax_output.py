"""Turns a finished batch of NumPy arrays into JAX arrays, on one device or on several."""

from collections.abc import Mapping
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
        self._is_sharded = isinstance(device, jax.sharding.Sharding)
        self._sharding = sharding
        spans_processes = not getattr(device, "is_fully_addressable", True)
        self._is_part = spans_processes and (sharding.is_on or has_sampler)

    def __call__(self, batch: Any, samples: int) -> Any:
        """Only what has an axis of samples is sharded. JAX moves the rest to where it is used."""
        unstacked = set(map(id, _unstacked(batch, samples))) if self._is_sharded else set()
        return nesting.map_within(lambda x: self._put(x, id(x) not in unstacked), batch)

    def _put(self, value: Any, is_stacked: bool) -> Any:
        """On the CPU, JAX shares an array's memory, and keeps the array alive meanwhile."""
        import jax

        if not isinstance(value, np.ndarray | np.generic) or not tensors.suits_jax(value.dtype):
            return value
        array = np.asarray(value)
        _check_fits(array, jax.dtypes.canonicalize_dtype(array.dtype))
        if self._is_sharded and not (is_stacked and array.ndim):
            return jax.device_put(array)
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


def _unstacked(value: Any, samples: int) -> list[Any]:
    """Returns what is in the lists that have an item for each sample, as detection targets do."""
    if not isinstance(value, Mapping | tuple | list):
        return []
    items = list(value.values() if isinstance(value, Mapping) else value)
    if isinstance(value, list) and len(value) == samples:
        leaves: list[Any] = []
        nesting.map_leaves(leaves.append, value)
        if all(isinstance(x, Mapping) for x in items) or any(
            getattr(x, "shape", (samples,))[:1] != (samples,) for x in leaves
        ):
            return leaves
    return [leaf for item in items for leaf in _unstacked(item, samples)]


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
