"""Decodes any frames of a video, exactly as a decode of the whole file would number them."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.media import containers
from turboloader._fields.media.containers import Packets, blaming

_COLOUR_TAGS = ("colorspace", "color_range")

_converters: collections.deque[Any] = collections.deque()  # These are idle, and slow to set up.


@dataclasses.dataclass
class VideoIndex:
    """Says which packet gives each frame, and where its decoding can start."""

    packets: Packets
    colours: dict[str, int]  # They stand for what the frames do not say.
    axes: list[int]  # These are the first two rows of the display matrix, without the shifts.
    packet_of: NDArray[np.int64]
    times: NDArray[np.float64]  # Each frame begins at this second, and then the last one ends.
    keys: NDArray[np.int64]  # These frames need no earlier ones.

    def __len__(self) -> int:
        return len(self.packet_of)

    @property
    def can_skip(self) -> bool:
        """In other codecs, a frame that is marked as no reference may be one for a higher layer."""
        return self.packets.codec == "h264"

    def start_for(self, frame: int) -> int:
        """In an open group of pictures, what shows before a key frame needs the group before."""
        key = np.searchsorted(self.keys, frame, "right") - 1
        return int(self.packet_of[self.keys[key]]) if key >= 0 else 0


def build_index(file: _core.MediaFile) -> VideoIndex:
    rows: list[containers.Row] = []
    facts, first, decodes = [], None, 0
    with containers.open_stream(file, "video") as stream, blaming("the video is damaged"):
        decoder = stream.codec_context
        for packet in containers.packets_of(stream):
            containers.add_row(rows, file, packet)
            time = np.nan if packet.pts is None else packet.pts
            facts.append((time, packet.duration or 0, packet.is_keyframe, not packet.is_discard))
            if first is None and (decodes or packet.is_keyframe):
                decodes += 1
                first = next(iter(decoder.decode(packet)), None)
        containers.check_is_whole(file, stream, len(rows))
        if (first := first or next(iter(decoder.decode()), None)) is None:
            raise _core.BadSample("the video has no frames")
        matrix = first.side_data.get("DISPLAYMATRIX")
        index = VideoIndex(
            Packets(
                "video",
                decoder.name,
                _options_of(decoder),
                decoder.extradata,
                np.array(rows, np.int64),
            ),
            {name: int(getattr(first, name)) for name in _COLOUR_TAGS},
            [1, 0, 0, 1] if matrix is None else np.frombuffer(matrix, "i4")[[0, 1, 3, 4]].tolist(),
            packet_of=np.zeros(0, np.int64),
            times=np.zeros(0),
            keys=np.zeros(0, np.int64),
        )
        unit, container = float(stream.time_base), stream.container.format.name
        period = 1 / float(stream.guessed_rate or 25)

    times, durations, is_key, is_shown = np.array(facts, float).T
    # These containers hold one frame in each packet, with its true time.
    is_plain = container.startswith(("mov", "matroska")) and is_key[0] and times.argmin() == 0
    if is_plain and not np.isnan(times).any() and len(np.unique(times)) == len(times):
        order = np.argsort(times)
    else:
        order = _order_by_decoding(file, index, int(is_key.argmax()))
    index.packet_of = order[is_shown[order] != 0]
    index.keys = np.flatnonzero(is_key[index.packet_of])
    seconds = times[index.packet_of] * unit
    if not (np.diff(seconds, prepend=-np.inf) > 0).all():
        seconds = period * np.arange(len(seconds))
    last = durations[index.packet_of[-1]] * unit or period
    index.times = np.append(seconds, seconds[-1] + last) - seconds[0]
    return index


def _options_of(decoder: Any) -> dict[str, str]:
    options = {
        "video_size": f"{decoder.width}x{decoder.height}",
        "pixel_format": decoder.pix_fmt,
        "has_b_frames": decoder.reorder_depth,
        "bits_per_coded_sample": decoder.bits_per_coded_sample,
    }
    # PyAV cannot give a tag that is no text. Raw video has its format above.
    with contextlib.suppress(UnicodeDecodeError):
        options["codec_tag"] = int.from_bytes(decoder.codec_tag.encode(), "little")
    return {name: str(value) for name, value in options.items()}


def _order_by_decoding(file: _core.MediaFile, index: VideoIndex, first: int) -> NDArray[np.int64]:
    decoded = _decode(file, index, first, len(index.packets.rows) - 1, wanted=None)
    with blaming("the video is damaged"):
        order = [frame.pts for frame in decoded]
    if not order or None in order or len(set(order)) < len(order):
        raise _core.BadSample("its frames cannot be told apart by their packets; encode it again")
    return np.array(order, np.int64)


def _decode(
    file: _core.MediaFile, index: VideoIndex, first: int, last: int, wanted: set[int] | None
) -> Iterator[Any]:
    """Yields frames whose `pts` is the number of their packet. Unwanted ones may be left out."""
    decoder = index.packets.new_decoder()
    skips = wanted is not None and index.can_skip
    for number, data in enumerate(index.packets.fetch(file, first, last), first):
        packet = containers.packet_of(data)
        packet.pts = number
        if skips:
            decoder.skip_frame = "DEFAULT" if number in (wanted or ()) else "NONREF"
        yield from decoder.decode(packet)
    yield from decoder.decode()


def _runs(index: VideoIndex, frames: Sequence[int]) -> list[tuple[int, list[int]]]:
    """Groups frames that one decoder reaches without passing a better start, with that start."""
    runs: list[tuple[int, list[int]]] = []
    reached = -2
    for frame in sorted(set(frames)):
        if (start := index.start_for(frame)) > reached + 1:
            runs.append((start, []))
        runs[-1][1].append(frame)
        reached = max(reached, int(index.packet_of[frame]))
    return runs


def read_frames(
    file: _core.MediaFile, index: VideoIndex, frames: Sequence[int]
) -> NDArray[np.uint8]:
    """Returns upright frames as T,H,W,3 in RGB. Their numbers must not descend."""
    pixels = _joined([_read_run(file, index, *each) for each in _runs(index, frames)])
    if len(pixels) < len(frames):
        pixels = pixels[np.unique(frames, return_inverse=True)[1]]
    across, down_by_x, across_by_y, down = index.axes
    if abs(down_by_x) > abs(across):
        pixels, down, across = pixels.swapaxes(1, 2), down_by_x, across_by_y
    return np.ascontiguousarray(pixels[:, :: -1 if down < 0 else 1, :: -1 if across < 0 else 1])


def _joined(runs: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    if len({run.shape[1:] for run in runs}) > 1:
        raise _core.BadSample("its frames change their size within the clip")
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def _read_run(
    file: _core.MediaFile, index: VideoIndex, start: int, run: list[int]
) -> NDArray[np.uint8]:
    wanted = index.packet_of[run].tolist()
    cause = f"frame {run[0]} or one after it is damaged, or needs one that is"
    with blaming(cause):
        pixels = _read_pictures(file, index, start, wanted, cause)
        if pixels is None:  # Some key frames only begin a gradual refresh, and need an earlier one.
            starts = index.packet_of[index.keys]
            earlier = int(starts[starts < start][-2:].min(initial=start))
            pixels = _read_pictures(file, index, earlier, wanted, cause)
    if pixels is None:
        raise _core.BadSample(cause)
    return pixels


def _read_pictures(
    file: _core.MediaFile, index: VideoIndex, start: int, wanted: list[int], cause: str
) -> NDArray[np.uint8] | None:
    """Returns None if any frame on the way is damaged, since even earlier ones may refer to it."""
    if native := containers.native_ffmpeg():
        decoder, counted = index.packets.native_decoder(), [each - start for each in wanted]
        packets = list(index.packets.fetch(file, start, max(wanted)))
        with containers.explaining(cause):
            return native.decode_pictures(
                decoder, packets, counted, index.can_skip, **index.colours
            )
    found = {}
    for frame in _decode(file, index, start, max(wanted), set(wanted)):
        if frame.is_corrupt:
            return None
        if frame.pts in wanted:
            found[frame.pts] = _to_rgb(frame, index)[None]
    return _joined([found[each] for each in wanted]) if len(found) == len(wanted) else None


def _to_rgb(frame: Any, index: VideoIndex) -> NDArray[np.uint8]:
    for name, value in index.colours.items():
        setattr(frame, name, value)
    try:
        converter = _converters.pop()
    except IndexError:
        converter = containers.ffmpeg().video.reformatter.VideoReformatter()
    converted = converter.reformat(frame, format="rgb24", interpolation="BICUBIC", threads=1)
    _converters.append(converter)
    pixels: NDArray[np.uint8] = converted.to_ndarray()
    return pixels
