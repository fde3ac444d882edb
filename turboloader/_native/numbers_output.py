"""The output of numbers that are no image, and that `ToTensor` or `Normalize` converts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.image_spec import ImageSpec
from turboloader._fields.output import SHARED_RNG_ID, DecodeOptions, Output
from turboloader.transforms import _arguments as parse


class NumbersOutput(Output):
    def __init__(self, field: Array, column: Column, spec: ImageSpec, output: str) -> None:
        assert spec.conversion is not None
        self.name = field.name
        self.spec = spec
        self.shape = None if column.is_guess else column.shape
        self.sample_bytes = column.sample_bytes
        self.makes_bfloat16 = spec.dtype == "bfloat16"
        if self.makes_bfloat16 and output == "numpy":
            raise ValueError("NumPy has no bfloat16; use torch or JAX, or float16")
        if spec.conversion.channels_last:
            name = "layout" if spec.conversion.is_hwc else "channels_last"
            raise ValueError(f"{name} is for images, and {field.name!r} is taken as numbers")
        steps = [
            (parse.numbers("mean", mean), parse.numbers("std", std))
            for mean, std in spec.normalizations or [(0, 1)]
        ]
        channels = (*(column.row_shape or ()), 1)[0]
        counts = {len(values) for step in steps for values in step} - {1, channels}
        if counts and channels is not None and not column.is_guess:
            raise ValueError(
                f"Normalize has {counts.pop()} values, but it goes along the first axis of a row, "
                f"and the rows of {field.name!r} have the shape {column.row_shape}"
            )
        self._field = _core.NumbersField(
            column.values,
            [_core.Normalization(*map(_core.PerChannel, step)) for step in steps],
            int(column.has_time_axis),
            _core.FloatType[spec.conversion.dtype],
        )
        self._pad = None if field._batch_pad is None else np.asarray(field._batch_pad)

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        if pool is None and self._pad is not None:
            pool = _core.BufferPool(max_idle=0)
        return _core.Output(self._field, SHARED_RNG_ID, pool, None, self._pad)

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        return values
