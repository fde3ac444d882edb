"""`Steps`, which makes a sample of each step of each episode."""

import copy
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields import padding
from turboloader._fields.array import Array
from turboloader._fields.base import BaseField
from turboloader._fields.chunking import Chunking
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument
from turboloader._fields.padding_flags import Padding
from turboloader._sources.arrays.array_group import UnpairedFields
from turboloader._sources.base import SampleLocation, Source
from turboloader._sources.combine.episodes import Episodes, spans_of
from turboloader._util import checks

_IN_ROW = re.compile(r"in row (\d+) of the source")  # See csrc/formats/column_reader.h.


class Steps(Source):
    """Makes a sample of each step of each episode, whose fields may read the rows around it.

    A field's `at` gives those rows as offsets from the step, so -1 is the row before it. Only the
    named rows are read.

    Args:
        source: The rows. With a subset of a range, no row outside that range is ever read. A
            `TFRecord` gives the steps within its records, unless `episodes` is given.
        episodes: None makes each file or group an episode. A name is that of an array, in each
            file, with the episodes' exclusive ends. An array of shape (episodes, 2) gives each
            one's start and stop among the source's rows.
        margin: So many rows at the start and at the end of an episode can be read, but are no
            samples. An offset that reaches further needs a `pad`.
        fields: The fields that each sample has. By default they are the source's.

    Example:
        ```python
        rows = turboloader.Arrays(x=np.arange(10))
        steps = turboloader.Steps(rows, margin=(1, 0), fields=turboloader.Array("x", at=[-1, 0]))
        assert steps[0].tolist() == [0, 1]
        ```
    """

    __module__ = "turboloader"
    _takes_offsets = True
    _found: Episodes | UnpairedFields  # The loader may yet choose fields of equal length.

    def __init__(
        self,
        source: Source,
        episodes: Any = None,
        margin: Sequence[int] = (0, 0),
        *,
        fields: FieldsArgument | None = None,
    ) -> None:
        if not isinstance(source, Source) or source._takes_offsets or source._is_random:
            raise TypeError(
                f"Steps takes a source of rows, as HDF5(...) or its subset(...) is, not {source!r}"
            )
        if len(extents := checks.extents("margin", margin, least=0)) != 2:
            raise ValueError(f"margin is the rows (before, after), not {margin!r}")
        self._remote_paths = source._remote_paths
        self._source = source
        self._given_episodes = episodes
        self._margin = (extents[0], extents[1])
        self._format = source._format
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        given = self._given_episodes
        if fields is None:
            fields = self._source._fields
            if fields.by_default and isinstance(given, str):
                fields = Fields.all_of([name for name in fields.names if name != given])
        if fields.has_objects:
            raise ValueError("boxes and keypoints cannot be fields of Steps; read them as arrays")
        wanted = [_of_one_row(field) for field in fields.stored] or None
        self._rows = self._source
        try:
            rows = self._source._rows_for_steps(wanted, has_episodes=given is not None)
            self._rows, spans = spans_of(rows, given)
        except UnpairedFields as error:
            if not fields.by_default:
                raise
            self._found = error.with_traceback(None)
            return fields
        self._found = Episodes(spans, self._margin)
        if not self._found.count:
            longest = int(np.diff(spans).max(initial=0))
            raise ValueError(
                f"there are no steps: the longest of the {len(spans)} episodes has {longest} rows, "
                f"and the margin is {self._margin}"
            )
        return fields

    @property
    def _episodes(self) -> Episodes:
        if isinstance(self._found, UnpairedFields):
            raise copy.copy(self._found)
        return self._found

    def _definition(self) -> str:
        return self._episodes.digest()

    def _count(self) -> int:
        return self._episodes.count

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        return self._locate_row(self._episodes.row_of(index), field)

    def _locate_row(self, row: int, field: str | None) -> SampleLocation:
        known = field if field in self._rows._fields.names else None
        return self._rows._locate(self._rows._stored_index(row), known)

    def _explained(self, index: int, field: str | None, cause: str) -> str:
        return _IN_ROW.sub(lambda row: f"in {self._locate_row(int(row[1]), field)}", cause)

    def _check_unchanged(self) -> None:
        self._rows._check_unchanged()

    def _meaning(self, name: str) -> Field:
        return self._rows._meaning(name)

    def _holds_images(self, name: str) -> bool:
        return self._rows._holds_images(name)

    def _request(self, field: Field) -> Any:
        return Array(field) if isinstance(field, str) else field

    def _whole_column(self, field: Any) -> Column:
        episodes = self._once("episodes", self._episodes.for_core)
        at = getattr(field, "at", None)
        each = at if isinstance(at, tuple) else (at or 0,)
        axis = (len(at),) if isinstance(at, tuple) else ()
        offsets = _core.Offsets(each, bool(axis))
        if isinstance(field, Padding):
            return Column(_core.OutsideEpisode(episodes, offsets), "numbers", np.dtype(bool), axis)

        rows, pad = self._rows._column(_of_one_row(field)), None if at is None else field.pad
        needed = (max(self._margin[0], -min(each)), max(self._margin[1], max(each)))
        if pad is None and needed != self._margin:
            raise ValueError(
                f"at={list(each) if axis else at} of {field.name!r} reaches beyond an episode; "
                f"write margin={needed}, or give the field a pad, such as pad='edge'"
            )
        is_encoded = field._geometry.is_pixels and rows.may_be_encoded
        if rows.kind != "numbers" and not is_encoded and (axis or pad not in (None, "edge")):
            raise ValueError(
                f"{field.name!r} is {rows.describe()}, so it takes one offset, and no pad but "
                "'edge'; if it holds encoded images, make it an Image"
            )
        number = None
        if pad not in (None, "edge"):
            number = padding.pad_as(pad, None if is_encoded else rows.dtype, field.name)
        return dataclasses.replace(
            rows,
            values=_core.AtOffsets(rows.values, episodes, offsets, number),
            shape=None if rows.shape is None else (*axis, *rows.shape),
            has_time_axis=bool(axis),
        )

    def _stored_chunking(self) -> Chunking | None:
        rows = self._rows._chunking()
        if rows is None or rows.samples is not None:
            return None
        # Offsets also reach into the chunks before and after a step's own.
        edges = self._episodes.first_steps(rows.edges)
        return dataclasses.replace(rows, edges=edges, held_bytes=3 * rows.held_bytes)

    def __repr__(self) -> str:
        if isinstance(self._found, UnpairedFields):
            return f"<Steps of {self._source!r}>"
        lengths = self._found.lengths
        empty = f", of which {count:,} have none" if (count := np.sum(lengths == 0)) else ""
        return f"<Steps: {self._size():,} samples from {len(lengths):,} episodes{empty}>"


def _of_one_row(field: Any) -> BaseField:
    """Returns the field as the source of rows is to read it."""
    if getattr(field, "at", None) is None:
        return field  # type: ignore[no-any-return]
    return dataclasses.replace(field, at=None, pad=None)  # type: ignore[no-any-return]
