"""WebDataset: tar files in which neighbouring members share a key."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from turboloader import _checks, _chunking, _core, _pillow
from turboloader._errors import bad_file, no_such_field
from turboloader._fields import Array, Fields, FieldsArgument
from turboloader._sources.feed import Feed
from turboloader._sources.mounting import Mounts
from turboloader._sources.paths import Paths
from turboloader._sources.records import RecordSource, Shards, decoded, encoded
from turboloader._sources.source import MAX_SAMPLE_BYTES, Place

_KEY = "__key__"
_Form = _core.MemberForm
_FORMS = {
    **dict.fromkeys(["txt", "text", "transcript"], _Form.text),
    **dict.fromkeys(["cls", "cls2", "class", "count", "index", "inx", "id"], _Form.integer),
    **dict.fromkeys(["json", "jsn"], _Form.json),
    "npy": _Form.npy,
}


def _ending(suffix: str) -> str:
    """What tells the content: "png" of "depth.png", and "txt" of "txt.gz"."""
    return suffix.removesuffix(".gz").rpartition(".")[2]


def _parse_json(text: bytes) -> Any:
    return json.loads(text.decode("utf-8-sig"))


class WebDataset(RecordSource):
    """The samples in tar shards, plain or gzipped.

    Args:
        paths: A file, glob, brace range or list.
        missing: For a sample that lacks one of the fields: "raise" a DataError, or "drop" it.
        fields: Suffixes such as "cls", alternatives such as "jpg;png", and "__key__".
        ignore_zeros: Accept any run of zeros, as tar's --ignore-zeros does.
        storage_options, disk_cache_bytes: For URLs: fsspec's options, and room for copies on disk.
    """

    __module__ = "turboloader"
    _format = "WebDataset"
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
        self._mounts = Mounts(storage_options, disk_cache_bytes)
        paths = self._mounts.paths(paths)
        self._drops = _checks.one_of("missing", missing, ["raise", "drop"]) == "drop"
        numbers: dict[tuple[str, ...], int] = {}
        by_shard = []
        holes: dict[int, int] = {}

        def add_summary(file: int, summary: bytes) -> None:
            list_of_sample, lists, hole = _core.read_members(summary)
            if hole is not None and not ignore_zeros:
                holes[file] = hole
            suffixes = (tuple(decoded(each).split("/")[:-1]) for each in lists)
            own = [numbers.setdefault(each, len(numbers)) for each in suffixes]
            by_shard.append(np.array(own, np.min_scalar_type(len(numbers)))[list_of_sample])

        self._shards = Shards(paths, "tar", add_summary)
        if holes:
            file, offset = min(holes.items())
            raise bad_file(
                self._shards.files[file].given,
                f"samples seem to be lost, as after a broken download: from byte {offset} on, "
                "there are more zeros than end a tar. If the file is sound, pass ignore_zeros=True",
            )
        self._lists = list(numbers)  # Of suffixes. Most samples have the same.
        self._list_of_sample = np.concatenate(by_shard)
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        suffixes = dict.fromkeys([_KEY, *(suffix for each in self._lists for suffix in each)])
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
            if not complete.any():
                raise ValueError(f"no sample has all of {wanted}; name fewer fields, or 'a;b'")
        return fields

    def _choices(self, name: str) -> list[str]:
        """A semicolon parts alternatives, unless it is in a real suffix."""
        is_real = ";" in name and any(name in each for each in self._lists)
        return [name] if is_real else name.lower().split(";")

    def _having(self, names: list[str]) -> NDArray[np.bool_]:
        wanted = [set(self._choices(name)) for name in names]
        lists = np.array([all(not x.isdisjoint(each) for x in wanted) for each in self._lists])
        return np.asarray(lists[self._list_of_sample])

    def _count(self) -> int:
        return super()._count() if self._kept is None else len(self._kept)

    def _place(self, index: int, field: str | None = None) -> Place:
        return super()._place(index if self._kept is None else int(self._kept[index]))

    def _stored_chunking(self) -> _chunking.Chunking | None:
        chunking = super()._stored_chunking()
        return chunking if chunking is None or self._kept is None else chunking.select(self._kept)

    def _holds_images(self, name: str) -> bool:
        return all(_pillow.is_image_suffix(f".{_ending(each)}") for each in self._choices(name))

    def _stored_feed(self, field: Array) -> Feed:
        feed = dataclasses.replace(self._member_feed(field), codec=self._shards.compression)
        if (kept := self._kept) is None:
            return feed
        selection = self._once("kept", lambda: _core.Selection(kept))
        return dataclasses.replace(feed, values=_core.Selected(feed.values, selection))

    def _member_feed(self, field: Array) -> Feed:
        records = self._shards.records
        if field.name == _KEY:
            return Feed(_core.MemberValues(records, []), "text", finish=decoded)
        present = [x for x in self._choices(field.name) if any(x in each for each in self._lists)]
        form = _FORMS.get(_ending(present[0]), _Form.bytes)
        if form in (_Form.text, _Form.json) and field.dtype is not None:
            form = _Form.bytes
        requests = [_core.MemberRequest(encoded(x), form, x.endswith(".gz")) for x in present]
        values = _core.MemberValues(records, requests)
        if form is _Form.text:
            return Feed(values, "text", finish=bytes.decode)
        if form is _Form.json:
            return Feed(values, "objects", finish=_parse_json)
        if form is _Form.integer:
            return Feed(values, "numbers", np.dtype(np.int64), ())
        return self._npy_feed(values, field.name) if form is _Form.npy else Feed(values, "bytes")

    def _npy_feed(self, values: _core.Values, name: str) -> Feed:
        """Each member has its own type and shape. The first sound one stands for them."""
        options = _core.ReadOptions(MAX_SAMPLE_BYTES, cache_bytes=0, read_ahead=0)
        for index in np.flatnonzero(self._having([name]))[:8].tolist():
            with contextlib.suppress(_core.BadSample):
                first = _core.PlainField(values).load(index, options)
                return Feed(values, "numbers", first.dtype, first.shape, is_guess=True)
        return Feed(values, "numbers")
