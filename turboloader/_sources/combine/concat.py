"""Lays sources end to end, as torch's ConcatDataset does."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from turboloader import _core
from turboloader._fields import chunking
from turboloader._fields.array import Array
from turboloader._fields.column import Column
from turboloader._fields.declarations import Field, Fields, name_of
from turboloader._fields.label import Label
from turboloader._sources.base import SampleLocation, Source


class Unlike(Exception):
    """The parts cannot be read as one."""


def _comparable(function: Any) -> object:
    is_partial = isinstance(function, functools.partial)
    return (function.func, function.args, function.keywords) if is_partial else function


class Concat(Source):
    """Joins sources. Their fields are matched by position, and take the first source's names."""

    def __init__(self, parts: Sequence[Source]) -> None:
        if any(part._shares() for part in parts):
            raise ValueError("a Mix would lose its weights in a ConcatDataset; mix all the sources")
        self._parts = parts
        self._is_random = any(part._is_random for part in parts)
        self._takes_offsets = all(part._takes_offsets for part in parts)
        self._starts = [0, *itertools.accumulate(map(len, parts))]
        super().__init__(None)

    def _is_remote(self) -> bool:
        return any(part._is_remote() for part in self._parts)

    def _open(self, fields: Fields | None) -> Fields:
        signatures = [
            (
                part._fields.all_keys,
                part._fields.bare,
                [x._batch_key() for x in part._fields.declared],
            )
            for part in self._parts
        ]
        if any(signature != signatures[0] for signature in signatures):
            raise Unlike("its parts have different fields")
        first = self._parts[0]._fields
        for field in first.stored:
            self._column(field)
        return first

    def _check_unchanged(self) -> None:
        for part in self._parts:
            part._check_unchanged()

    def _count(self) -> int:
        return self._starts[-1]

    def _find(self, index: int, field: str | None) -> tuple[Source, int, str | None]:
        """Returns a sample's part, its stored index there, and the part's name for the field."""
        number = bisect.bisect_right(self._starts, index) - 1
        part = self._parts[number]
        names = list(map(name_of, self._fields.stored))
        field = name_of(part._fields.stored[names.index(field)]) if field in names else None
        return part, part._stored_index(index - self._starts[number]), field

    def _locate(self, index: int, field: str | None = None) -> SampleLocation:
        part, index, field = self._find(index, field)
        return part._locate(index, field)

    def _explained(self, index: int, field: str | None, cause: str) -> str:
        part, index, field = self._find(index, field)
        return part._explained(index, field, cause)

    def _request(self, field: Field) -> Array | Label:
        return self._parts[0]._request(field)

    def _whole_column(self, field: Array | Label) -> Column:
        """Each part has converted its own."""
        fields: list[Field] = [field] * len(self._parts)  # Annotations are found by name.
        if field in (requests := list(map(self._request, self._parts[0]._fields.stored))):
            fields = [part._fields.stored[requests.index(field)] for part in self._parts]
        are_pixels = not isinstance(fields[0], str) and fields[0]._geometry.is_pixels
        columns = [part._column(each) for part, each in zip(self._parts, fields, strict=True)]
        first = columns[0]
        if any(column.classes != first.classes for column in columns):
            raise ValueError(
                f"the parts of the ConcatDataset would number the classes of {field.name!r} "
                f"differently; give each of them the same Label({field.name!r}, classes), or "
                "the same classes= where it is opened"
            )
        values = _core.Chained([column.values for column in columns])
        if are_pixels and all(column.may_be_encoded for column in columns):
            if len({column.has_float_pixels for column in columns}) > 1:
                raise Unlike(f"its parts hold {field.name!r} in different ways")
            return Column(
                values,
                "bytes",
                has_float_pixels=first.has_float_pixels,
                has_time_axis=first.has_time_axis,
            )
        traits = [
            (x.kind, x.dtype, len(x.shape or ()), x.is_transposed, _comparable(x.finish))
            for x in columns
        ]
        if any(each != traits[0] for each in traits) or any(column.make for column in columns):
            raise Unlike(f"its parts hold {field.name!r} in different ways")
        shapes = zip(*(column.shape or () for column in columns), strict=True)
        shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in shapes)
        return dataclasses.replace(
            first,
            values=values,
            shape=None if first.shape is None else shape,
            is_guess=any(column.is_guess for column in columns),
        )

    def _stored_chunking(self) -> chunking.Chunking | None:
        """A part without chunks is divided like the largest part that has them."""
        chunkings = [part._chunking() for part in self._parts]
        if not (chunked := [each for each in chunkings if each is not None]):
            return None
        model = max(chunked, key=lambda each: int(each.edges[-1]))
        length = max(int(model.edges[-1]) // (len(model.edges) - 1), 1)
        is_reordered = any(each.samples is not None for each in chunked)
        edges, samples = [np.array([self._count()])], []
        for part, own, start in zip(self._parts, chunkings, self._starts, strict=False):
            step = max(length, len(part) // chunking.MAX_CHUNKS)
            edges.append(start + (np.arange(0, len(part), step) if own is None else own.edges))
            if is_reordered:
                in_order = own is None or own.samples is None
                samples.append(start + (np.arange(len(part)) if in_order else own.samples))  # type: ignore[union-attr,operator]
        return dataclasses.replace(
            model,
            edges=np.unique(np.concatenate(edges)),
            held_bytes=max(each.held_bytes for each in chunked),
            samples=np.concatenate(samples) if is_reordered else None,
        )
