"""Decodes any part of a compressed sound, exactly as a decode of the whole file would give it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.media import containers
from turboloader._fields.media.containers import Indexes, Packets, blaming

# A decoder that is given so many packets before a wanted one is then exact. Others, such as those
# of AAC and Opus, never forget their past, and so they start from the beginning.
_WARM_UP = {"flac": 0, "alac": 0, "vorbis": 2, "mp3float": 3}
_FIND_THEIR_PACKETS = ("flac", "mp3float")  # These decoders can be given several at once.
_BIT_RESERVOIR = 511  # An MP3 frame's data may begin so many bytes before the frame.
_MP3_HEADER = 38
_LONGEST_MP3_FRAME = 1441
_MP3_PADDING = 3 * 1152  # The declared length may count so many samples that are cut off.
_END_OF_STREAM = 4


@dataclasses.dataclass
class SoundIndex:
    packets: Packets
    rate: int
    channels: int
    starts: NDArray[np.int64]  # Each packet begins at this frame, and then the last one ends.


def build_index(file: _core.MediaFile) -> SoundIndex:
    """Only decoding shows how many frames a packet gives, once the encoder's delay is cut off."""
    rows: list[containers.Row] = []
    counts, forms = [0], set()
    with containers.open_stream(file, "audio") as stream:
        decoder = stream.codec_context
        for packet in containers.packets_of(stream):
            containers.add_row(rows, file, packet)
            with blaming(f"the sound is cut or damaged at packet {len(rows) - 1}"):
                frames = decoder.decode(packet)
            counts.append(sum(frame.samples for frame in frames))
            forms |= {(x.sample_rate, x.layout.name, x.layout.nb_channels) for x in frames}
        containers.check_is_whole(file, stream, len(rows))
        if len(forms) != 1:
            raise _core.BadSample("its rate or channels change" if forms else "it holds no sound")
        rate, layout, channels = forms.pop()
        options = {"ar": str(rate), "ch_layout": layout}
        packets = Packets(
            "audio", decoder.name, options, decoder.extradata, np.array(rows, np.int64)
        )
        index = SoundIndex(packets, rate, channels, np.cumsum(counts, dtype=np.int64))
        _check_ends_rightly(file, stream, index)
    return index


def _check_ends_rightly(file: _core.MediaFile, stream: Any, index: SoundIndex) -> None:
    """Without a header that says it, FFmpeg only guesses the length of an MP3."""
    container, found = stream.container.format.name, int(index.starts[-1])
    declared = round((stream.duration or 0) * stream.time_base * index.rate)
    if container == "mp3":
        first = int(index.packets.rows[0, -2])
        header = file.read(max(first - _LONGEST_MP3_FRAME, 0), min(first, _LONGEST_MP3_FRAME))
        declared = declared - _MP3_PADDING if b"Xing" in header or b"Info" in header else 0
    if container in ("flac", "mp3") and found < declared:
        raise _core.BadSample(f"the file is truncated: it has {found} of {declared} samples")
    if container == "ogg":
        page = file.read(max(file.size - 2**16, 0), 2**16).rpartition(b"OggS\0")[2]
        if not (page and page[0] & _END_OF_STREAM):
            raise _core.BadSample("the file is truncated: its last page does not end the stream")


def opener() -> Callable[[_core.MediaFile, int], tuple[int, int, int, Any]]:
    """Returns what the core calls for a file that is no plain WAV."""
    indexes = Indexes(SoundIndex, build_index)

    def open_sound(file: _core.MediaFile, number: int) -> tuple[int, int, int, Any]:
        index = indexes.of(file, number)
        read = functools.partial(_read, file, index)
        return index.rate, index.channels, int(index.starts[-1]), read

    return open_sound


def _read(file: _core.MediaFile, index: SoundIndex, start: int, crop: _core.PcmCrop) -> None:
    ends = [start, start + crop.count - 1]
    first, last = (np.searchsorted(index.starts, ends, "right") - 1).tolist()
    crop.skipped = int(start - index.starts[first])
    warm, cause = _warm_up_from(index, first), f"the sound is damaged near sample {start}"
    with blaming(cause):
        if warm > 0 and (native := containers.native_ffmpeg()):
            pieces = list(index.packets.fetch(file, warm, last))
            with containers.explaining(cause):
                native.decode_sound(index.packets.native_decoder(), pieces, first - warm, crop)
            return
        for frame in itertools.chain.from_iterable(_decode(file, index, warm, first, last)):
            kind = frame.format
            crop.add(frame.samples, frame.planes, kind.name.startswith(("flt", "dbl")), kind.bytes)


def _decode(
    file: _core.MediaFile, index: SoundIndex, warm: int, first: int, last: int
) -> list[list[Any]]:
    """Returns the frames of the packets from `first` to `last`, by PyAV."""
    if warm <= 0:
        with containers.open_stream(file, "audio") as stream:
            every = map(stream.codec_context.decode, containers.packets_of(stream))
            return list(itertools.islice(every, first, last + 1))
    decoder, pieces = index.packets.new_decoder(), index.packets.fetch(file, warm, last)
    for piece in itertools.islice(pieces, first - warm):
        decoder.decode(containers.packet_of(piece))
    wanted = [b"".join(pieces)] if decoder.name in _FIND_THEIR_PACKETS else pieces
    return list(map(decoder.decode, map(containers.packet_of, wanted)))


def _warm_up_from(index: SoundIndex, wanted: int) -> int:
    """Only the demuxer knows how much of the first packets to cut, so near them this gives 0."""
    if index.packets.codec not in _WARM_UP or not index.starts[wanted]:
        return 0
    first = wanted - _WARM_UP[index.packets.codec]
    owed = _BIT_RESERVOIR if index.packets.codec == "mp3float" else 0
    while owed > 0 and first > 0:
        first -= 1
        owed -= int(index.packets.rows[first, 0]) - _MP3_HEADER
    return first
