"""Opens media files with FFmpeg, and fetches their packets by an index."""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._util.errors import require
from turboloader._util.file_indexes import cached_index

Index = TypeVar("Index")

# Playlists and their like are left out, since they would make FFmpeg open other files and URLs.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,flac,mp3,aac,wav,w64,aiff,au,caf,nistsphere"
_LONGEST_HEADER = 320  # A container puts no more between a packet's position and its data.
_LONGEST_READ = 2**23
_HELD_BYTES = 2**26


@functools.cache
def ffmpeg() -> Any:
    return require("av", "video or compressed sound", extra="video")


@functools.cache
def native_ffmpeg() -> _core.Ffmpeg | None:
    """Returns None unless the core was built with the headers of av's version of FFmpeg.

    The core decodes a run of packets without the GIL, which PyAV takes for each of them.
    """
    return _core.Ffmpeg.load(os.fsencode(ffmpeg().video.reformatter.__file__))


@contextlib.contextmanager
def blaming(cause: str) -> Iterator[None]:
    """Makes a bad sample of FFmpeg's errors."""
    try:
        yield
    except ffmpeg().FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        raise _core.BadSample(f"{cause}: {error.strerror}") from None


@contextlib.contextmanager
def explaining(cause: str) -> Iterator[None]:
    """Puts the cause before what the core's decoder says."""
    try:
        yield
    except _core.BadSample as error:
        raise _core.BadSample(f"{cause}: {error}") from None


class _Stream(io.RawIOBase):
    def __init__(self, file: _core.MediaFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, self._file.size)[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(self._position, self._file.size if size < 0 else size)
        self._position += len(data)
        return data


@contextlib.contextmanager
def open_stream(file: _core.MediaFile, kind: str) -> Iterator[Any]:
    """Gives the file's first stream of "video" or "audio". A cover picture is no video."""
    av, options = ffmpeg(), {"format_whitelist": _FORMATS}
    with blaming(f"expected {kind}, but the file is cut, damaged or of another kind"):
        container = av.open(_Stream(file), container_options=options, metadata_errors="replace")
    with container:
        cover = av.stream.Disposition.attached_pic
        streams = [x for x in getattr(container.streams, kind) if not x.disposition & cover]
        if not streams:
            raise _core.BadSample(f"the file has no {kind} stream")
        if streams[0].codec_context is None:
            raise _core.BadSample(f"FFmpeg has no decoder for its {kind} stream")
        streams[0].codec_context.options = strict_options(streams[0].codec_context.name)
        yield streams[0]


def strict_options(codec: str) -> dict[str, str]:
    """The loader has its own threads, and wants an error where FFmpeg would hide damage."""
    # This one marks damaged frames, and would explode at each start within an open group.
    return {"threads": "1"} | ({} if codec == "h264" else {"err_detect": "crccheck+explode"})


def packets_of(stream: Any) -> Iterator[Any]:
    return (packet for packet in stream.container.demux(stream) if packet.size)


def packet_of(data: bytes | memoryview) -> Any:
    packet = ffmpeg().Packet(len(data))  # FFmpeg needs the padding that it adds itself.
    packet.update(data)
    return packet


class Row(NamedTuple):
    """Says where a packet is. Its data runs from `offset` to `end`, but for a gap."""

    size: int
    offset: int  # It is -1 if the data is in more pieces than that.
    end: int
    before_gap: int
    position: int  # The container knows the packet by this and by its time.
    time: int


def add_row(rows: list[Row], file: _core.MediaFile, packet: Any) -> None:
    """Looks for the packet's data in the file. In Ogg, the header of a page may interrupt it."""
    data, position = bytes(packet), -1 if packet.pos is None else packet.pos
    start = max(position, rows[-1].end if rows else 0, 0)
    nearby = file.read(start, _LONGEST_HEADER + len(data))
    place = (-1, -1, 0)
    if (found := nearby.find(data)) >= 0:
        place = (start + found, start + found + len(data), len(data))
    elif (cut := nearby.find(b"OggS")) > 0 and data.startswith(nearby[:cut]):
        found = nearby.find(data[cut:], cut)
        place = place if found < 0 else (start, start + found + len(data) - cut, cut)
    rows.append(Row(len(data), *place, position, packet.dts or packet.pts or 0))


@dataclasses.dataclass
class Packets:
    """Says where a stream's packets are, in the order in which they are decoded."""

    kind: str
    codec: str
    options: dict[str, str]  # The container tells these to the decoder.
    extradata: bytes | None
    rows: NDArray[np.int64]  # Each is a `Row`.

    @property
    def _all_options(self) -> dict[str, str]:
        return self.options | strict_options(self.codec)

    def new_decoder(self) -> Any:
        decoder = ffmpeg().CodecContext.create(self.codec, "r")
        decoder.extradata = self.extradata
        decoder.options = self._all_options
        return decoder

    def native_decoder(self) -> _core.Decoder:
        return _core.Decoder(self.codec, self._all_options, self.extradata or b"")

    def fetch(self, file: _core.MediaFile, first: int, last: int) -> Iterator[bytes | memoryview]:
        """Yields the data of packets. Where the index says that it is, no demuxer is needed."""
        rows = self.rows[first : last + 1]
        return _read(file, rows) if rows[:, 1].min() >= 0 else self._demux(file, first, last)

    def _demux(self, file: _core.MediaFile, first: int, last: int) -> Iterator[bytes]:
        """Seeking is not exact, so it aims well before, and finds its place by the positions."""
        positions, back = self.rows[:, -2], 16
        while True:
            with open_stream(file, self.kind) as stream:
                packets, start = packets_of(stream), 0
                if first > back:
                    stream.container.seek(int(self.rows[first - back, -1]), stream=stream)
                    groups = itertools.groupby(packets, lambda packet: packet.pos)
                    next(groups, None)  # The seek may have cut into those at the first position.
                    position, group = next(groups, (None, iter(())))
                    start = int(np.append(positions[: first + 1] == position, True).argmax())
                    packets = itertools.chain(group, (x for _, each in groups for x in each))
                if start <= first:
                    yield from map(
                        bytes, itertools.islice(packets, first - start, last + 1 - start)
                    )
                    return
            back *= 8


def _read(file: _core.MediaFile, rows: NDArray[np.int64]) -> Iterator[bytes | memoryview]:
    held, start, stop = memoryview(b""), 0, int(rows[-1, 2])
    for size, offset, end, before_gap in rows[:, :4].tolist():
        if not (start <= offset and end <= start + len(held)):
            start = offset
            held = memoryview(file.read(start, max(min(stop, start + _LONGEST_READ), end) - start))
        data = held[offset - start : end - start]
        yield (
            data if before_gap == size else b"".join([data[:before_gap], data[before_gap - size :]])
        )


def check_is_whole(file: _core.MediaFile, stream: Any, packets: int) -> None:
    """FFmpeg takes a cut for the end. The container tells, except in a plain stream of packets."""
    front, declared = file.read(0, 128), 0
    if front.startswith(b"RIFF"):
        declared = 8 + int.from_bytes(front[4:8], "little")
        declared = 0 if declared >= 2**32 else declared
    elif front.startswith(b"\x1aE\xdf\xa3") and (at := front.find(b"\x18S\x80g") + 4) > 4:
        width = 9 - max(front[at : at + 1] or b"\1").bit_length()
        mask = 2 ** (7 * width) - 1
        length = int.from_bytes(front[at : at + width], "big") & mask
        declared = 0 if length == mask else at + width + length
    if declared > file.size + 1:
        raise _core.BadSample(f"the file is truncated: it has {file.size} of {declared} bytes")
    listed = stream.index_entries
    if (
        "mp4" in stream.container.format.name
        and len(listed)
        and listed[-1].pos + listed[-1].size > file.size
    ):
        raise _core.BadSample(f"the file is truncated: it has {packets} of {len(listed)} packets")


class Indexes(Generic[Index]):
    """Keeps the latest indexes in memory, and those of whole files in the cache folder too."""

    def __init__(self, kind: type[Index], build: Callable[[_core.MediaFile], Index]) -> None:
        self._kind, self._build = kind, build
        self._held: collections.OrderedDict[object, tuple[Index, int]] = collections.OrderedDict()
        self._bytes = 0

    def of(self, file: _core.MediaFile, number: int) -> Index:
        key = (file.path or number, file.size, file.version)
        if (held := self._held.get(key)) is not None:
            return held[0]
        import msgspec  # It is slow to import, and most programs never come here.

        def build() -> bytes:
            return msgspec.msgpack.encode(self._build(file), enc_hook=_packed)

        name = f"{self._kind.__name__} 2 {ffmpeg().__version__}"
        stored = cached_index(name, file.path, build) if file.path else build()
        index = msgspec.msgpack.decode(stored, type=self._kind, dec_hook=_unpacked)
        entry = index, len(stored) + 2048
        if self._held.setdefault(key, entry) is entry:
            self._bytes += entry[1]
        while self._bytes > _HELD_BYTES and len(self._held) > 1:
            size = self._held.popitem(last=False)[1][1]
            self._bytes -= size
        return index


def _packed(array: NDArray[Any]) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _unpacked(kind: type, stored: Any) -> NDArray[Any]:
    dtype, shape, data = stored
    return np.frombuffer(data, dtype).reshape(shape)
