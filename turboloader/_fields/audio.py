"""The kind of field that holds sounds."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from turboloader import _core
from turboloader._fields.base import BaseField, ColumnLookup, FieldReader, FieldTransform, Geometry
from turboloader._fields.column import Column
from turboloader._fields.media import sounds
from turboloader._fields.output import DecodeOptions, FieldOutput
from turboloader._util import checks

_LONGEST = 2**24  # This counts seconds.


@dataclass(frozen=True)
class Audio(BaseField):
    """A field of sounds, as float32. Any format but WAV needs the extra `video`.

    Args:
        name: The source's name for the field, which holds whole files of sound or of video.
        rate: Resample to so many samples a second, as torchaudio does. None keeps each file's rate,
            which must then be the same throughout a batch.
        seconds: The length of a crop. None takes the whole sound.
        start: "random", "center" or the second at which the crop begins.
        mono: Take the mean of the channels, which gives the shape (samples,). Otherwise it is
            (channels, samples).
        pad: The number that fills a short sound, up to `seconds` or else to the batch's longest.
            With None, a sound that is shorter than `seconds` is bad.

    Example:
        ```python
        field = turboloader.Audio("audio", rate=16000, seconds=2)
        ```
    """

    name: str
    rate: int | None = None
    seconds: float | None = None
    start: str | float = "random"
    mono: bool = True
    pad: float | None = 0

    _geometry = Geometry.LEADS
    _is_random = True

    def __post_init__(self) -> None:
        self._check_name()
        if self.rate is not None:
            object.__setattr__(self, "rate", checks.integer("rate", self.rate, 1, 2**24))
        if self.seconds is not None and not 1e-3 <= self.seconds < _LONGEST:
            raise ValueError(f"seconds must be a length of at least 0.001, not {self.seconds!r}")
        if isinstance(self.start, str):
            checks.one_of("start", self.start, ["random", "center"])
        elif not 0 <= self.start < _LONGEST:
            raise ValueError(f"start counts seconds from 0 on, and cannot be {self.start!r}")
        if not (
            self.pad is None or (isinstance(self.pad, numbers.Real) and math.isfinite(self.pad))
        ):
            raise ValueError(f"pad is a number or None, not {self.pad!r}")

    def _reader(self, columns: ColumnLookup) -> FieldReader:
        return AudioReader(self, columns(self))


class AudioReader(FieldReader):
    def __init__(self, field: Audio, files: Column) -> None:
        if not files.may_be_encoded or files.has_time_axis:
            raise ValueError(f"{field.name!r} holds no files of sound: it is {files.describe()}")
        self.field = field
        self._files = files
        self._open = sounds.opener()

    def core_field(
        self, steps: Sequence[_core.SoundStep], seen: _core.StoredRates | None = None
    ) -> _core.Field:
        field, start = self.field, self.field.start
        how, second = (start, 0.0) if isinstance(start, str) else ("given", start)
        return _core.AudioField(
            self._files.values,
            field.rate,
            field.seconds,
            _core.AudioStart[how],
            second,
            bool(field.mono),
            field.pad,
            seen,
            self._open,
            steps,
        )

    def load(self, index: int, read: _core.ReadOptions, decode: DecodeOptions) -> Any:
        return self.core_field([]).load(index, read)

    def output(self, transform: FieldTransform) -> FieldOutput:
        return transform.apply_to_sounds(self)
