"""Fuzzes the fall-back's walk over zstd's headers, which is in Python, against libzstd itself."""

import contextlib
import os
import tracemalloc
from types import SimpleNamespace

import numcodecs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turboloader._sources.arrays import bounded

MAGIC = b"\x28\xb5\x2f\xfd"
fuzz = settings(max_examples=int(os.environ.get("TURBOLOADER_FUZZ_EXAMPLES", "500")))


def little(number, size):
    return number.to_bytes(size, "little")


@st.composite
def blocks(draw):
    """A kind, the size in its header, the content, and how many bytes that makes."""
    kind = draw(st.integers(0, 2))
    if kind == 0:
        content = draw(st.binary(min_size=1, max_size=20))
        return kind, len(content), content, len(content)
    count = draw(st.integers(5, 2**17))
    if kind == 1:
        return kind, count, b"r", count
    return kind, 5, little(count << 4 | 13, 3) + b"c\0", count  # A run of literals alone.


@st.composite
def built_frames(draw, may_lie=False):
    parts = draw(st.lists(blocks(), min_size=1, max_size=5))
    made = sum(part[-1] for part in parts)
    widths = [0, 2, 4, 8] if 256 <= made < 2**16 else [0, 4, 8]
    width, id_flag = draw(st.sampled_from(widths)), draw(st.integers(0, 3))
    frame = MAGIC + bytes([[0, 2, 4, 8].index(width) << 6 | id_flag, 0x38])
    frame += bytes([0, 1, 2, 4][id_flag])
    if width:
        stated = draw(st.integers(0, 256**width - 1)) if may_lie else made - 256 * (width == 2)
        frame += little(stated, width)
    for number, (kind, size, content, _) in enumerate(parts, 1):
        frame += little(size << 3 | kind << 1 | (number == len(parts)), 3) + content
    return SimpleNamespace(data=frame, made=made)


written_frames = st.builds(
    lambda piece, count, checksum: numcodecs.Zstd(checksum=checksum).encode(piece * count),
    st.binary(min_size=1, max_size=30),
    st.integers(1, 20_000),
    st.booleans(),
)
skippable_frames = st.builds(
    lambda n, content: little(0x184D2A50 + n, 4) + little(len(content), 4) + content,
    st.integers(0, 15),
    st.binary(max_size=10),
)
frames = built_frames().map(lambda frame: frame.data) | written_frames
streams = st.builds(
    lambda first, rest: first + b"".join(rest),
    frames,
    st.lists(frames | skippable_frames, max_size=3),
)


@st.composite
def damaged_streams(draw):
    data = bytearray(draw(streams))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)


def most_made(limit, data):
    return max(limit, 2 * len(data))


@fuzz
@given(streams, st.integers(-2, 2))
def test_a_sound_stream_is_refused_exactly_when_it_makes_too_much(data, room):
    expected = bytes(numcodecs.Zstd().decode(data))
    limit = len(expected) + room
    if len(expected) <= most_made(limit, data):
        assert bytes(bounded.decompress("zstd", {}, limit, data)) == expected
    else:
        with pytest.raises(ValueError, match="too large"):
            bounded.decompress("zstd", {}, limit, data)


@fuzz
@given(damaged_streams(), st.integers(0, 2**20))
def test_a_damaged_stream_never_passes_the_limit(data, limit):
    tracemalloc.start()
    with contextlib.suppress(ValueError, RuntimeError):
        assert len(bounded.decompress("zstd", {}, limit, data)) <= most_made(limit, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * most_made(limit, data) + 2**20


@fuzz
@given(streams, built_frames(may_lie=True))
def test_the_headers_bound_what_a_frame_makes_whatever_it_states(before, frame):
    made = len(numcodecs.Zstd().decode(before)) + frame.made
    assert bounded._most_zstd_makes(before + frame.data) >= made


@fuzz
@given(streams, frames | skippable_frames, st.data())
def test_a_stream_that_ends_within_a_frame_is_refused_before_numcodecs_sees_it(before, last, data):
    kept = data.draw(st.integers(1, len(last) - 1))
    with pytest.raises(ValueError, match=r"truncated|no frame"):
        bounded._most_zstd_makes(before + last[:kept])


@pytest.mark.parametrize("count", [1, 2, 100_000])
def test_empty_blocks_are_passed_over(count):
    more = little(32 << 3, 3) + b"y" * 32  # This header starts with a zero.
    empty = bytes(3 * count)
    data = MAGIC + b"\0\x38" + empty + more + empty + little(1, 3)
    assert bytes(bounded.decompress("zstd", {}, 64, data)) == b"y" * 32
