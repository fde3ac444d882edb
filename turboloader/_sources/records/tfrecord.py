"""Reads TFRecord files without TensorFlow or protobuf."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.boxes import Boxes
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, FieldsArgument, name_of
from turboloader._fields.keypoints import Keypoints
from turboloader._fields.label import Label
from turboloader._io.paths import Paths
from turboloader._io.remote_paths import RemotePaths
from turboloader._sources import detection
from turboloader._sources.base import Source
from turboloader._sources.records import tfds
from turboloader._sources.records.base import (
    RecordSource,
    Shards,
    column_of_arrays,
    decoded,
    encoded,
)
from turboloader._sources.records.episodes import STEPS, FeatureTables, RecordSteps, spans_of
from turboloader._sources.records.features import Feature
from turboloader._util.errors import DataError, bad_file, no_such_field, printable

_RAW_NAME = "record"


class NoExamples(DataError):
    """No record is an Example. The command line catches this, and reads the records as bytes."""


@dataclasses.dataclass(frozen=True)
class _Frames(Array):
    """Stands for the images in a feature that lists several."""


class TFRecord(RecordSource):
    """Reads the Examples or SequenceExamples in TFRecord files, whether plain, GZIP or ZLIB.

    Args:
        paths: A file, folder, URL, glob, brace range or list.
        raw: Whether to give each record as bytes, in the one field "record", whatever it holds.
        fields: Names of features and of feature lists. By default a sample is a dict of them all.
        check_crc: Whether to check each record's checksum as it is read.
        storage_options: The options that fsspec takes for URLs, such as credentials.
        disk_cache_bytes: How many bytes of remote files may be kept on the local disk.

    Example:
        ```python
        fields = [turboloader.Image("image"), "label"]
        source = turboloader.TFRecord("train-*.tfrecord", fields=fields)
        ```
    """

    __module__ = "turboloader"
    _noun = "record"

    def __init__(
        self,
        paths: Paths,
        raw: bool = False,
        *,
        fields: FieldsArgument | None = None,
        check_crc: bool = True,
        storage_options: Mapping[str, Any] | None = None,
        disk_cache_bytes: int = 0,
    ) -> None:
        self._remote_paths = RemotePaths(storage_options, disk_cache_bytes)
        files = detection.locate(self._remote_paths.paths(paths), "TFRecord")
        self._raw = bool(raw)
        self._check_crc = bool(check_crc)
        self._unreadable = 0
        found: dict[tuple[str, bool], Feature] = {}

        def add_summary(file: int, summary: bytes) -> None:
            unreadable, features = _core.read_features(summary)
            self._unreadable += unreadable
            for name, is_sequence, *counts in features:
                key = (decoded(name), is_sequence)
                found.setdefault(key, Feature(*key)).add(file, *counts)

        self._shards = Shards(files, "raw" if raw else "tfrecord", add_summary)
        self._features = {
            f"sequence/{name}" if is_sequence and (name, False) in found else name: feature
            for (name, is_sequence), feature in sorted(
                found.items(), key=lambda item: item[0][::-1]
            )
        }
        if not (raw or self._features):
            path = self._shards.files[0].given
            raise NoExamples(
                f"{printable(path)}: no record, from byte 0 on, is a sound Example with features; "
                "if they are not corrupt, TFRecord(paths, raw=True) gives them as bytes",
                path,
            )
        has_bytes = any(x.kind is _core.FeatureKind.bytes for x in self._features.values())
        is_described = has_bytes or any(name.startswith(STEPS) for name in self._features)
        described = tfds.descriptions(self._shards.files[0].absolute) if is_described else {}
        self._tables = FeatureTables(self._shards, self._features, described, self._check_crc)
        super().__init__(fields)

    def _open(self, fields: Fields | None) -> Fields:
        names = [_RAW_NAME] if self._raw else list(self._features)
        if fields is None:
            fields = Fields.parse(_RAW_NAME) if self._raw else Fields.all_of(names)
        fields = dataclasses.replace(fields, items=tuple(map(self._with_coordinates, fields.items)))
        for name in fields.names:
            if name not in names:
                raise no_such_field(name, names)
            if not self._raw and len(kinds := self._features[name].kinds) > 1:
                (a, first), (b, second) = [
                    (k.name, self._shards.files[n]) for k, n in kinds.items()
                ][:2]
                cause = f"{name!r} is {b}, but in {first.given} it is {a}; it must be of one type"
                raise bad_file(second.given, cause, name)
        self._lenient = fields.by_default
        return fields

    def _with_coordinates(self, field: Field) -> Field:
        """The object detection API keeps each coordinate apart, as in "image/object/bbox/xmin"."""
        if not isinstance(field, Boxes | Keypoints) or field.name in self._features:
            return field
        ends = "xmin ymin xmax ymax" if isinstance(field, Boxes) else "x y visibility"
        names = [name for end in ends.split() if (name := f"{field.name}/{end}") in self._features]
        if len(names) < 2:
            return field
        if isinstance(field, Boxes):
            return Boxes(names, "xyxy", field.normalized, field.labels, field.pad)
        return Keypoints(
            names, field.flip, field.pad, normalized=field.normalized, shape=field.shape
        )

    def _rows_for_steps(self, fields: FieldsArgument | None, has_episodes: bool) -> Source:
        if has_episodes or self._raw:
            return super()._rows_for_steps(fields, has_episodes)
        return RecordSteps(self, self._tables, fields)

    def _request(self, field: Field) -> Array | Label:
        request, feature = super()._request(field), self._features.get(name_of(field) or "")
        if feature is None or isinstance(request, Label):
            return request
        if feature.kind is _core.FeatureKind.bytes:
            is_pixels = not isinstance(field, str) and field._geometry.is_pixels
            is_series = feature.is_sequence or feature.most > 1
            return _Frames(request.name) if is_pixels and is_series else request
        described = self._tables.descriptions.get(request.name)
        if not (request.name.startswith(STEPS) and described and -1 not in described.shape):
            return request
        return dataclasses.replace(
            request,
            dtype=described.dtype or None if request.dtype is None else request.dtype,
            shape=(-1, *described.shape)
            if request.shape is request.select is None
            else request.shape,
        )

    def _frames(self, name: str) -> Column:
        steps = self._tables.steps_in(name)
        frames = self._tables.column(name, steps)
        episodes = _core.Episodes(spans_of(steps), 0, 0)
        values = _core.AtOffsets(frames.values, episodes, _core.Offsets([], True), None)
        shape = frames.shape and (None, *frames.shape)
        return dataclasses.replace(frames, values=values, shape=shape, has_time_axis=True)

    def _stored_column(self, field: Array) -> Column:
        if isinstance(field, _Frames):
            return self._frames(field.name)
        records, codec = self._shards.records, self._shards.compression
        if self._raw:
            return Column(_core.Payloads(records, self._check_crc), "bytes", codec=codec)
        feature = self._features[field.name]
        kind, is_sequence = feature.kind, feature.is_sequence
        everywhere = feature.records == self._shards.summarised - self._unreadable
        width = feature.most if feature.least >= feature.most else None
        is_bytes = kind is _core.FeatureKind.bytes
        is_list = is_bytes or (is_sequence and width is None)
        # An empty list is a list like the others, but an empty array has another shape.
        may_be_absent = field.pad is not None or (self._lenient and is_list)

        def values(form: _core.FeatureForm) -> _core.ColumnReader:
            name = encoded(feature.name)
            return _core.FeatureReader(
                records, self._check_crc, name, is_sequence, kind, form, may_be_absent
            )

        if is_bytes and width == 1 and not is_sequence and (everywhere or not may_be_absent):
            column = self._bytes_column(values(_core.FeatureForm.single), field)
            return dataclasses.replace(column, codec=codec)
        if is_list:
            finish: Any = functools.partial(_core.parse_feature, kind=kind, is_sequence=is_sequence)
            return Column(values(_core.FeatureForm.message), "objects", finish=finish, codec=codec)
        numbers = functools.partial(
            Column,
            kind="numbers",
            dtype=np.dtype(kind.name),
            codec=codec,
            has_gaps=not everywhere or width is None,
        )
        if feature.most == 1 and not is_sequence and field.shape is field.pad is None:
            return numbers(values(_core.FeatureForm.single), shape=())
        steps = (None,) if is_sequence else ()
        shape = (*steps, width if everywhere or not may_be_absent else None)
        return numbers(values(_core.FeatureForm.array), shape=shape)

    def _bytes_column(self, values: _core.ColumnReader, field: Array) -> Column:
        """Bytes that are wanted as numbers may be a serialized tensor, which has a header."""
        if field.dtype is not None or field.shape is not None:
            tensors = column_of_arrays(_core.SerializedTensors(values), range(self._count()))
            if tensors is not None:
                return tensors
        described = self._tables.descriptions.get(field.name)
        return Column(
            values, "bytes", has_float_pixels=bool(described and described.has_float_pixels)
        )
