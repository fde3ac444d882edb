"""The base of outputs, each of which makes one array or list of a batch."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.column import Shape

# Outputs with the same rng id get the same random draws. This is the id of all that share a
# transform, which is how a mask comes to move with its image.
SHARED_RNG_ID = 0


class DecodeOptions(NamedTuple):
    """The limits and caches with which a field is read."""

    max_bytes: int
    cache: _core.SampleCache | None = None
    disk_cache: _core.DiskCache | None = None
    gpu_decodes: bool = False
    as_pillow: bool = False  # Images are converted exactly as Pillow converts them.
    sample_pool: _core.BufferPool | None = None  # It is for samples that are not stacked.


class Output(abc.ABC):
    """Tells the core what to make of each sample, and finishes the batch that the core returns."""

    name: str | None = None
    shape: Shape | None = None  # The shape of a sample, if it is certain.
    sample_bytes: float = 0
    unknown_step: str | None = None  # A torchvision step that keeps the whole transform in Python.
    needs_process = False  # A step draws from the global generators, which threads cannot share.
    channels_last = False
    makes_bfloat16 = False
    is_on_gpu = False
    is_decoded = False  # Reading costs more than copying in any source, so a cache always helps.
    is_plain = False  # `finish` leaves the core's array of numbers as it is.
    stays_a_list = False  # The samples are not stacked.
    may_differ = False  # Samples of different shapes are no error.
    follows_image = False  # The core must have loaded the image before.
    advice = "Array(name, pad=...)"  # The cure that an error names when samples differ in shape.

    def core_output(
        self, pool: _core.BufferPool | None, options: DecodeOptions
    ) -> _core.Output | None:
        """Returns the core's part of the work, or None if it has none.

        Without a pool, the core returns a list of samples instead of one array.
        """
        return None

    @abc.abstractmethod
    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        """Turns the core's values into an array or a list, with an item for each sample."""


FieldOutput: TypeAlias = Output | tuple[Output, ...]  # A tuple has an output for each view.


def flat(outputs: Sequence[FieldOutput]) -> list[Output]:
    """Returns the outputs of all fields and views in one list."""
    return [view for each in outputs for view in (each if isinstance(each, tuple) else [each])]
