"""Finds the rows of each episode, and numbers their steps."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._io.paths import natural_key
from turboloader._sources.arrays.base import GridSource
from turboloader._sources.base import Source
from turboloader._sources.selection import spans_between
from turboloader._util.errors import bad_file

Spans = NDArray[np.int64]  # Each row is an episode's start and stop.


class Episodes:
    """The steps are numbered by episode, and then by time."""

    def __init__(self, spans: Spans, margin: tuple[int, int]) -> None:
        self._spans = spans
        self._margin = margin
        self.lengths = np.maximum(spans[:, 1] - spans[:, 0] - sum(margin), 0)
        self._firsts = np.concatenate([[0], np.cumsum(self.lengths)])
        self.count = int(self._firsts[-1])

    def for_core(self) -> _core.Episodes:
        return _core.Episodes(self._spans, *self._margin)

    def digest(self) -> str:
        numbers = np.append(self._spans, self._margin).astype("<i8")
        return hashlib.sha256(numbers.tobytes()).hexdigest()

    def row_of(self, step: int) -> int:
        episode = np.searchsorted(self._firsts, step, "right") - 1
        return int(self._spans[episode, 0] + self._margin[0] + step - self._firsts[episode])

    def first_steps(self, edges: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the steps whose row is in another chunk than that of the step before."""
        is_used = self.lengths > 0
        firsts, starts = self._firsts[:-1][is_used], self._spans[is_used, 0] + self._margin[0]
        low = np.searchsorted(edges, starts, "right")
        high = np.searchsorted(edges, starts + self.lengths[is_used] - 1, "right")
        episode = np.repeat(np.arange(len(low)), high - low)
        nth = np.arange(len(episode)) - np.searchsorted(episode, episode)
        within = firsts[episode] + edges[low[episode] + nth] - starts[episode]
        between = firsts[1:][low[1:] != high[:-1]]
        return np.unique(np.concatenate([[0], within, between, [self.count]]))


def spans_of(rows: Source, episodes: Any) -> tuple[Source, Spans]:
    """Returns the source whose rows the spans count, and the spans."""
    if not isinstance(episodes, str | None):
        spans = _checked_spans(episodes, len(rows))
        _check_files_in_order(rows, spans)
        return rows, spans
    chosen, whole = rows._selection, rows._twin()
    if not isinstance(chosen, range | None):
        raise ValueError(
            "Steps needs a subset of a range of rows, since others would join unrelated rows; to "
            "pick episodes, give their spans as episodes=, or their groups as groups="
        )
    whole._selection = None
    spans = whole._file_spans() if episodes is None else _spans_by_ends(whole, episodes)
    if chosen is not None:
        spans = spans[(spans[:, 1] > chosen.start) & (spans[:, 0] < chosen.stop)]
        spans = spans.clip(chosen.start, chosen.stop)
    return whole, spans


def _checked_spans(given: Any, rows: int) -> Spans:
    spans = np.asarray(given)
    if spans.ndim != 2 or spans.shape[1] != 2 or spans.dtype.kind not in "iu":
        raise ValueError(
            "episodes is the name of an array of ends, or integers of shape (episodes, 2) with "
            f"each start and stop, not {spans.dtype} of shape {spans.shape}"
        )
    spans = spans.astype(np.int64)
    starts, stops = spans.T
    for number in np.flatnonzero((starts < 0) | (starts > stops) | (stops > rows)):
        raise ValueError(
            f"episode {number} is {spans[number].tolist()}, which is no span of {rows} rows"
        )
    return spans


def _check_files_in_order(rows: Source, spans: Spans) -> None:
    """A folder or a glob gives month_10 before month_2, which is no order in time."""
    if not (isinstance(rows, GridSource) and rows._files_were_listed):
        return
    paths = [group.location.path for group in rows._array_groups]
    if paths == sorted(paths, key=natural_key):
        return
    for start, stop in spans[spans[:, 0] < spans[:, 1]].tolist():
        first, last = (rows._locate(rows._stored_index(row)).path for row in (start, stop - 1))
        if first != last:
            raise ValueError(
                f"an episode goes on from {first} to {last}, but the files are in the order of "
                "their names, with 10 before 2; open them as a list, in order"
            )


def _spans_by_ends(rows: Source, name: str) -> Spans:
    if not isinstance(rows, GridSource):
        raise ValueError("episodes can be a name only in arrays; give the spans themselves")
    by_file, spans = rows._as_wholes([name]), []
    for number, (first, stop) in enumerate(rows._file_spans().tolist()):
        ends, location = np.ravel(by_file[number][0]), by_file._locate(number)
        if ends.dtype.kind not in "iu":
            raise bad_file(location.path, f"the episodes' ends in {name!r} are {ends.dtype}", name)
        bounds = np.concatenate([[0], ends.astype(np.int64)])
        for at in np.flatnonzero((np.diff(bounds) < 0) | (bounds[1:] > stop - first))[:1]:
            cause = (
                f"the episodes' ends in {name!r} must ascend, up to the {stop - first} rows, but "
                f"end {at} is {bounds[at + 1]}, after {bounds[at]}"
            )
            raise bad_file(location.path, cause, name)
        if ends.size and ends[0] == 0 and ends[-1] < stop - first:
            cause = f"{name!r} begins at 0 and stops before the last row, as starts do; give ends"
            raise bad_file(location.path, cause, name)
        spans.append(spans_between(first + bounds))
    return np.concatenate(spans)
