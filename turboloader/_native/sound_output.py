"""The output of `Audio` fields."""

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.audio import AudioReader
from turboloader._fields.output import DecodeOptions, Output
from turboloader._sources.base import Source
from turboloader.transforms._run.sound import SoundPipeline


class SoundOutput(Output):
    advice = "Audio(name, rate=..., seconds=...)"
    sample_bytes = math.inf

    def __init__(
        self, reader: AudioReader, rng_id: int, pipeline: SoundPipeline, source: Source
    ) -> None:
        field = reader.field
        pipeline.check_rate(field.rate, field.name)
        self.name = field.name
        self._reader = reader
        self._rng_id = rng_id
        self._pipeline = pipeline
        self._source = source
        # Crops of unequal length have unequal rates, which no padding should hide.
        is_padded = field.pad is not None and field.seconds is None
        self._pad = np.asarray(field.pad, np.float32) if is_padded else None
        self._rates = _core.StoredRates(len(source)) if is_padded and field.rate is None else None

    def core_output(self, pool: _core.BufferPool | None, options: DecodeOptions) -> _core.Output:
        # The garbage collector cannot see the core's references, so they must close no cycle.
        callback = weakref.proxy(self._pipeline) if self._pipeline.needs_python else None
        field = self._reader.core_field(self._pipeline.head, self._rates)
        return _core.Output(field, self._rng_id, pool, callback, self._pad)

    def finish(self, values: Any, indices: NDArray[np.int64]) -> Any:
        if self._rates is not None:
            self._check_rates(self._rates, *indices.tolist())
        is_ragged = self._pad is not None and isinstance(values, list)
        return padding.padded(values, self._pad) if is_ragged else values

    def _check_rates(self, rates: _core.StoredRates, first: int, *others: int) -> None:
        """Nothing in a padded batch would show that its sounds run at different speeds."""
        for index in others:
            if rates[index] != rates[first]:
                raise self._source._error(
                    index,
                    self.name,
                    f"it is at {rates[index]} Hz, but {self._source.locate(first)} in the same "
                    f"batch is at {rates[first]} Hz; make them alike with Audio(name, rate=...)",
                )
