"""The kinds of field that go with boxes, and that users do not write: labels and instance masks."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turboloader import _core
from turboloader._fields.array import Array
from turboloader._fields.base import ColumnLookup
from turboloader._fields.objects import Links, ObjectField, ObjectReader, PythonValues


@dataclass(frozen=True)
class BoxLabels(ObjectField):
    """Stands for an `Array` that has an item for each box."""

    array: Array

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.array.name

    def _object_reader(self, columns: ColumnLookup, links: Links) -> ObjectReader:
        array = self.array
        column = columns(dataclasses.replace(array, pad=0))
        if column.kind == "numbers":
            pad = links.boxes.pad if array.pad is None and links.boxes else array.pad
            reader = LabelsReader(self.name, pad, columns, links)
            reader.values, reader.dtype = column.values, column.dtype or np.dtype(np.float64)
            return reader
        if column.kind != "objects" or array.pad is not None:
            wanted = "numbers to pad" if column.kind == "objects" else "an item for each box"
            raise ValueError(f"{self.name!r} is {column.describe()}, and not {wanted}")
        return PythonLabelsReader(self.name, None, columns, links)


class LabelsReader(ObjectReader):
    values: _core.ColumnReader

    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field:
        return _core.LabelsField(joint, self.values)


class PythonLabelsReader(ObjectReader):
    """Picks items, such as class names, from lists that the core cannot hold."""

    dtype = None

    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field:
        self._load = PythonValues(self.name, self._columns)
        return _core.ObjectIdsField(joint)

    def in_python(self, value: NDArray[Any], key: int) -> Any:
        ids = value.tolist()
        lists = {index: self._load(index) for index in {index for index, _, _ in ids}}
        for index, _, boxes in ids:
            if (count := len(lists[index])) != boxes:
                raise _core.BadSample(f"it has {count} item(s), but there are {boxes} box(es)")
        return [lists[index][row] for index, row, _ in ids]


@dataclass(frozen=True)
class InstanceMasks(ObjectField):
    """A field with a mask for each object, stored as csrc/codecs/segmentation.h describes."""

    name: str

    def _object_reader(self, columns: ColumnLookup, links: Links) -> ObjectReader:
        reader = InstanceMasksReader(self.name, None, columns, links)
        reader._require_size("holds outlines")
        reader.values = columns(Array(self.name)).values
        return reader


class InstanceMasksReader(ObjectReader):
    dtype = np.dtype(np.uint8)
    values: _core.ColumnReader

    def core_field(self, joint: _core.JointPipeline, box_format: str) -> _core.Field:
        return _core.InstanceMasksField(joint, self.values)
