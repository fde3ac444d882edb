"""The kind of field that cuts clips out of videos."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.base import BaseField, ColumnLookup, Geometry, PixelReader
from turboloader._fields.column import Column
from turboloader._fields.image import Image, image_reader
from turboloader._fields.media import containers, frames
from turboloader._util import checks

_TIME_TOLERANCE = 1e-3  # Matroska rounds times to milliseconds.


@dataclass(frozen=True)
class Video(BaseField):
    """A field of clips, whose frames share their random draws. It needs the extra `video`.

    Args:
        name: The source's name for the field, which holds whole video files.
        frames: How many frames a clip has.
        stride: A clip takes every so many frames.
        fps: Count frames at this rate, and not at the file's own, by taking the frame that shows at
            each time.
        start: "random", "center" or the number of the first frame. "spread" takes the frames evenly
            from the first to the last.
        pad: With "edge", the last frame fills a clip that is longer than its video. Otherwise
            such a sample is bad.

    Example:
        ```python
        field = turboloader.Video("video", frames=8, stride=2)
        ```
    """

    name: str
    frames: int = 16
    stride: int = 1
    fps: float | None = None
    start: str | int = "random"
    pad: str | None = None

    _geometry = Geometry.LEADS
    _is_random = True

    def __post_init__(self) -> None:
        self._check_name()
        for name in ("frames", "stride"):
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), 1, 2**20))
        if isinstance(self.start, str):
            checks.one_of("start", self.start, ["random", "center", "spread"])
        else:
            object.__setattr__(self, "start", checks.integer("start", self.start, 0, 2**40))
        checks.one_of("pad", self.pad, [None, "edge"])
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise ValueError(f"fps must be a positive number, not {self.fps!r}")
        if self.start == "spread" and (self.stride != 1 or self.fps is not None):
            raise ValueError(
                "start='spread' sets the distance of the frames; give no stride or fps"
            )

    def _reader(self, columns: ColumnLookup) -> PixelReader:
        files = columns(self)
        if not files.may_be_encoded or files.has_time_axis:
            raise ValueError(f"{self.name!r} holds no video files: it is {files.describe()}")
        containers.ffmpeg()
        indexes = containers.Indexes(frames.VideoIndex, frames.build_index)

        def decode(file: _core.MediaFile, number: int, row: int, draw: float) -> NDArray[Any]:
            index = indexes.of(file, number)
            return frames.read_frames(file, index, self._choose(index.times, draw).tolist())

        values, shape = _core.DecodedFiles(files.values, decode), (self.frames, None, None, 3)
        clips = Column(values, "numbers", np.dtype(np.uint8), shape, has_time_axis=True)
        return image_reader(Image(self.name, layout="HWC"), clips)

    def _choose(self, times: NDArray[np.float64], draw: float) -> NDArray[np.int64]:
        """Returns the numbers of a clip's frames. `times` has their starts, and the video's end."""
        count = len(times) - 1
        if self.start == "spread":
            chosen = np.linspace(0, max(count, self.frames) - 1, self.frames).round().astype(int)
        elif self.fps is None:
            steps = self.stride * np.arange(self.frames)
            chosen = self._first(count - int(steps[-1]), draw) + steps
        else:
            seconds = self.stride / self.fps * np.arange(self.frames) + _TIME_TOLERANCE
            first = self._first(int(np.searchsorted(times[:-1], times[-1] - seconds[-1])), draw)
            chosen = np.searchsorted(times, times[min(first, count)] + seconds, "right") - 1
        if chosen[0] >= count:
            raise _core.BadSample(f"it has {count} frames, so there is no frame {self.start}")
        if chosen[-1] >= count and self.pad is None:
            raise _core.BadSample(
                f"it has {count} frames in {times[-1]:.3g} seconds, which is too short for the "
                "clip; Video(..., pad='edge') would repeat the last"
            )
        return np.minimum(chosen, count - 1)  # type: ignore[no-any-return]

    def _first(self, places: int, draw: float) -> int:
        if isinstance(self.start, int):
            return self.start
        return max(int(draw * places) if self.start == "random" else (places - 1) // 2, 0)
