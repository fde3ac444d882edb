"""Reads WebDataset shards, which are tar files whose members form samples by sharing a key."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields import chunking, pillow
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument
from turboloader._io.paths import Paths
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import detection
from turboloader._sources.base import SampleLocation
from turboloader._sources.records.base import (
    RecordSource,
    Shards,
    column_of_arrays,
    decoded,
    encoded,
)
from turboloader._sources.records.members import Members
from turboloader._util import checks
from turboloader._util.errors import bad_file, no_such_field

_KEY = "__key__"
_Form = _core.MemberForm
_FORMS = {
    **dict.fromkeys(["txt", "text", "transcript"], _Form.text),
    **dict.fromkeys(_core.integer_endings, _Form.integer),
    **dict.fromkeys(["json", "jsn"], _Form.json),
    "npy": _Form.npy,
}


def _ending(suffix: str) -> str:
    """Returns the part of a suffix that tells the content, such as "png" of "depth.png.gz"."""
    return suffix.removesuffix(".gz").rpartition(".")[2]


def _parse_json(text: bytes) -> Any:
    return json.loads(text.decode("utf-8-sig"))


class WebDataset(RecordSource):
    """Reads the samples in tar shards, whether plain or gzipped.

    Args:
        paths: A file, folder, URL, glob, brace range or list.
        missing: What to do with a sample that lacks one of the fields: "raise" a `DataError`, or
            "drop" the sample.
        fields: Suffixes such as "cls", alternatives such as "jpg;png", and "__key__". By default a
            sample is a dict of them all.
        ignore_zeros: Whether to accept any run of zeros, as tar's --ignore-zeros does.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        source = turboloader.WebDataset("train-*.tar", fields=["jpg", "cls"])
        image, label = source[0]
        ```
    """

    __module__ = "turboloader"
    _noun = "entry"
    _kept: NDArray[np.int64] | None = None

    def __init__(
        self,
        paths: Paths,
        missing: Literal["raise", "drop"] = "raise",
        *,
        fields: FieldsArgument | None = None,
        ignore_zeros: bool = False,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        files = detection.locate(self._remote_paths.paths(paths), "WebDataset")
        self._drops = checks.one_of("missing", missing, ["raise", "drop"]) == "drop"
        summaries: list[_core.MemberSummary] = []
        self._shards = Shards(
            files, "tar", lambda _, stored: summaries.append(_core.MemberSummary(stored))
        )
        for file, summary in zip(self._shards.files, summaries, strict=True):
            if summary.hole is not None and not ignore_zeros:
                raise bad_file(
                    file.given,
                    "samples seem to be lost, as after a broken download: from byte "
                    f"{summary.hole} on, there are more zeros than end a tar. If the file is "
                    "sound, pass ignore_zeros=True",
                )
        self._members = Members(summaries)
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        suffixes = dict.fromkeys([_KEY, *self._members.suffixes])
        fields = fields or Fields.all_of(list(suffixes))
        wanted = [name for name in fields.names if name != _KEY]
        for name in wanted:
            if not (present := [each for each in self._choices(name) if each in suffixes]):
                raise no_such_field(name, suffixes)
            if len({_FORMS.get(_ending(each)) for each in present}) > 1:
                raise ValueError(f"the alternatives in {name!r} must hold the same kind of data")
        if self._drops and self._selection is None:  # A subset stays the samples that it is.
            complete = self._having(wanted)
            self._kept = None if complete.all() else np.flatnonzero(complete)
            if (
                wanted
                and (records := self._members.records_of(self._choices(wanted[0]))) is not None
            ):
                # Saved states count the samples in the order in which their first field is stored.
                self._kept = np.flatnonzero(complete)[np.argsort(records[complete])]
            if not complete.any():
                raise ValueError(f"no sample has all of {wanted}; name fewer fields, or 'a;b'")
        return fields

    def _choices(self, name: str) -> list[str]:
        """Splits a name into alternatives at its semicolons, unless it is a real suffix."""
        is_real = ";" in name and name in self._members.suffixes
        return [name] if is_real else name.lower().split(";")

    def _having(self, names: list[str]) -> NDArray[np.bool_]:
        found = np.ones(self._members.count, bool)
        for name in names:
            found &= self._members.having(self._choices(name))
        return found

    def _records(self, name: str | None = None) -> NDArray[np.int64] | None:
        """Returns each sample's record that holds a field, or None if each record is a sample."""

        def build() -> NDArray[np.int64] | None:
            records = self._members.records_of([] if name is None else self._choices(name))
            if self._kept is None:
                return records
            return self._kept if records is None else records[self._kept]

        return self._once(("records", name), build)

    def _count(self) -> int:
        return self._members.count if self._kept is None else len(self._kept)

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        records = self._records(field)
        return super()._locate(index if records is None else int(records[index]))

    def _stored_chunking(self) -> chunking.Chunking | None:
        chunking, records = super()._stored_chunking(), self._records()
        return chunking if chunking is None or records is None else chunking.select(records)

    def _holds_images(self, name: str) -> bool:
        return all(pillow.is_image_suffix(f".{_ending(each)}") for each in self._choices(name))

    def _stored_column(self, field: Array) -> Column:
        return dataclasses.replace(self._member_column(field), codec=self._shards.compression)

    def _member_column(self, field: Array) -> Column:
        if field.name == _KEY:
            return Column(self._values(_KEY, []), "text", finish=decoded)
        present = [x for x in self._choices(field.name) if x in self._members.suffixes]
        form = _FORMS.get(_ending(present[0]), _Form.bytes)
        if form is _Form.integer and any(map(self._holds_text, present)):
            if field.dtype is not None:
                raise ValueError(f"the members {field.name!r} hold text, so they take no dtype")
            form = _Form.text
        if form in (_Form.text, _Form.json) and field.dtype is not None:
            form = _Form.bytes
        requests = [_core.MemberRequest(encoded(x), form, x.endswith(".gz")) for x in present]
        values = self._values(field.name, requests)
        if form is _Form.text:
            return Column(values, "text", finish=bytes.decode)
        if form is _Form.json:
            return Column(values, "objects", finish=_parse_json)
        if form is _Form.integer:
            return Column(values, "numbers", np.dtype(np.int64), ())
        if form is _Form.npy:
            having = self._having([field.name])
            having = having if self._kept is None else having[self._kept]
            return column_of_arrays(values, np.flatnonzero(having)) or Column(values, "numbers")
        return Column(values, "bytes")

    def _values(self, name: str, requests: list[_core.MemberRequest]) -> _core.ColumnReader:
        values = _core.MemberReader(self._shards.records, requests, self._members.links)
        records = self._records(name)
        return values if records is None else _core.Selected(values, _core.Selection(records))

    def _holds_text(self, suffix: str) -> bool:
        """Returns whether members that usually hold integers hold text here.

        Some IDs may look like numbers, so one that does not decides. Labels are text only if most
        are, since a few that are no numbers are just bad samples.
        """
        count = self._members.non_integers[suffix]
        return count > 0 if _ending(suffix) == "id" else 2 * count > self._members.suffixes[suffix]
