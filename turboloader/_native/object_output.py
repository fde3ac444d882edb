"""The output of fields that have a row for each object."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.objects import ObjectReader
from turboloader._fields.output import SHARED_RNG_ID, DecodeOptions, Output
from turboloader.transforms._base import Compose
from turboloader.transforms._run import objects


class ObjectOutput(Output):
    """Makes a list with an array for each sample, or else one padded array."""

    follows_image = True
    may_differ = True

    def __init__(self, reader: ObjectReader, pipeline: Compose, dataset_size: int) -> None:
        self.name = reader.name
        self.reader = reader
        self.box_format = objects.box_format(pipeline)
        self.stays_a_list = reader.pad is None
        self._has_steps = bool(pipeline.transforms)
        self._steps = objects.joint_steps(pipeline, dataset_size)
        self._pad = (
            None if reader.pad is None else padding.pad_as(reader.pad, reader.dtype, reader.name)
        )

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        reader = self.reader
        joint = reader.joint_pipeline(self._steps, options, self._has_steps)
        return _core.Output(
            reader.core_field(joint, self.box_format),
            SHARED_RNG_ID,
            None if self._pad is None else pool or _core.BufferPool(max_idle=0),
            reader.in_python if reader.dtype is None else None,
            self._pad,
            sample_pool=options.sample_pool,
        )

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        return values
