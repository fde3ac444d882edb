"""Reads the steps within TFRecord's records, each of which holds an episode, as in RLDS."""

import dataclasses
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Fields, FieldsArgument
from turboloader._sources.arrays.columns import column_in_memory
from turboloader._sources.base import MAX_SAMPLE_BYTES, SampleLocation, Source
from turboloader._sources.records import features
from turboloader._sources.records.base import RecordSource, Shards
from turboloader._sources.records.features import Feature, Scan
from turboloader._sources.records.tfds import Description
from turboloader._sources.selection import spans_between
from turboloader._util.errors import bad_file, no_such_field

STEPS = "steps/"
_FLAGS = ("is_first", "is_last", "is_terminal")  # RLDS has one of each for every step.


@dataclasses.dataclass
class FeatureTables:
    """The features of some shards. A source and its copies share one, so each is scanned once."""

    shards: Shards
    features: Mapping[str, Feature]
    descriptions: Mapping[str, Description]
    check_crc: bool
    _scans: dict[str, Scan] = dataclasses.field(default_factory=dict)

    def scans(self, names: Sequence[str]) -> list[Scan]:
        if new := [name for name in dict.fromkeys(names) if name not in self._scans]:
            found = features.scan(self.shards, [self.features[x] for x in new], self.check_crc)
            self._scans.update(zip(new, found, strict=True))
        return [self._scans[name] for name in names]

    def counter(self) -> str:
        """Names a feature that shows how many steps a record has."""
        tests = (
            lambda name, _: name.rpartition("/")[2] in _FLAGS,
            lambda _, each: each.is_sequence,
            lambda _, each: each.kind is _core.FeatureKind.bytes and each.most > 1,
        )
        for name in (n for test in tests for n, each in self.features.items() if test(n, each)):
            return name
        raise ValueError(
            "no feature shows the steps within a record, as 'steps/is_first' or a list of frames "
            "would; if each record is one step, give the spans of the episodes as episodes="
        )

    def steps_in(self, name: str) -> NDArray[np.int64]:
        return self.scans([name])[0].counts[:, 2 if self.features[name].is_sequence else 0]

    def column(self, name: str, steps: NDArray[np.int64]) -> Column:
        """Returns a column with so many rows for each record, which share out its values."""
        [(counts, entries)], kind = self.scans([name]), self.features[name].kind
        width = int(counts[:, 0].sum() // max(steps.sum(), 1))
        is_bytes = kind is _core.FeatureKind.bytes
        is_even = counts[:, 0] == steps * (1 if is_bytes else width)
        self._require(name, is_even, "as many values for each step")
        described = self.descriptions.get(name, Description("unknown"))
        if kind is _core.FeatureKind.int64:
            return _shaped(
                column_in_memory(entries.reshape(steps.sum(), width)), name, width, described
            )

        record, runs = np.repeat(np.arange(len(steps)), steps), entries.reshape(-1, 2)
        # In an Example, the floats of all steps are one run.
        if not is_bytes and (counts[:, 1] != 2 * steps).any():
            self._require(name, counts[:, 1] == 2 * np.sign(steps * width), "its floats packed")
            step = np.arange(len(record)) - np.searchsorted(record, record)
            starts = np.repeat(runs[:, 0], steps[steps > 0]) if width else 0 * step
            runs = np.stack([starts + 4 * width * step, np.full_like(step, 4 * width)], axis=1)
        values = _core.RecordRanges(self.shards.records, np.column_stack([record, runs]))
        column = Column(values, "bytes", codec=self.shards.compression)
        if is_bytes:
            return _decoded(column, name, described)
        return _shaped(column.converted(name, np.dtype(np.float32), None), name, width, described)

    def _require(self, name: str, holds: NDArray[np.bool_], what: str) -> None:
        for record in np.flatnonzero(~holds)[:1]:
            path, within = self.shards.locate(int(record), "record")
            raise bad_file(path, f"in {within}, {name!r} does not have {what}", name)


def _shaped(column: Column, name: str, width: int, described: Description) -> Column:
    is_known = described.kind == "tensor" and math.prod(described.shape) == width
    shape = described.shape if is_known else (width,) * (width != 1)
    return column.converted(name, np.dtype(described.dtype) if is_known else None, shape)


def _decoded(column: Column, name: str, described: Description) -> Column:
    if described.kind == "text" or described.dtype == "string":
        return dataclasses.replace(column, kind="text", finish=bytes.decode)
    if described.kind != "tensor":
        return dataclasses.replace(column, has_float_pixels=described.has_float_pixels)
    if described.encoding == "zlib":
        stored, options = _core.PlainField(column.values), _core.ReadOptions(MAX_SAMPLE_BYTES, 0, 0)
        inflated = _core.FallbackReader(
            len(column.values), lambda n: _inflate(stored.load(n, options))
        )
        column = dataclasses.replace(column, values=inflated, native=False)
    return column.converted(name, np.dtype(described.dtype), described.shape)


def _inflate(data: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(data, MAX_SAMPLE_BYTES)
    except zlib.error as error:
        raise _core.BadSample(f"it cannot be decompressed: {error}") from None


def spans_of(steps: NDArray[np.int64]) -> NDArray[np.int64]:
    return spans_between(np.concatenate([[0], np.cumsum(steps)]))


class RecordSteps(Source):
    """Has a row for each step of each record. What a record has only once, all its steps have."""

    def __init__(
        self, records: RecordSource, tables: FeatureTables, fields: FieldsArgument | None
    ) -> None:
        self._remote_paths = records._remote_paths
        self._records = records
        self._tables = tables
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        tables, counter = self._tables, self._tables.counter()
        fields = fields or Fields.parse(counter)
        for name in fields.names:
            if name not in tables.features:
                raise no_such_field(name, tables.features)
        tables.scans([counter, *fields.names])
        self._steps = tables.steps_in(counter)
        self._spans = spans_of(self._steps)
        return fields

    def _count(self) -> int:
        return int(self._steps.sum())

    def _file_spans(self) -> NDArray[np.int64]:
        chosen: Any = self._records._selection
        return self._spans if chosen is None else self._spans[chosen]

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        record = int(np.searchsorted(self._spans[:, 1], index, "right"))
        path, within = self._records._locate(record)
        return SampleLocation(path, f"{within}, step {index - self._spans[record, 0]}")

    def _check_unchanged(self) -> None:
        self._records._check_unchanged()

    def _holds_images(self, name: str) -> bool:
        return self._tables.descriptions.get(name, Description("")).kind == "image"

    def _stored_column(self, field: Array) -> Column:
        if self._is_of_steps(field.name):
            return self._tables.column(field.name, self._steps)
        feature = self._tables.features[field.name]
        if feature.kind is _core.FeatureKind.bytes and feature.most > 1:
            column = self._records._with_fields(field.name)._stored_column(field)
        else:
            column = self._tables.column(field.name, np.ones_like(self._steps))
        records = _core.Selection(np.repeat(np.arange(len(self._steps)), self._steps))
        return dataclasses.replace(column, values=_core.Selected(column.values, records))

    def _is_of_steps(self, name: str) -> bool:
        """RLDS and SequenceExamples mark such features. Elsewhere, their counts must show it."""
        known = self._tables.features.items()
        if marked := [n for n, each in known if each.is_sequence or n.startswith(STEPS)]:
            return name in marked
        values = self._tables.steps_in(name)
        return bool(
            (values * self._steps.sum() == self._steps * values.sum()).all()
            and values.sum() % max(self._steps.sum(), 1) == 0
        )
